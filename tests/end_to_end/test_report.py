"""report.html and compare_runs. tests/parity has the matrix against PyTorch, tests/browser the layout."""

import json
import resource
import shutil
import signal
from pathlib import Path
from typing import Any

import pytest
from harness import events, finish, run, start, wait_until, write_digits
from picture_sets import ONE_RANK, write_classes
from report_page import MARKUP, read_page, shown_matrix, write_long_run

TOY = ("--device", "cpu", "--threads", 1, "--h", 4, "--layers", 0)
# Too few steps to learn much, so that there are mistakes.
BRIEF = ("--device", "cpu", "--threads", 1, "--global-batch", 12, "--shards", 3, "--steps", 6, "--lr", 0.02)
# The rate is too small to change a guess, so no later weights are better than those of the first evaluation.
FIRST_IS_BEST = ("--eval-every", 2, "--lr", 1e-6)


@pytest.fixture(scope="module")
def digits(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_digits(tmp_path_factory.mktemp("digits"), train=60, test=101, side=10)


def train(digits: Path, out: Path, *flags: object, **options: Any) -> Any:
    return run("mnist_ddp", *BRIEF, "--nproc", 1, "--data", digits, "--out", out, *flags, **options)


def test_the_page_tells_what_the_logs_do(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path, "--nproc", 2, "--eval-every", 2)
    page = read_page(tmp_path)
    best = max(events(tmp_path, "eval"), key=lambda event: event["correct"])
    results = page.one("results").rows()
    assert results["Steps"] == ["6"]
    assert results["Training loss"] == [f"{events(tmp_path, 'step')[-1]['loss']:.4g} at step 6"]
    assert results["Held-out accuracy (%), highest"] == [
        f"{best['correct'] / 1.01:.4g} at step {best['step']}"
    ]
    assert f"The weights of step {best['step']} get {best['correct']} of 101 right" in page.text()

    matrix = shown_matrix(page)
    by_class = page.one("classes").rows()
    assert {name: row[0] for name, row in by_class.items()} == {
        str(label): f"{row[label]} of {sum(row)}" for label, row in enumerate(matrix)
    }
    accuracies = [float(row[1].rstrip("%")) for row in by_class.values()]
    assert accuracies == sorted(accuracies)
    assert len(page.one("mistakes").all("img")) == 24

    tips = [tip.text() for tip in page.one("charts").all("title")]
    assert all(f"{tmp_path}: {e['loss']:.5g} at step {e['step']}" in tips for e in events(tmp_path, "step"))
    assert page.one("settings").rows()["--lr"] == ["0.02"]
    assert "0.02" in [value.text() for value in page.one("settings").all("b")]
    times = [float(row[0]) for row in page.one("phases").rows().values()]
    assert len(times) == 6 and min(times) >= 0
    assert sum(times) == pytest.approx(1e3 * events(tmp_path, "done")[0]["train_seconds"] / 6, abs=1e-3)


@pytest.mark.parametrize("more", [("--eval-every", 1), FIRST_IS_BEST, ("--eval-every", 2, "--ema", 0.5)])
def test_ranks_and_resumes_change_nothing_by_class(digits: Path, tmp_path: Path, more: tuple[object]) -> None:
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(digits, whole, *more)
    train(digits, broken, *more, "--nproc", 3, "--max-steps", 4)
    train(digits, broken, *more, "--nproc", 2, "--resume")
    run("mnist_ddp", *ONE_RANK, "--data", digits, "--eval", "--init", whole, "--out", tmp_path / "eval")
    expected = read_page(whole).one("eval")
    assert read_page(broken).one("eval") == expected
    assert shown_matrix(read_page(tmp_path / "eval")) == shown_matrix(expected)
    assert ("The weights of step 2 " in expected.text()) or more != FIRST_IS_BEST
    for kind in ("step", "eval"):
        assert events(broken, kind) == events(whole, kind)
    assert (broken / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_resuming_a_finished_run_keeps_its_page_or_makes_it_again(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path, *FIRST_IS_BEST)
    page, log = ((tmp_path / name).read_bytes() for name in ("report.html", "metrics.jsonl"))
    by_class = read_page(tmp_path).one("eval")
    train(digits, tmp_path, *FIRST_IS_BEST, "--resume")
    assert (tmp_path / "report.html").read_bytes() == page

    (tmp_path / "report.html").unlink()
    best = (tmp_path / "best.safetensors").read_bytes()
    (tmp_path / "best.safetensors").write_bytes(best[:-9])
    train(digits, tmp_path, *FIRST_IS_BEST, "--resume", "--nproc", 2)
    assert "best.safetensors" in read_page(tmp_path).one("remark").text()
    (tmp_path / "best.safetensors").write_bytes(best)
    train(digits, tmp_path, *FIRST_IS_BEST, "--resume", "--nproc", 2)
    assert read_page(tmp_path).one("eval") == by_class
    assert (tmp_path / "metrics.jsonl").read_bytes() == log


def test_a_test_set_has_a_section_of_its_own(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path, "--val-fraction", 0.3, "--nproc", 2)
    for kind in ("eval", "test"):
        event = max(events(tmp_path, kind), key=lambda event: event["correct"])
        matrix = shown_matrix(read_page(tmp_path).one(kind))
        assert sum(map(sum, matrix)) == event["total"]
        assert sum(row[label] for label, row in enumerate(matrix)) == event["correct"]


def test_names_are_readable_and_stay_text(tmp_path: Path) -> None:
    data, out = tmp_path / "data", tmp_path / MARKUP[0]
    classes = ["n01", "n02", *MARKUP[:2]]
    write_classes(data / "train", classes)
    write_classes(data / "val", classes, width=9)
    words = b"n00\tunused\r\nn01\tgoldfish, Carassius auratus\r\nn02\t</script><b>\xff\xe2\x80\xae\r\n"
    (data / "words.txt").write_bytes(words)
    run("mnist_ddp", *ONE_RANK, "--data", data, "--max-steps", 1, "--out", out, "--job-id", "hunter2")
    page = read_page(out)
    shown = list(page.one("matrix").rows())
    assert shown[:3] == [*MARKUP[:2], "goldfish (n01)"]
    assert shown[3].startswith("</script><b>\\xff\\") and shown[3].isascii()
    assert page.data()["classes"][:3] == shown[:3] and page.one("h1").text() == str(out)
    assert len(page.all("script")) == 1 and len(page.all("img")) == len(page.all("figure"))
    assert b"hunter2" not in (out / "report.html").read_bytes()
    assert b"goldfish" not in (out / "model.safetensors").read_bytes()


def test_a_full_disk_costs_only_the_report(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path / "free")
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "free").iterdir()}
    limit = sizes["report.html"] * 3 // 4

    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    result = train(digits, tmp_path / "full", preexec_fn=limit_files)
    assert "the report was not written" in result.stderr and "File too large" in result.stderr
    assert len(list((tmp_path / "full").iterdir())) == len(sizes) - 1 and events(tmp_path / "full", "done")
    for name in ("model.safetensors", "best.safetensors"):
        assert (tmp_path / "full" / name).read_bytes() == (tmp_path / "free" / name).read_bytes()


def test_a_users_own_page_is_not_replaced(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path, "--max-steps", 2)
    (tmp_path / "report.html").write_text("mine")
    assert "is left as it is" in train(digits, tmp_path, "--resume").stderr
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_stopped_and_a_diverged_run_say_so(tmp_path: Path) -> None:
    out, log = tmp_path / "stopped", tmp_path / "stopped" / "metrics.jsonl"
    job = start("toy_ddp", *TOY, "--nproc", 2, "--epochs", 10**9, "--out", out, "--profile")
    wait_until(lambda: log.exists() and log.stat().st_size > 0)
    job.terminate()
    finish(job, 128 + signal.SIGTERM)
    assert f"after step {events(out, 'step')[-1]['step']}." in read_page(out).one("remark").text()
    assert "all_reduce (communication)" in read_page(out).one("ops").rows()

    run("toy_ddp", *TOY, "--nproc", 2, "--lr", 1e6, "--out", tmp_path / "diverged", status=1)
    page = read_page(tmp_path / "diverged")
    assert "The run failed: the loss is" in page.one("remark").text() and page.all("polyline")


def test_runs_are_compared(digits: Path, tmp_path: Path) -> None:
    train(digits, tmp_path / "slow")
    train(digits, tmp_path / MARKUP[1], "--lr", 0.5)
    run("toy_ddp", *TOY, "--nproc", 1, "--max-steps", 3, "--out", tmp_path / "toy")
    description = json.loads((tmp_path / "toy" / "run.json").read_text())
    description["settings"] |= {"job_id": "hunter2", "mirror": "https://me:hunter2@example.org/"}
    (tmp_path / "toy" / "run.json").write_text(json.dumps(description))
    with (tmp_path / "toy" / "metrics.jsonl").open("a") as log:
        log.write('{"event": "step", "step": 4, "loss": -2.5, "lr": null}\n{"event":"step","step":5,"epo')

    run("compare_runs", "slow", MARKUP[1], cwd=tmp_path)
    page = read_page(tmp_path / "comparison.html")
    assert [name.text() for name in page.one("legend").all("li")] == ["slow", MARKUP[1]]
    assert page.one("settings").rows().keys() == {"--lr", "--out"}
    assert page.one("settings").rows()["--lr"] == ["0.02", "0.5"]
    losses = [events(tmp_path / name, "eval")[-1]["loss"] for name in ("slow", MARKUP[1])]
    assert page.one("results").rows()["Held-out loss"] == [f"{loss:.4g} at step 6" for loss in losses]

    run("compare_runs", "--out", "mixed.html", "toy", "slow", cwd=tmp_path)
    results = read_page(tmp_path / "mixed.html").one("results").rows()
    assert results["Training loss"][0] == "-2.5 at step 4" and results["Held-out loss"][0] == "–"
    assert "hunter2" not in (tmp_path / "mixed.html").read_text()


def test_what_cannot_be_compared_is_named(tmp_path: Path) -> None:
    run("toy_ddp", *TOY, "--nproc", 1, "--max-steps", 3, "--out", tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "damaged")
    (tmp_path / "damaged" / "metrics.jsonl").write_text('{"event":"step","step":1}\n[1]\n')
    for words, cause in [
        ([], "give the runs' folders"),
        (["run", "absent"], "absent holds no run: it is not a folder"),
        (["run", "."], "it has no run.json"),
        (["https://me:hunter2@example.org/run"], "https://***@example.org/run holds no run"),
        (["run", "damaged"], "damaged/metrics.jsonl is damaged: line 2"),
        (["run", "--out", "run/model.safetensors"], "is no page of Ringlet's"),
        (["run", "--out", "absent/page.html"], "cannot write absent/page.html"),
        (["run", "--colour"], "--colour"),
    ]:
        assert cause in run("compare_runs", *words, cwd=tmp_path, status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["damaged", "run"]


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(tmp_path: Path) -> None:
    folder = write_long_run(tmp_path / "run", 10**6, spike_at=750_001)
    run("compare_runs", folder, "--out", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 100_000
    chart = read_page(tmp_path / "page.html").all("svg")[0]
    # The labels stand 4 pixels below their ticks.
    ticks = {text.text(): text.attributes for text in chart.all("text")}
    band = [point.split(",") for point in str(chart.one("polygon").attributes["points"]).split()]
    x, y = min(((float(x), float(y)) for x, y in band), key=lambda point: point[1])
    left, right, two, eight = (
        float(str(ticks[a][b])) for a, b in zip(["600k", "800k", "2", "8"], "xxyy", strict=True)
    )
    assert x == pytest.approx(left + 0.75 * (right - left), abs=1)
    assert y + 4 == pytest.approx(two + (eight - two) * 7 / 6, abs=0.2)
