"""Which folders and files are splits, which are classes, and what is missing or goes unused."""

import os
import shutil
import unicodedata

import pytest
from harness import program
from picture_sets import refusal, trained, write_classes, write_picture

CLASSES = ["ant", "bee", "cat"]


def write_split(folder, first_seed, classes=CLASSES, count=2):
    for label, name in enumerate(classes):
        for seed in range(first_seed, first_seed + count):
            write_picture(folder / name / f"{label}{seed}.png", label, seed)
    return folder


def write_set(root, train="train", val="val"):
    write_split(root / train, 100, count=6)
    write_split(root / val, 200)
    return root


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    program("image_ddp")
    return trained("--data", write_set(tmp_path_factory.mktemp("set"))).result


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train", "eval"),
        ("Training", "Validation"),
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/train", "valid/valid"),
        ("insects_train", "insects_val"),
        ("TrainData", "devset"),
        ("archive/insects/train", "archive/insects/val"),
        (".", "val"),
        (".", "insects_test"),
        ("train", "train/val"),
    ],
)
def test_names_of_splits(tmp_path, expected, train, val):
    run = trained("--data", write_set(tmp_path, train, val))
    assert (run.result, run.classes) == (expected, CLASSES)
    assert "left out" not in run.stdout


@pytest.mark.parametrize(
    ("train", "unused"),
    [
        (".", "test"),
        (".", "unlabeled"),
        ("train", "test/unknown"),
        ("train", "seg_pred"),
        ("train", "extra/ant"),
    ],
)
def test_an_unused_folder_is_named_and_is_no_class(tmp_path, expected, train, unused):
    write_picture(write_set(tmp_path, train) / unused / "0.png", 0)
    run = trained("--data", tmp_path)
    assert (run.result, run.classes) == (expected, CLASSES)
    assert f"{tmp_path / unused.split('/')[0]} has pictures" in run.stdout


@pytest.mark.parametrize("names", [["bullet_train", "test_tube", "train"], ["invalid", "valid"]])
def test_classes_that_only_sound_like_splits(tmp_path, expected, names):
    assert trained("--data", write_classes(tmp_path, names)).classes == names


def test_two_training_folders_ask_which(tmp_path, expected):
    write_split(write_set(tmp_path, "day_train") / "night_train", 300)
    assert f"{tmp_path}/night_train" in refusal("--data", tmp_path)


@pytest.mark.parametrize("link", ["train/wasp", "train/ant/more", "val/wasp", "test", "train.csv"])
def test_a_broken_link_is_an_error(tmp_path, expected, link):
    (write_set(tmp_path) / link).symlink_to("/not/mounted")
    assert f"{tmp_path / link} is a link to /not/mounted" in refusal("--data", tmp_path)


def test_unicode_forms_and_letter_case(tmp_path, expected):
    names = ["kiwi", "pêche", "été"]
    decomposed = [unicodedata.normalize("NFD", name) for name in names]
    write_split(tmp_path / "train", 100, names, count=3)
    write_split(tmp_path / "train", 103, decomposed, count=3)
    write_split(tmp_path / "val", 200, [name.upper() for name in decomposed])
    run = trained("--data", tmp_path)
    assert (run.classes, run.samples, run.tested) == (names, 18, 6)

    write_set(tmp_path / "letters")
    for split in ("train", "val"):
        (tmp_path / "letters" / split / "ant").rename(tmp_path / "letters" / split / "Bee")
    run = trained("--data", tmp_path / "letters")
    assert (run.result, run.classes) == (expected, ["Bee", "bee", "cat"])


def flatten(root, line, header="", folder="{split}", table="{split}.csv"):
    """Moves the pictures out of their class folders, and lists them backwards."""
    tables = {}
    for path in sorted(root.glob("*/*/*.png"), reverse=True):
        fields = {"split": path.parent.parent.name, "label": path.parent.name, "id": path.stem}
        os.renames(path, root / folder.format(**fields) / path.name)
        fields["number"] = int(path.stem)
        tables.setdefault(table.format(**fields), [header]).append(line.format(**fields) + "\n")
    for name, lines in tables.items():
        (root / name).write_text("".join(lines))
    return root


LABEL_TABLES = {
    "by path": ("{split}/{id}.png,{label}", "filepath,label\n"),
    "by id": ("{id},{label}", "id,breed\n", "{split}_images"),
    "by id without its zeros": ("{label};{number};7", "Class;ImageId;width\n", "images"),
    "a title": ("{id},{label}", "Insects of 2020,\n\nid,label\n"),
    "no header": ("{id}.png {label}", "", "images", "{split}.txt"),
    "from Windows": ("C:\\sets\\{split}\\{id}.png,{label}", "\ufeffpath,class_name\n"),
    "a split column": ("{id}.png,{label},{split}", "file,label,split\n", ".", "labels.csv"),
    "splits by folder": ("{split}/{id}.png,{label}", "file,label\n", "{split}", "labels.csv"),
    "in each split": ("{id}.png,{label}", "file_name,label\n", "{split}", "{split}/metadata.csv"),
}


@pytest.mark.parametrize("form", LABEL_TABLES)
def test_a_table_of_labels_gives_the_run_of_class_folders(tmp_path, expected, form):
    flatten(write_set(tmp_path), *LABEL_TABLES[form])
    run = trained("--data", tmp_path)
    assert (run.result, run.classes) == (expected, CLASSES)


def test_a_kaggle_competition(tmp_path, expected):
    flatten(write_set(tmp_path), "{id},{label}", "id,label\n")
    write_picture(tmp_path / "test" / "0100.png", 2)
    write_picture(tmp_path / "train" / "unlisted.png", 2)
    (tmp_path / "test.csv").write_text("id\n0100\n")
    (tmp_path / "sample_submission.csv").write_text("id,label\n0100,ant\n")
    for path in (tmp_path, tmp_path / "train.csv"):
        run = trained("--data", path)
        assert run.result == expected
        assert (
            f"{tmp_path}/test has pictures" in run.stdout and f"1 pictures in {tmp_path}/train" in run.stdout
        )

    lines = (tmp_path / "train.csv").read_text().splitlines(keepends=True)
    for line, message in [
        ("9999,ant\n", "line 4: there is no picture '9999'"),
        ("0100,\n", "line 4: the label is missing"),
        ("0100,#N/A\n", "line 4: the label is missing"),
        ("2105,ant\n", "2105.png is 'ant' here and 'cat' above"),
    ]:
        (tmp_path / "train.csv").write_text("".join([*lines[:3], line, *lines[3:]]))
        assert message in refusal("--data", tmp_path)
    (tmp_path / "train.csv").write_text("id,colour,shape\n0100,red,round\n")
    assert "Which is the class?" in refusal("--data", tmp_path)


def test_a_split_whose_pictures_are_all_missing(tmp_path, expected):
    shutil.rmtree(flatten(write_set(tmp_path), "{id},{label}", "id,label\n") / "val")
    assert "val.csv, line 2: there is no picture" in refusal("--data", tmp_path)


def test_other_files_beside_class_folders_change_nothing(tmp_path, expected):
    shutil.copytree(write_set(tmp_path) / "val", tmp_path / ".backup")
    (tmp_path / "boxes.csv").write_text("file,x,y\ntrain/ant/0100.png,1,2\ntrain/ant/0101.png,3,4\n")
    (tmp_path / "list.csv").write_text("file,label\n0100.png,0\n1100.png,1\ngone.png,2\n")
    (tmp_path / "features.npy").write_bytes(b"\x93NUMPY")
    assert trained("--data", tmp_path).result == expected
