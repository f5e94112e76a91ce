"""The same pictures in the same order give the same run, in whatever form their libraries write them."""

import gzip
import io
import json
import pickle
import resource
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import idx_bytes, program
from picture_sets import predictions, refusal, trained
from PIL import Image

# In the order of class folders. The grey pictures are the red planes.
GENERATOR = np.random.default_rng(0)
LABELS = {"train": np.repeat([0, 1, 2], 10), "test": np.repeat([0, 1, 2], 2)}
COLOUR = {split: GENERATOR.integers(5, 235, (len(y), 32, 32, 3), np.uint8) for split, y in LABELS.items()}
GREY = {split: np.ascontiguousarray(x[..., 0]) for split, x in COLOUR.items()}
NAMES = ["ant", "bee", "cat"]


def at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def folders(root, images, ending="png", change=Image.fromarray, **options):
    for split, pictures in images.items():
        for index, (pixels, label) in enumerate(zip(pictures, LABELS[split], strict=True)):
            change(pixels).save(at(root / split / str(label) / f"{index:02}.{ending}"), **options)
    return root


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The runs on folders of grey and of colour PNGs."""
    program("image_ddp")
    runs = {}
    for name, images in (("grey", GREY), ("colour", COLOUR)):
        root = folders(tmp_path_factory.mktemp(name), images)
        runs[name] = trained("--data", root, out=tmp_path_factory.mktemp("run") / "run")
        runs[name].root = root
    return runs


def sideways():
    exif = Image.Exif()
    exif[274] = 6
    return exif


def turned(pixels):
    return Image.fromarray(np.rot90(pixels).copy())


def deep(factor, kind=np.uint16):
    return lambda pixels: Image.fromarray(pixels.astype(kind) * kind(factor))


PICTURE_FORMS = {
    "tiff": ("tif", {"compression": "tiff_lzw"}),
    "pgm": ("pgm", {}),
    "gif": ("gif", {}),
    "bmp": ("bmp", {}),
    "webp": ("webp", {"lossless": True}),
    "palette": ("png", {"change": lambda pixels: Image.fromarray(pixels).convert("P")}),
    "opaque alpha": ("png", {"change": lambda pixels: Image.fromarray(pixels).convert("LA")}),
    "16 bits": ("png", {"change": deep(257)}),
    "12 of 16 bits": ("tif", {"change": deep(16)}),
    "10 bits in a pgm": ("pgm", {"change": deep(4)}),
    "floats": ("tif", {"change": deep(1 / 255, np.float32)}),
    "sideways": ("png", {"change": turned, "exif": sideways()}),
}


@pytest.mark.parametrize("form", PICTURE_FORMS)
def test_picture_formats(plain, tmp_path, form):
    ending, options = PICTURE_FORMS[form]
    assert trained("--data", folders(tmp_path, GREY, ending, **options)).result == plain["grey"].result


def test_corrections_are_announced_and_kept(plain, tmp_path):
    root = folders(tmp_path / "set", GREY, change=lambda a: turned(a.astype(np.uint16) * 16), exif=sideways())
    run = trained("--data", root, "--cache-mb", 0, out=tmp_path / "run")
    assert run.result == plain["grey"].result
    assert "Pixels of 12 bits" in run.stdout and "36 of 36 pictures are turned upright" in run.stdout
    assert trained("--data", root, "--no-exif").result != run.result

    # By itself, this dim picture would seem to have 10 bits.
    dim = GREY["test"][0] // 4
    deep(16)(dim).save(at(tmp_path / "dim" / "deep.png"))
    Image.fromarray(dim).save(tmp_path / "dim" / "plain.png")
    first, second = predictions("mnist_ddp", tmp_path / "run/model.safetensors", tmp_path / "dim")
    assert first["logit"] == second["logit"]


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format="PNG")
    return buffer.getvalue()


def parquet(path, images, labels, names=None, column="label"):
    table = pa.table({"image": [{"bytes": png(pixels), "path": None} for pixels in images], column: labels})
    features = {"info": {"features": {column: {"names": names, "_type": "ClassLabel"}}}}
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), at(path), row_group_size=7
    )


def hub(root, x, y):
    for shard in range(2):
        rows = slice(15 * shard, 15 * shard + 15)
        parquet(
            root / f"data/train-0000{shard}-of-00002-a{shard}f.parquet",
            x["train"][rows],
            y["train"][rows],
            NAMES,
        )
    parquet(root / "data/validation-00000-of-00001-b7.parquet", x["test"], y["test"], NAMES)
    parquet(root / "data/test-00000-of-00001-c1.parquet", x["test"], [-1] * 6, NAMES)
    Image.fromarray(x["test"][0]).save(at(root / "assets/logo.png"))


def parquet_of_words(root, x, y):
    for split in x:
        parquet(
            root / f"default/{split}/0000.parquet", x[split], [NAMES[n] for n in y[split]], column="class"
        )


def keras(root, x, y):
    np.savez_compressed(
        root / "set.npz", **{f"{name}_{s}": v[s] for s in x for name, v in (("x", x), ("y", y))}
    )


def medmnist(root, x, y):
    arrays = {f"{split}_images": x[split] for split in x}
    np.savez(root / "pathmnist.npz", **arrays, **{f"{s}_labels": y[s][:, None].astype(np.uint8) for s in y})


def kmnist(root, x, y):
    for split in x:
        np.savez(root / f"k49-{split}-imgs.npz", np.asfortranarray(x[split]))
        np.savez(root / f"k49-{split}-labels.npz", np.array(NAMES)[y[split]])


def npy_files(root, x, y):
    for split in x:
        np.save(root / f"X_{split}.npy", (x[split].transpose(0, 3, 1, 2) / 255).astype(">f4"))
        np.save(root / f"y_{split}.npy", np.eye(3)[y[split]])


def deep_arrays(root, x, y):
    for split in x:
        np.savez(root / f"{split}.npz", x[split].astype(np.uint16) * 16, y[split])


def planes(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def cifar_10(root, x, y):
    batches = {f"data_batch_{n + 1}": ("train", slice(6 * n, 6 * n + 6)) for n in range(5)}
    for protocol, (name, (split, rows)) in enumerate(
        {**batches, "test_batch": ("test", slice(None))}.items()
    ):
        batch = {b"data": planes(x[split][rows]), b"labels": y[split][rows].tolist()}
        at(root / "cifar-10-batches-py" / name).write_bytes(pickle.dumps(batch, 2 + protocol % 4))
    (root / "cifar-10-batches-py/batches.meta").write_bytes(pickle.dumps({"label_names": NAMES}, 2))


def cifar_100(root, x, y):
    for split in x:
        batch = {
            "data": planes(x[split]),
            "fine_labels": y[split].tolist(),
            "coarse_labels": [7] * len(y[split]),
        }
        at(root / "cifar-100-python" / split).write_bytes(pickle.dumps(batch, 2))
    (root / "cifar-100-python/meta").write_bytes(pickle.dumps({"fine_label_names": NAMES}, 2))


def cifar_100_binary(root, x, y):
    for split in x:
        records = np.column_stack([np.full(len(y[split]), 7), y[split], planes(x[split])]).astype(np.uint8)
        at(root / "cifar-100-binary" / f"{split}.bin").write_bytes(records.tobytes())
    (root / "cifar-100-binary/fine_label_names.txt").write_text("\n".join(NAMES) + "\n\n")


def table(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


def words_in_colour(root, x, y):
    for split in x:
        rows = ([*pixels.ravel(), NAMES[label]] for pixels, label in zip(x[split], y[split], strict=True))
        table(root / f"{split}.csv", [*(f"pixel{n}" for n in range(3072)), "label"], rows)


def named_planes(root, x, y):
    for split in x:
        header = ["label", *(f"{colour}_{n}" for colour in "RGB" for n in range(1024))]
        table(root / f"{split}.csv", header, np.column_stack([y[split], planes(x[split])]))


def one_cell(root, x, y):
    rows = [
        [label, " ".join(map(str, pixels.ravel())), usage]
        for split, usage in (("test", "PublicTest"), ("train", "Training"))
        for pixels, label in zip(x[split], y[split], strict=True)
    ]
    table(root / "fer2013.csv", ["emotion", "pixels", "Usage"], rows)


# Each with the file that --predict is tried on, and its first picture's split.
SETS = {
    hub: ("data/validation-00000-of-00001-b7.parquet", "test"),
    parquet_of_words: ("default/test/0000.parquet", "test"),
    keras: ("set.npz", "train"),
    medmnist: ("pathmnist.npz", "train"),
    kmnist: ("k49-test-imgs.npz", "test"),
    npy_files: ("X_test.npy", "test"),
    deep_arrays: ("test.npz", "test"),
    cifar_10: ("cifar-10-batches-py/test_batch", "test"),
    cifar_100: ("cifar-100-python/test", "test"),
    cifar_100_binary: ("cifar-100-binary/test.bin", "test"),
    words_in_colour: ("test.csv", "test"),
    named_planes: ("test.csv", "test"),
    one_cell: ("fer2013.csv", "test"),
}


@pytest.mark.parametrize("write", SETS)
def test_sets_train_and_predict(plain, tmp_path, write):
    write(root := at(tmp_path / "set/file").parent, COLOUR, LABELS)
    run = trained("--data", root, out=tmp_path / "run")
    assert run.result == plain["colour"].result
    is_numbered = write in (keras, medmnist, npy_files, deep_arrays, named_planes, one_cell)
    assert run.classes == (["0", "1", "2"] if is_numbered else NAMES)

    file, split = SETS[write]
    weights = tmp_path / "run/model.safetensors"
    ours = predictions("mnist_ddp", weights, root / file)
    theirs = predictions("mnist_ddp", weights, plain["colour"].root / split)
    assert [float(row["logit"]) for row in ours[: len(theirs)]] == pytest.approx(
        [float(row["logit"]) for row in theirs], abs=1e-5
    )
    assert len({row["input"] for row in ours}) == len(ours)


def test_streamed_parquet_gives_the_same_run(plain, tmp_path):
    hub(tmp_path, COLOUR, LABELS)
    file = tmp_path / "data/train-00001-of-00002-a1f.parquet"
    assert trained("--data", file, "--cache-mb", 0).result == plain["colour"].result


@pytest.mark.parametrize(
    ("write", "lost", "message"),
    [
        (hub, "data/train-00001-of-00002-a1f.parquet", "train-00001-of-00002"),
        (cifar_10, "cifar-10-batches-py/data_batch_5", "data_batch_5 is missing"),
        (cifar_10, "cifar-10-batches-py/test_batch", "test_batch is missing"),
        (npy_files, "y_train.npy", "no array of labels"),
    ],
)
def test_a_missing_part_is_named(tmp_path, write, lost, message):
    write(tmp_path, COLOUR, LABELS)
    (tmp_path / lost).unlink()
    assert message in refusal("--data", tmp_path)


def test_what_is_no_set_of_labelled_images(tmp_path):
    x, y = GREY["train"], LABELS["train"]
    for arrays, message in [
        ({"x": x, "y": y[1:]}, "has 30 images, but"),
        ({"x": x, "y": np.ones((30, 14))}, "not one label for each image"),
        ({"x": np.zeros((30, 8, 8, 8)), "y": y}, "not grey or RGB images"),
        ({"x": x, "y": np.array([print] * 30)}, "Python objects"),
        ({"a": y, "b": y}, "has the arrays a, b"),
    ]:
        np.savez(tmp_path / "a.npz", **arrays)
        assert message in refusal("--data", tmp_path / "a.npz")
    parquet(tmp_path / "a.parquet", x, [None if n == 4 else 1 for n in range(30)])
    assert "row 5: the label is missing" in refusal("--data", tmp_path / "a.parquet")
    pq.write_table(pa.table({"prompt": ["a boat"]}), tmp_path / "a.parquet")
    assert "Its columns are prompt" in refusal("--data", tmp_path / "a.parquet")


ZEROS = gzip.compress(bytes(1 << 22)) * 1024


def idx_set(path, content):
    (path / "train-labels-idx1-ubyte").write_bytes(idx_bytes([2], b"\0\1"))
    (path / "train-images-idx3-ubyte.gz").write_bytes(content)


def npz_of_a_huge_array(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**7, 28, 28)}
    )
    with zipfile.ZipFile(path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())


def parquet_that_expands(path):
    images = pa.DictionaryArray.from_arrays(
        np.zeros(10**5, np.int32), [png(GREY["test"][0]) + bytes(1 << 19)]
    )
    pq.write_table(pa.table({"image": images, "label": np.arange(10**5) % 2}), path / "a.parquet")


def sparse_cifar(path):
    for name in ("train.bin", "test.bin"):
        with open(path / name, "wb") as file:
            file.truncate(3074 << 22)


def huge_pictures(path):
    for name in NAMES:
        at(path / name / "a.gif").write_bytes(b"GIF89a" + struct.pack("<HH", 65535, 65535) + bytes(20))


OVERSIZED = {
    "gzip longer than its header": lambda path: idx_set(
        path, gzip.compress(idx_bytes([2, 2, 2], bytes(8))) + ZEROS
    ),
    "the same, packed twice": lambda path: idx_set(
        path, gzip.compress(gzip.compress(idx_bytes([2, 2, 2], bytes(8))) + ZEROS, 1)
    ),
    "an honest header": lambda path: idx_set(
        path, gzip.compress(idx_bytes([4, 1 << 15, 1 << 15], b"")) + ZEROS
    ),
    "a csv of zeros": lambda path: (path / "train.csv.gz").write_bytes(ZEROS),
    "a csv of one line": lambda path: (path / "train.csv.gz").write_bytes(
        gzip.compress(b"0," * (1 << 21)) * 1024
    ),
    "npz": npz_of_a_huge_array,
    "parquet": parquet_that_expands,
    "cifar": sparse_cifar,
    "pictures": huge_pictures,
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_what_cannot_fit_is_refused_at_once(tmp_path, kind):
    OVERSIZED[kind](tmp_path)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    def seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = seconds()
    assert str(tmp_path) in refusal("--data", tmp_path, preexec_fn=cap)
    assert seconds() - start < 2
