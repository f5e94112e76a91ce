"""IDX sets: their names, folders, element types and faults, and CIFAR-10's binary files."""

import gzip
import random
import shutil
import struct

import pytest
from harness import idx_bytes, write_digits
from picture_sets import predictions, refusal, trained, write_picture

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
SIDE, COUNT = 10, 40


@pytest.fixture
def digits(tmp_path):
    return write_digits(tmp_path / "digits", train=COUNT, test=10, side=SIDE)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return trained("--data", write_digits(tmp_path_factory.mktemp("plain"), COUNT, 10, SIDE)).result


def rewrite(folder, rename=lambda name: name, change=lambda content: content, only="-"):
    for path in list(folder.glob(f"*{only}*")):
        content = change(path.read_bytes())
        path.unlink()
        target = folder / rename(path.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


NAMES = {
    "dots": lambda name: name.replace("-idx", ".idx"),
    "a raw file named .gz": lambda name: name + ".gz",
    "raw/": lambda name: "raw/" + name,
    "MNIST/raw/": lambda name: "MNIST/raw/" + name,
    "mnist/MNIST/raw/": lambda name: "mnist/MNIST/raw/" + name,
    "a prefix": lambda name: "qmnist-" + name.replace("t10k", "test"),
    "capitals": str.upper,
    "a folder for each file": lambda name: f"{name}/{name}",
}
PACKINGS = {
    "gzip under a raw name": gzip.compress,
    "twice": lambda content: gzip.compress(gzip.compress(content)),
    "in two members": lambda content: gzip.compress(content[:-5]) + gzip.compress(content[-5:]),
    "padded": lambda content: gzip.compress(content) + bytes(100),
}


@pytest.mark.parametrize("kind", NAMES)
def test_names_and_folders(digits, expected, kind):
    rewrite(digits, rename=NAMES[kind])
    (digits / f"._{IMAGES}").write_bytes(b"litter")
    assert trained("--data", digits).result == expected


@pytest.mark.parametrize("kind", PACKINGS)
def test_the_content_decides_about_gzip(digits, expected, kind):
    rewrite(digits, change=PACKINGS[kind])
    assert trained("--data", digits).result == expected


def test_one_file_stands_for_its_set(digits, expected):
    assert trained("--data", IMAGES, cwd=digits).result == expected


def test_several_sets_ask_which(digits, expected, tmp_path):
    rewrite(digits, rename=lambda name: "first-" + name)
    write_digits(tmp_path / "other", side=8)
    rewrite(tmp_path / "other", rename=lambda name: "../digits/second-" + name)
    message = refusal("--data", digits)
    assert f"{digits}/first" in message and f"{digits}/second" in message
    assert trained("--data", digits / "first").result == expected


def test_no_set_lists_where_it_looked(tmp_path):
    assert "MNIST/raw/" in refusal("--data", tmp_path)
    assert "No such file" in refusal("--data", tmp_path / "absent")


FAULTS = {
    "HTML page": lambda _: b"<!DOCTYPE html><html><body>403 Forbidden</body></html>",
    "Git LFS pointer": lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "empty": lambda _: b"",
    "cut short": lambda content: content[:-1],
    "inside its header": lambda content: content[:9],
    "too long": lambda content: content + b"\0",
    "gzip data that is cut short": lambda content: gzip.compress(content)[:-100],
    "promises 99035203": lambda _: idx_bytes([2**31 - 1] * 3, b"\0"),
    f"has 39 images, but .*{LABELS} has 40 labels": lambda _: idx_bytes([39, 10, 10], bytes(3900)),
    "looks like a file of labels": lambda _: idx_bytes([40], bytes(40)),
    "a pixel that is nan": lambda _: idx_bytes([40, 10, 10], struct.pack(">f", float("nan")) * 4000, 13),
    "has 8×8 grey images": lambda _: idx_bytes([40, 8, 8], bytes(2560)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_is_not_data_is_described(digits, fault):
    rewrite(digits, change=FAULTS[fault], only=IMAGES)
    message = refusal("--data", digits)
    assert str(digits / IMAGES) in message
    assert all(part in message for part in fault.split(".*"))


def test_predicting_needs_neither_labels_nor_an_idx_name(digits, tmp_path):
    trained("--data", digits, out=tmp_path / "run")
    (tmp_path / "unknown.gz").write_bytes(gzip.compress((digits / IMAGES).read_bytes()))
    named, unnamed, all_splits = (
        predictions("mnist_ddp", tmp_path / "run/model.safetensors", path)
        for path in (digits / IMAGES, tmp_path / "unknown.gz", digits)
    )
    assert named == unnamed and [row["input"] for row in named] == [str(n + 1) for n in range(COUNT)]
    assert all_splits[COUNT]["input"] == f"{digits}/t10k-images-idx3-ubyte:1"


def test_missing_labels(digits):
    (digits / LABELS).unlink()
    assert "no file of labels" in refusal("--data", digits)


@pytest.mark.parametrize(
    ("code", "letter", "value", "announced"),
    [
        (9, "b", lambda pixel: pixel - 128, True),
        (11, "h", lambda pixel: pixel, False),
        (12, "i", lambda pixel: 257 * pixel, True),
        (13, "f", lambda pixel: pixel / 255, True),
        (14, "d", lambda pixel: pixel / 127.5 - 1, True),
    ],
)
def test_element_types(digits, expected, code, letter, value, announced):
    def retyped(header_size, convert):
        def change(content):
            values = [convert(element) for element in content[header_size:]]
            header = content[:2] + bytes([code]) + content[3:header_size]
            return header + struct.pack(f">{len(values)}{letter}", *values)

        return change

    rewrite(digits, change=retyped(16, value), only="images")
    rewrite(digits, change=retyped(8, int), only="labels")
    run = trained("--data", digits)
    assert run.result == expected
    assert len(run.corrections) == announced and all(text in run.stdout for text in run.corrections)


def test_emnist_letters_are_turned_upright_and_numbered_from_zero(digits, expected):
    def transposed(content):
        images = (content[at : at + SIDE * SIDE] for at in range(16, len(content), SIDE * SIDE))
        return content[:16] + b"".join(image[column::SIDE] for image in images for column in range(SIDE))

    rewrite(digits, change=transposed, only="images")
    rewrite(digits, change=lambda content: content[:8] + bytes(n + 1 for n in content[8:]), only="labels")
    rewrite(digits, rename=lambda name: "emnist-letters-" + name.replace("t10k", "test"))
    run = trained("--data", digits)
    assert run.result == expected
    assert run.classes == [str(label) for label in range(1, 11)]
    assert len(run.corrections) == 2 and all(text in run.stdout for text in run.corrections)


def test_size_channels_and_classes_come_from_the_files(tmp_path):
    pixels = random.Random(0).randbytes(94 * 5 * 7 * 3)
    planes = b"".join(pixels[at : at + 105][c::3] for at in range(0, len(pixels), 105) for c in range(3))
    (tmp_path / LABELS).write_bytes(idx_bytes([94], bytes(range(47)) * 2))
    runs = []
    for sizes, elements in (([94, 5, 7, 3], pixels), ([94, 3, 5, 7], planes)):
        (tmp_path / IMAGES).write_bytes(idx_bytes(sizes, elements))
        runs.append(trained("--data", tmp_path))
    assert runs[0].result == runs[1].result
    assert (len(runs[0].classes), runs[0].samples + runs[0].tested) == (47, 94)
    assert [runs[0].preprocessing[key] for key in ("channels", "height", "width")] == [3, 5, 7]


@pytest.fixture
def cifar(tmp_path):
    """The same images as binary batches and as IDX files."""
    folder = tmp_path / "cifar" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    generator = random.Random(0)
    halves = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "t10k": ["test_batch.bin"]}
    for half, names in halves.items():
        count = 10 * len(names)
        images = [generator.randbytes(3072) for _ in range(count)]
        for index, name in enumerate(names):
            (folder / name).write_bytes(b"".join(bytes([n]) + images[10 * index + n] for n in range(10)))
        (tmp_path / f"{half}-images-idx4").write_bytes(idx_bytes([count, 3, 32, 32], b"".join(images)))
        (tmp_path / f"{half}-labels-idx1").write_bytes(idx_bytes([count], bytes(range(10)) * len(names)))
    return folder


def test_cifar(cifar, tmp_path):
    run = trained("--data", cifar.parent)
    assert run.result == trained("--data", tmp_path).result
    assert run.classes[::9] == ["airplane", "truck"]


def test_cifar_has_its_own_mean_and_is_found_by_name(cifar):
    shutil.copytree(cifar, cifar.parent / "cifar-100")
    write_picture(cifar.parent / "other" / "0.png", 0)
    flags = ["--dataset", "cifar10", "--data_root", cifar.parent, "--max-steps", 1, "--batch_size", 2]
    run = trained(*flags, "--no-eval", program="image_ddp")
    assert str(cifar) in run.stdout
    assert run.preprocessing["mean"] == [0.4914, 0.4822, 0.4465]
    assert run.preprocessing["std"] == [0.2023, 0.1994, 0.2010]


def test_cifar_faults(cifar):
    batch = cifar / "data_batch_2.bin"
    batch.write_bytes(b"\x0b" + batch.read_bytes()[1:])
    assert f"{batch}: record 0 has label 11" in refusal("--data", cifar)
    batch.write_bytes(bytes(5000))
    assert "cut short" in refusal("--data", cifar)
