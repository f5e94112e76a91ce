"""gpt2_ddp reads the same prompts from every kind of table, or says what is wrong with it."""

import csv
import gzip
import io
import json
import shutil
import subprocess

import harness
import pytest
from tiny_gpt2 import END, gpt2_ddp, read_prompts, shown_rows, write_model

PROMPTS = ['"Open" on a sign', "one, two; three\tfour", "two\nlines", "猫 and 🦊 é", " padded ", "null", "7"]
CELLS = [PROMPTS[0], None, *PROMPTS[1:], " \u00a0"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def table(header=("id", "prompt", "note"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *((row, cell, "x") for row, cell in enumerate(CELLS))])
    return text.getvalue()


def json_lines(key="prompt", **options):
    return "".join(json.dumps({"id": 1, key: cell}, **options) + "\n" for cell in CELLS)


UNIX = table(lineterminator="\n")
TABLES = {
    "python.csv": table().encode(),
    "unix.csv": UNIX.encode(),
    "converted.csv": UNIX.replace("\n", "\r\n").encode(),
    "old-mac.csv": UNIX.replace("\n", "\r").encode(),
    "excel.csv": table(("id", "PROMPT", "note"), delimiter=";").encode("utf-8-sig"),
    "hinted.csv": ("sep=;\r\n" + table(delimiter=";")).encode(),
    "titled.csv": ("Prompts, March\n\n" + UNIX).encode(),
    "quoted.csv": table(quoting=csv.QUOTE_ALL).encode(),
    "unended.csv": UNIX.rstrip("\n").encode(),
    "tabs.tsv": table(delimiter="\t").encode(),
    "unicode-text.txt": table(delimiter="\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + UNIX).encode("utf-16-be"),
    "escaped.jsonl": json_lines().encode(),
    "raw.jsonl": json_lines("Prompt", ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
    "strings.jsonl": "\n".join(map(json.dumps, CELLS)).encode(),
    "array.json": json.dumps([{"prompt": cell} for cell in CELLS], indent=2).encode(),
    "packed.jsonl.gz": gzip.compress(json_lines().encode()),
    "packed.csv.gz": gzip.compress(UNIX.encode("utf-16")[:51]) + gzip.compress(UNIX.encode("utf-16")[51:]),
    "misnamed.csv": json_lines().encode(),
    "misnamed.parquet": UNIX.encode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_table_gives_the_same_prompts(model, tmp_path, name):
    (tmp_path / name).write_bytes(TABLES[name])
    prompts, report = read_prompts(model, tmp_path / name)
    assert prompts == PROMPTS
    assert "kept 7 rows; dropped 2 blank" in report


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("lines.txt", '"a", b\r\n\r\n{x}\n[1] <html>\n', ['"a", b', "{x}", "[1] <html>"]),
        ("lines", "prompt, please\nnext", ["prompt, please", "next"]),
        ("raw.tsv", 'Prompt\tNote\n"A B" in paint\t\n5" nail\tx\n', ['"A B" in paint', '5" nail']),
        ("one.csv", 'prompt\na, b\n"c, ""d"""\n', ["a, b", 'c, "d"']),
        ("spaced.csv", 'id, prompt\n1, "a, b"\n2, c\n', ["a, b", "c"]),
        ("inches.csv", 'id,prompt\n1,5" nail\n2,"a" \n', ['5" nail', "a"]),
        ("joined.csv", "id,prompt\n1,a\nid,prompt\n2,b,,\n3\n", ["a", "b"]),
        ("cases.csv", "Prompt,prompt\na,b\n", ["b"]),
        ("pandas.jsonl", '{"prompt": NaN}\n{"x": -Infinity, "prompt": "\\" NaN \\\\"}', ['" NaN \\']),
        ("sparse.jsonl", '{"id": 1}\n{"prompt": "a\\r\\nb"}\n{"prompt": 1984}', ["a\r\nb", "1984"]),
    ],
)
def test_loosely_written_files(model, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_prompts(model, tmp_path / name)[0] == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,text\n1,a\n", "no column 'prompt'. It has 'id', 'text'"),
        ("a.jsonl", b'{"id": 1, "text": "a"}\n', "no column 'prompt'. It has 'id', 'text'"),
        ("a.csv", b"PROMPT,Prompt\na,b\n", "either could be"),
        ("a.csv", b"id,prompt\n1,a\n2,b, c\n", "line 3: 3 cells under a header of 2"),
        ("a.csv", b'id,prompt\n1,a\n2,"b\n3,c\n', "line 3: a cell opens with a quote"),
        ("a.csv", b"id,prompt\n1,caf\xe9\n", "line 2: byte 0xE9 is not UTF-8"),
        ("a.csv", b"id,prompt\n1,\n", "no usable row"),
        ("a.jsonl", b'{"prompt": "a"}\n{"prompt": "b', "line 2 is not one JSON value"),
        ("a.jsonl", b'{"prompt": ["a"]}\n', "line 1: 'prompt' is a JSON array"),
        ("a.txt", b"", "is empty"),
        ("a.txt", b"a\0b", "is not text"),
        ("a.txt", b"<!DOCTYPE html>\n<html>404</html>", "an HTML page"),
        ("a.txt.gz", gzip.compress(b"a\nb\n")[:-5], "cut short or damaged"),
        ("a.txt", "a\nb\ud800c".encode("utf-16", "surrogatepass"), "line 2: this is not valid UTF-16"),
        ("a.xlsx", b"PK\3\4", "save the sheet as CSV"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("a.parquet", b"Not Found", "is not Parquet"),
        ("a.parquet", b"PAR1\0\0", "Parquet file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(model, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    error = gpt2_ddp("--init", model, "--data", tmp_path / name, "--show-data", status=2).stderr
    assert name in error
    assert cause in error


def test_odd_rows_are_reported(model, tmp_path):
    (tmp_path / "a.csv").write_text("title\nprompt,id\na,1\nprompt,id\n\ncut sh")
    _, report = read_prompts(model, tmp_path / "a.csv")
    for notice in ("above the header: 1", "repeated headers skipped: 1", "fewer cells than the header: 1"):
        assert notice in report


def test_a_named_column_is_read_and_required(model, tmp_path):
    (tmp_path / "a.txt").write_text("id\tcaption\n1\ta cat\n")
    assert read_prompts(model, tmp_path / "a.txt", "--column", "Caption")[0] == ["a cat"]
    error = gpt2_ddp("--init", model, "--data", tmp_path / "a.txt", "--column", "text", status=2).stderr
    assert "It has 'id', 'caption'" in error


def test_a_program_without_the_parquet_plugin_says_so(model, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    alone = shutil.copy(harness.program("gpt2_ddp"), tmp_path / "bin")
    flags = ["--device", "cpu", "--init", model, "--data", tmp_path / "a.parquet", "--show-data"]
    result = subprocess.run([alone, *flags], capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "lacks Apache Arrow" in result.stderr


def test_long_rows_are_dropped_or_cut_on_request(model, tmp_path):
    (tmp_path / "a.txt").write_text("a a a a\nwxy\nwxyz\n")
    flags = ["--val-fraction", 0, "--max-words", 3, "--max-length", 4, "--truncate"]
    rows, report = shown_rows(model, tmp_path / "a.txt", *flags)
    assert [row["text"] for row in rows] == ["wxy" + END, "wxyz"]
    assert "1 over --max-words 3; cut 1 to --max-length 4" in report
