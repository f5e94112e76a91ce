"""Folders of pictures: layouts, litter, unreadable files, and streaming."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import events, finish, program, run, start, wait_until
from picture_sets import ONE_RANK, refusal, trained, write_classes, write_picture

CLASSES = ("ant", "bee", "cat")


@pytest.fixture(autouse=True)
def _needs_decoders():
    program("image_ddp")


def write_set(root):
    write_classes(root / "train")
    for label, name in enumerate(CLASSES):
        for index in range(2):
            write_picture(root / "val" / name / f"val_{label}{index}.png", label, 100 + index)
    return root


@pytest.fixture
def pictures(tmp_path):
    return write_set(tmp_path / "set")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    program("image_ddp")
    return trained("--data", write_set(tmp_path_factory.mktemp("set"))).result


def as_tiny_imagenet(root):
    """Returns the annotations, which it leaves to the caller to write."""
    for name in CLASSES:
        shutil.move(root / "train" / name, root / "images")
        (root / "train" / name).mkdir()
        shutil.move(root / "images", root / "train" / name)
        (root / "train" / name / f"{name}_boxes.txt").write_text("0.png\t0\t0\t7\t7\n")
    write_picture(root / "test" / "images" / "test_0.png", 0)
    lines = []
    for path in sorted(root.glob("val/*/*.png"), reverse=True):
        lines.append(f"{path.name}\t{path.parent.name}\t0\t0\t7\t7\n")
        os.renames(path, root / "val" / "images" / path.name)
    return "".join(lines)


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: ("\ufeff" + text.replace("\n", "\r\n\r\n")).encode(),
        lambda text: ("file,class,x0,y0,x1,y1\n" + text.replace("\t", ",")).encode(),
        lambda text: text.replace("\t", "  ").encode("utf-16"),
    ],
)
def test_tiny_imagenet_as_shipped(pictures, expected, saved):
    annotations = as_tiny_imagenet(pictures)
    (pictures / "val" / "val_annotations.txt").write_bytes(saved(annotations))
    for path in (pictures, pictures.parent):
        run = trained("--data", path)
        assert (run.result, run.classes) == (expected, list(CLASSES))


@pytest.mark.parametrize("layout", ["{label}", "{label}/images", "images/{label}"])
def test_tiny_imagenet_rearranged_by_class(pictures, expected, layout):
    annotations = as_tiny_imagenet(pictures)
    (pictures / "val" / "val_annotations.txt").write_text(annotations)
    for name, label, *_ in map(str.split, annotations.splitlines()):
        os.renames(pictures / "val/images" / name, pictures / "val" / layout.format(label=label) / name)
    assert trained("--data", pictures).result == expected


def test_faulty_annotations(pictures):
    lines = as_tiny_imagenet(pictures).splitlines(keepends=True)
    for content, message in [
        (lines[1:], "has no line for"),
        ([lines[0], lines[1].replace("cat", "dog"), *lines[2:]], "line 2: the class 'dog' has no training"),
        ([*lines, lines[0].replace("cat", "ant")], "line 7: val_21.png is 'ant' here and 'cat' above"),
        ([], "it is empty"),
    ]:
        (pictures / "val" / "val_annotations.txt").write_text("".join(content))
        assert message in refusal("--data", pictures)


def test_classes_are_matched_by_name(pictures, tmp_path):
    shutil.rmtree(pictures / "val" / "ant")
    run = trained("--data", pictures, "--epochs", 30, "--lr", 0.1)
    assert run.classes == list(CLASSES) and run.result[-1]["correct"] == run.tested == 4
    (pictures / "val" / "bee").rename(pictures / "val" / "wasp")
    assert "the class 'wasp', which has no training folder" in refusal("--data", pictures)


def test_litter_changes_nothing(pictures, expected):
    for folder in (pictures, pictures / "train", pictures / "val", pictures / "train" / "bee"):
        for name in (".DS_Store", "Thumbs.db", "._0.png", "notes.txt"):
            (folder / name).write_bytes(b"\0\5\x16\7litter")
        for name in (".ipynb_checkpoints", "__MACOSX"):
            write_picture(folder / name / "0-checkpoint.png", 0)
    (pictures / "train" / "bee" / "up").symlink_to("..")
    (pictures / "train" / "empty").mkdir()
    run = trained("--data", pictures)
    assert (run.result, run.classes) == (expected, list(CLASSES))


def test_the_content_decides_what_is_a_picture(pictures, expected):
    for seed, ending in enumerate([".JPEG", "", ".jfif"]):
        (pictures / f"train/ant/{seed}.png").rename(pictures / f"train/ant/{seed}{ending}")
    assert trained("--data", pictures).result == expected


def test_a_set_without_a_test_half_is_split(tmp_path):
    write_classes(tmp_path, ("car", "ship", "train"), count=20, channels=1)
    run = trained("--data", tmp_path)
    assert (run.classes, run.samples, run.tested) == (["car", "ship", "train"], 53, 7)
    assert run.preprocessing["channels"] == 1 and "7 of its 60 images are held out" in run.stdout
    assert trained("--data", tmp_path, "--val-fraction", 0).samples == 60
    write_picture(tmp_path / "car" / "colour.png", 0)
    assert trained("--data", tmp_path).preprocessing["channels"] == 3


def test_folders_that_cannot_be_the_classes(tmp_path):
    assert "only the class 'ant'" in refusal("--data", write_classes(tmp_path / "one", ["ant"]))
    assert "look like splits" in refusal("--data", write_classes(tmp_path / "flat", ["train", "test1"]))


@pytest.mark.parametrize("cache", [100, 0], ids=["decoded once", "streamed"])
@pytest.mark.parametrize("cause", ["cut short", "HTML page", "empty"])
def test_an_unreadable_picture_stops_all_ranks_or_is_skipped(pictures, expected, tmp_path, cause, cache):
    whole = (pictures / "train/bee/0.png").read_bytes()
    bad = pictures / "train/bee/bad.png"
    bad.write_bytes({"cut short": whole[:-60], "HTML page": b"<html>Not found</html>", "empty": b""}[cause])
    flags = ["--data", pictures, "--cache-mb", cache]
    stopped = run("mnist_ddp", "--device", "cpu", "--nproc", 2, *flags, "--out", tmp_path / "run", status=2)
    assert str(bad) in stopped.stderr and cause in stopped.stderr
    skipping = trained(*flags, "--skip-unreadable")
    assert skipping.result == expected
    assert "Skipped 1 unreadable of 25" in skipping.stdout and str(bad) in skipping.stdout


def test_mixed_sizes_give_the_same_run_streamed_or_not(pictures):
    for seed, (width, height) in enumerate([(31, 9), (5, 40), (16, 16), (1, 4)]):
        write_picture(pictures / f"train/cat/{seed}.png", 2, seed, width, height, channels=1 + seed % 2 * 2)
    flags = ["--data", pictures, "--image-size", 16, "--model", "mobilenet_0.5flops", "--batch-size", 6]
    cached = trained(*flags, "--n_worker", 0, program="image_ddp")
    assert trained(*flags, "--n_worker", 3, "--cache-mb", 0, program="image_ddp").result == cached.result
    assert trained("--data", pictures).preprocessing["height"] == 8


def peak_mib(folder, out, cache):
    """The most memory that a run has had by the end of its first epoch."""
    flags = ["--data", folder, "--cache-mb", cache, "--epochs", 10**6, "--out", out]
    process = start("mnist_ddp", *ONE_RANK, *flags)
    try:
        wait_until(lambda: (out / "model.safetensors").exists() or process.poll() is not None, 200)
        status = Path(f"/proc/{process.pid}/status").read_text()
    finally:
        process.terminate()
    finish(process, 143)
    assert events(out, "eval")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def test_streaming_ten_times_as_many_images_takes_no_more_memory(tmp_path):
    for count in (100, 1000):
        write_classes(tmp_path / str(count), count=2, width=64, height=64)
        for first in list((tmp_path / str(count)).glob("*/0.png")):
            for index in range(2, count):
                os.link(first, first.with_stem(str(index)))
    few = peak_mib(tmp_path / "100", tmp_path / "few", cache=1)
    assert peak_mib(tmp_path / "1000", tmp_path / "many", cache=1) < few + 2
    # Decoded, the 3,000 images take 35 MiB.
    assert peak_mib(tmp_path / "1000", tmp_path / "cached", cache=36) > few + 30
