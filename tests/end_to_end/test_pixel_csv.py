"""A pixel CSV gives the same run as the IDX files of the same images, however it was saved."""

import gzip
import tarfile

import pytest
from harness import idx_bytes, write_digits
from picture_sets import predictions, refusal, trained

SIDE = 28
PIXELS = SIDE * SIDE
HEADER = ["label", *(f"pixel{index}" for index in range(PIXELS))]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The rows of both halves, and the run on IDX files. As in MNIST, the corners are black."""
    folder = write_digits(tmp_path_factory.mktemp("digits"), train=30, test=10)
    rows = {}
    for half, prefix in (("train", "train"), ("test", "t10k")):
        images = folder / f"{prefix}-images-idx3-ubyte"
        pixels = bytearray(images.read_bytes()[16:])
        labels = (folder / f"{prefix}-labels-idx1-ubyte").read_bytes()[8:]
        pixels[::PIXELS] = pixels[PIXELS - 1 :: PIXELS] = bytes(len(labels))
        images.write_bytes(idx_bytes([len(labels), SIDE, SIDE], pixels))
        rows[half] = [[label, *pixels[n * PIXELS : (n + 1) * PIXELS]] for n, label in enumerate(labels)]
    return rows, trained("--data", folder, out=folder / "run").result, folder / "run" / "model.safetensors"


def text(rows, delimiter=",", end="\n", cell=str):
    return "".join(delimiter.join(map(cell, row)) + end for row in rows)


def fractions(rows):
    return [[row[0], *(f"{pixel / 255:.6f}" for pixel in row[1:])] for row in rows]


FORMS = {
    "no header": lambda rows: text(rows),
    "header": lambda rows: text([HEADER, *rows]),
    "rows by columns": lambda rows: text([["label", *(f"{n // 28}x{n % 28}" for n in range(PIXELS))], *rows]),
    "numbered columns": lambda rows: text([range(PIXELS + 1), *rows]),
    "BOM and CRLF": lambda rows: "\ufeff" + text(rows, end="\r\n"),
    "CR": lambda rows: text([HEADER, *rows], end="\r"),
    "semicolons": lambda rows: "sep=;\n" + text([HEADER, *rows], ";"),
    "blank rows": lambda rows: "\n" + text([HEADER, [""] * 785, *rows], end="\n \n"),
    "no last newline": lambda rows: text(rows)[:-1],
    "trailing delimiter": lambda rows: text([HEADER, *rows], end=",\n"),
    "quotes and spaces": lambda rows: text([HEADER, *rows], ", ", cell=lambda cell: f'"{cell}"'),
    "title": lambda rows: "Digits, as exported\n" + text([HEADER, *rows]),
    "numpy.savetxt": lambda rows: text(rows, " ", cell=lambda cell: f"{cell:.18e}"),
    "fractions": lambda rows: text(fractions(rows)),
    "decimal commas": lambda rows: text(fractions(rows), ";").replace(".", ","),
    "an index column": lambda rows: text([["", *HEADER], *([n, *row] for n, row in enumerate(rows))]),
    "columns reversed": lambda rows: text(row[::-1] for row in [HEADER, *rows]),
    "label last, no header": lambda rows: text([*row[1:], row[0]] for row in rows),
    "words for labels": lambda rows: text([HEADER, *(["abcdefghij"[row[0]], *row[1:]] for row in rows)]),
    "words last, no header": lambda rows: text([*row[1:], "abcdefghij"[row[0]]] for row in rows),
    "one cell": lambda rows: text([row[0], text([row[1:]], " ", "")] for row in rows),
    "a Python list": lambda rows: text([["image", "digit"], *([f'"{row[1:]}"', row[0]] for row in rows)]),
    "UTF-16": lambda rows: text([HEADER, *rows], "\t", "\r\n").encode("utf-16"),
    "UTF-32": lambda rows: text([HEADER, *rows]).encode("utf-32"),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_result_as_idx(digits, tmp_path, form):
    rows, expected, _ = digits
    for half in rows:
        content = FORMS[form](rows[half])
        (tmp_path / f"mnist_{half}.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
    assert trained("--data", tmp_path).result == expected


def test_pixels_of_only_0_and_1_are_black_and_white(digits, tmp_path):
    runs = []
    for white in (255, 1, 1.0):
        rows = [
            [label, *(white * (pixel > 127) for pixel in pixels)] for label, *pixels in digits[0]["train"]
        ]
        (tmp_path / "a.csv").write_text(text(rows))
        runs.append(trained("--data", tmp_path / "a.csv"))
    assert runs[0].result == runs[1].result == runs[2].result
    assert [len(run.corrections) for run in runs] == [0, 1, 1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda row: row[:-1], "line 7: expected 785 values but found 784"),
        (lambda row: [*row, 0], "line 7: expected 785 values but found 786"),
        (lambda row: [*row[:5], "x", *row[6:]], "line 7, column 6: 'x' is not a pixel"),
        (lambda row: [*row[:5], "", *row[6:]], "line 7, column 6: '' is not a pixel"),
        (lambda row: [*row[:5], 256, *row[6:]], "line 7, column 6: '256' is not a pixel"),
        (lambda row: [*row[:5], -1, *row[6:]], "line 7, column 6: '-1' is not a pixel"),
        (lambda row: [*row[:5], 0.5, *row[6:]], "line 7, column 6: '0.5' is not a pixel"),
        (lambda row: ["#N/A", *row[1:]], "line 7, column 1: '#N/A' is not a label"),
        (lambda row: ["nan", *row[1:]], "line 7, column 1: 'nan' is not a label"),
    ],
)
def test_a_bad_row_gives_its_line(digits, tmp_path, spoil, message):
    rows = digits[0]["train"]
    (tmp_path / "a.csv").write_text(text([HEADER, [], *rows[:4], spoil(rows[4]), *rows[5:]]))
    assert f"{tmp_path}/a.csv, {message}" in refusal("--data", tmp_path / "a.csv")


def test_a_bad_first_row_is_not_taken_for_a_header(digits, tmp_path):
    rows = digits[0]["train"]
    (tmp_path / "a.csv").write_text(text([["x", *rows[0][1:]], *rows[1:]]))
    assert "line 1, column 1: 'x'" in refusal("--data", tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text(text([HEADER, rows[0][:2], *rows[1:]]))
    assert "line 2: expected 785" in refusal("--data", tmp_path / "a.csv")


@pytest.mark.parametrize("header", [[], [HEADER[1:]]])
def test_pixel_0_is_never_a_label(digits, tmp_path, header):
    rows, _, weights = digits
    (tmp_path / "train.csv").write_text(text([HEADER, *rows["train"]]))
    (tmp_path / "test.csv").write_text(text(header + [row[1:] for row in rows["train"]]))
    assert "no label" in refusal("--data", tmp_path / "test.csv")
    run = trained("--data", tmp_path)
    assert "held out" in run.stdout and run.samples + run.tested == 30
    labelled, unlabelled = (
        predictions("mnist_ddp", weights, tmp_path / n) for n in ("train.csv", "test.csv")
    )
    assert labelled == unlabelled
    assert [row["input"] for row in labelled] == [str(number) for number in range(1, 31)]


def test_what_is_no_pixel_table(tmp_path):
    path = tmp_path / "data.csv"
    for content, message in [
        ("", "it is empty"),
        ("<html><body>Sign in</body></html>", "HTML page"),
        ("name,age\nAnn,3\n", "text without rows of pixels"),
        ("file,label\na.png,3\n", "line 2: there is no picture 'a.png'"),
        (text([HEADER]), "a header but no rows"),
        (text([[1] * 30]), "30 pixels in a row do not make a square"),
    ]:
        path.write_text(content)
        assert message in refusal("--data", path)
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        archive.add(path)
    assert "a tar archive; unpack it first" in refusal("--data", tmp_path / "set.tar.gz")
