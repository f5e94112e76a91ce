"""What gpt2_ddp makes of a set of text: its rows, its files, its held-out side, and its size."""

import gzip
import json
import shutil

import pytest
from harness import ROOT, events, read_floats
from tiny_gpt2 import END, gpt2_ddp, read_prompts, refusal_under_a_cap, shown_rows, write_model, write_prompts


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def sides(model, data, *flags):
    rows, _ = shown_rows(model, data, *flags)
    return [
        [row["text"].removesuffix(END) for row in rows if row["side"] == side]
        for side in ("train", "held-out", "test")
    ]


def evaluation(out, *flags):
    shutil.rmtree(out, ignore_errors=True)
    gpt2_ddp("--eval", "--out", out, *flags)
    (event,) = events(out, "eval")
    return pytest.approx(event["loss"], rel=1e-5), event["total"]


# ---- Rows


def test_a_long_row_goes_on_in_further_rows_on_its_side(model, tmp_path):
    texts = [letter * 200 + " x" * 80 for letter in "BCDEFGHIJK"]
    rows, report = shown_rows(model, write(tmp_path, {"a.txt": "\n".join(texts)}) / "a.txt")
    assert max(len(row["ids"]) for row in rows) == 71
    assert "10 over --max-length go on in further rows" in report
    joined = {}
    for row in rows:
        before = joined.get(row["side"], "")
        joined[row["side"]] = before + row["text"][0 if before.endswith(END) or not before else 1 :]
    assert sorted((joined["train"] + joined["held-out"]).split(END)) == ["", *texts]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", f"one\ntwo\n{END}\nthree\r\n\r\nfour\r\n{END}\r\n", ["one\ntwo", "three\n\nfour"]),
        ("a.txt", f"one{END}\ntwo{END}{END}\n", ["one", "two"]),
        ("a.txt", f"one\ntwo{END}\nthree", ["one", "two", "three"]),
        ("a.txt", f"one\ntwo\n{END}", ["one\ntwo"]),
        ("a.txt", f"{END}one{END}two", ["one", "two"]),
        ("a.csv", f'prompt\none{END}\n"two {END}\n{END} "\n{END}\nthree', ["one", "two ", "three"]),
    ],
)
def test_one_mark_ends_each_document(model, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    rows, _ = shown_rows(model, tmp_path / name, "--val-fraction", 0)
    assert [row["text"] for row in rows] == [text + END for text in expected]


def test_a_completion_follows_its_prompt_and_alone_is_scored(model, tmp_path):
    pairs = [{"prompt": "Q1?", "completion": "XY"}, {"prompt": "Q" * 75, "completion": f"Z{END}"}]
    data = json_lines(tmp_path / "a.jsonl", [*pairs, {"prompt": "Q3?"}])
    rows, report = shown_rows(model, data, "--val-fraction", 0)
    assert [(row["text"], row["first_target"]) for row in rows] == [
        (f"Q1?XY{END}", 3),
        ("Q" * 75 + f"Z{END}", 75),
    ]
    assert "dropped 1 blank" in report
    assert evaluation(tmp_path / "eval", "--init", model, "--val-data", data)[1] == 5
    assert read_prompts(model, data, "--max-length", 8)[0] == ["Q1?XY", "QQQQQQZ"]
    assert read_prompts(model, data, "--completion-column", "", "--max-length", 80)[0] == [
        "Q1?",
        "Q" * 75,
        "Q3?",
    ]


def test_completions_under_other_names(model, tmp_path):
    write(tmp_path, {"a.csv": "Response;Prompt\nB;A\n", "b.tsv": "question\tanswer\nA\tB\n"})
    assert read_prompts(model, tmp_path / "a.csv")[0] == ["AB"]
    prompts, report = read_prompts(model, tmp_path / "b.tsv", "--column", "question")
    assert prompts == ["A"]
    assert "the column 'answer' is not used" in report
    assert read_prompts(model, tmp_path / "b.tsv", "--column", "question", "--completion-column", "answer")[
        0
    ] == ["AB"]


def test_control_codes_in_a_header_are_escaped(model, tmp_path):
    data = write(tmp_path, {"a.csv": "\x1b[31mcaption,id\na red boat,1\n"}) / "a.csv"
    assert r"'\x1b[31mcaption'" in gpt2_ddp("--init", model, "--data", data, status=2).stderr


# ---- Files


def test_pieces_give_the_rows_of_all_in_order_of_name(model, tmp_path):
    files = {"b/1.csv": "prompt\nthree", "a.txt": "one\ntwo", "README.md": "# Set", ".DS_Store": "\0"}
    folder = write(tmp_path / "set", files)
    (folder / "c.jsonl.gz").write_bytes(gzip.compress(b'{"prompt": "four"}'))
    prompts, report = read_prompts(model, folder)
    assert prompts == ["one", "two", "three", "four"]
    assert f"not used: {folder}/README.md" in report
    assert read_prompts(model, folder / "b", "--data", folder / "a.txt")[0] == prompts[:3]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train.txt", "val.txt", "test.txt"], [["0"], ["1"], ["2"]]),
        (["data/train-00000-of-00001.txt", "data/test-00000-of-00001.txt"], [["0"], ["1"], []]),
        (["wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"], [["0"], ["1"], ["2"]]),
        (["Train/a.txt", "dev/a.txt", "dev/b.txt", "notes.txt"], [["0"], ["1", "2"], []]),
        (["emma.txt", "night-train.txt", "the-test.txt", "validation/a.txt"], [["0", "1", "2"], ["3"], []]),
    ],
)
def test_a_folders_names_give_the_splits(model, tmp_path, names, expected):
    assert sides(model, write(tmp_path, {name: str(place) for place, name in enumerate(names)})) == expected


def test_a_missing_piece_is_an_error(model, tmp_path):
    def error():
        return gpt2_ddp("--init", model, "--data", tmp_path, status=2).stderr

    assert "a folder without files of text" in error()
    write(tmp_path, {"train-00000-of-00002.txt": "a"})
    assert "only 1 of its 2 shards" in error()
    (tmp_path / "more").symlink_to("not-mounted")
    assert "more is a link to something that is not there" in error()


def test_validation_chooses_and_the_test_set_is_scored_once(model, tmp_path):
    data, run = write(tmp_path / "set", {"val.txt": "XY", "test.txt": "XYZW"}), tmp_path / "run"
    write_prompts(data / "train.txt", 8)
    gpt2_ddp("--init", model, "--data", data, "--epochs", 2, "--lr", 0.01, "--out", run)
    assert [event["total"] for event in events(run, "eval")] == [2, 2]
    (test,) = events(run, "test")
    again = evaluation(tmp_path / "eval", "--init", run / "best", "--test-data", data / "test.txt")
    assert (test["loss"], test["total"]) == again


# ---- The held-out side


def test_copies_stay_together_and_growth_moves_nothing(model, tmp_path):
    write(tmp_path, {"a.txt": "".join(f"{number % 50}\n" for number in range(100))})
    write(tmp_path, {"b.txt": "".join(f"{number}\n" for number in reversed(range(300)))})
    train, held_out, _ = sides(model, tmp_path / "a.txt")
    assert held_out
    assert not set(train) & set(held_out)
    assert {text for text in sides(model, tmp_path / "b.txt")[1] if int(text) < 50} == set(held_out)


def test_copies_of_training_rows_are_left_out_of_the_score(model, tmp_path):
    write(tmp_path, {"a.txt": "1\n2\n3\n", "b.txt": "3\nother\n"})
    assert sides(model, tmp_path / "a.txt", "--val-data", tmp_path / "b.txt") == [
        ["1", "2", "3"],
        ["other"],
        [],
    ]
    assert (
        "left 1 held-out rows out"
        in shown_rows(model, tmp_path / "a.txt", "--val-data", tmp_path / "b.txt")[1]
    )
    assert sides(model, tmp_path / "b.txt", "--val-data", tmp_path / "b.txt") == [["3", "other"], [], []]
    both = ("--data", tmp_path / "b.txt", "--val-data", tmp_path / "b.txt")
    assert evaluation(tmp_path / "eval", "--init", model, *both)[1] > 0


def test_weights_never_have_their_training_rows_held_out(model, tmp_path):
    data, run = tmp_path / "a.txt", tmp_path / "run"
    write_prompts(data, 60)
    rule = ["--val-fraction", 0.3, "--split-seed", 5, "--max-length", 6, "--truncate"]
    gpt2_ddp("--init", model, "--data", data, "--epochs", 1, "--out", run, *rule)
    (logged,) = events(run, "eval")
    for weights in ("best", "model.safetensors", "checkpoint.safetensors"):
        for flags in ([], ["--val-fraction", 0.9]):
            score = evaluation(tmp_path / "eval", "--init", run / weights, "--data", data, *flags)
            assert score == (logged["loss"], logged["total"])

    trained = set(sides(model, data, *rule[:4])[0])
    write_prompts(data, 120)
    second = ["--val-fraction", 0.5, "--split-seed", 6]
    train, held_out, _ = sides(run / "best", data, *second)
    assert len(held_out) > 20
    assert not trained & set(held_out)
    gpt2_ddp("--init", run / "best", "--data", data, "--max-steps", 1, "--out", tmp_path / "next", *second)
    gpt2_ddp("--resume", "--max-steps", 2, "--out", tmp_path / "next")
    assert sides(tmp_path / "next/best", data, "--val-fraction", 1)[1] == held_out
    assert (
        sides(tmp_path / "next/best", write(tmp_path, {"b.txt": "new"}) / "b.txt", "--val-data", data)[1]
        == held_out
    )
    assert len(train) + len(held_out) == 120


# ---- A run of checkpoint format 1


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/gpt2_format_1", tmp_path / "old")


@pytest.mark.parametrize("stops", [[], [8]])
def test_a_format_1_run_resumes_with_its_own_rows(old, stops):
    for step in stops:
        gpt2_ddp("--resume", "--out", "run", "--max-steps", step, cwd=old)
        shutil.rmtree(old / "model")
    shown = gpt2_ddp("--resume", "--out", "run", "--show-data", cwd=old).stdout
    assert shown == (old / "finished/rows.jsonl").read_text()
    gpt2_ddp("--resume", "--out", "run", cwd=old)
    for kind in ("step", "eval"):
        ours, theirs = (
            {event["step"]: event["loss"] for event in events(old / run, kind)} for run in ("run", "finished")
        )
        assert ours == pytest.approx(theirs, rel=1e-5)
    ours = read_floats(old / "run/model.safetensors")
    for name, theirs in read_floats(old / "finished/model.safetensors").items():
        # The keys' bias has no true gradient, so Adam makes steps of its rounding errors.
        if not name.endswith("c_attn.bias"):
            assert ours[name] == pytest.approx(theirs, abs=1e-5), name


@pytest.mark.parametrize("resumed", [False, True])
def test_format_1_weights_keep_their_score_and_their_split(old, resumed):
    data, logged = old / "prompts.txt", events(old / "run", "eval")[-1]
    if resumed:
        gpt2_ddp("--resume", "--out", "run", "--max-steps", 7, "--no-eval", cwd=old)
    else:
        (old / "run/checkpoint.safetensors").write_bytes(b"damaged")
    assert evaluation(old / "eval", "--init", old / "run/best", "--data", data) == (
        logged["loss"],
        logged["total"],
    )
    rows = [json.loads(line) for line in (old / "finished/rows.jsonl").read_text().splitlines()]
    ours, _ = shown_rows(old / "run/best", data, "--val-fraction", 1, "--truncate")
    starts = [
        {row["text"].replace(END, "") for row in each if row["side"] == "train"} for each in (ours, rows)
    ]
    assert starts[0] == starts[1]


# ---- Input that cannot fit


@pytest.mark.parametrize("unit", [b"a", b"a\n", b"\n", b'{"prompt": "a"}\n'])
def test_gzip_that_unpacks_beyond_memory_is_refused(model, tmp_path, unit):
    (tmp_path / "a.gz").write_bytes(gzip.compress(unit * ((1 << 22) // len(unit))) * 2048)
    error = refusal_under_a_cap("--init", model, "--data", tmp_path / "a.gz")
    assert "a.gz" in error
    assert "GiB of memory" in error


def test_a_file_or_a_batch_beyond_memory_is_refused(model, tmp_path):
    with open(tmp_path / "a.txt", "wb") as file:
        file.truncate(100 << 30)
    assert "a.txt needs 100" in refusal_under_a_cap("--init", model, "--data", tmp_path / "a.txt")
    (tmp_path / "a.txt").write_text(("X" * 70 + "\n") * 30000)
    flags = ["--data", tmp_path / "a.txt", "--batch-size", 10**6, "--unfreeze-from", 0]
    assert "--batch-size 1000000 needs" in refusal_under_a_cap("--init", model, *flags)
