"""What every training program does: its files, its console, and its end when numbers or memory run out."""

import json
import os
import pty
import re
import struct

import pytest
from harness import (
    events,
    finish,
    idx_bytes,
    read_floats,
    require_double,
    run,
    shared_data,
    start,
    write_digits,
)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"), train=203, test=51)


def train(data, out, *more, **options):
    return run("mnist_ddp", "--device", "cpu", "--data", data, "--out", out, *more, **options)


def test_mnist_on_two_ranks(tmp_path):
    result = train(shared_data("mnist"), tmp_path, "--nproc", 2)
    last = events(tmp_path, "eval")[-1]
    assert last["total"] == 10000
    assert re.search(r"Epoch 5/5: mean loss 0\.3\d+, accuracy (89|90)\.", result.stdout)
    assert 9040 <= last["correct"] <= 9150
    assert f"Test set: Accuracy: {last['correct']}/10000 ({last['correct'] / 100:.2f}%)" in result.stdout


def test_the_run_folder(digits, tmp_path):
    out = tmp_path / 'a "quoted" \\ name'
    train(digits, out, "--nproc", 3, "--epochs", 2, "--batch_size", 10)
    description = json.loads((out / "run.json").read_text())
    assert description["settings"]["out"] == str(out)
    assert description["settings"]["lr"] == pytest.approx(0.03)
    assert description["hardware"]["ranks"] == 3
    assert description["data"]["samples"] == 203
    assert [(e["step"], e["epoch"]) for e in events(out, "step")] == [(n + 1, n // 7) for n in range(14)]
    assert [(e["step"], e["epoch"], e["total"]) for e in events(out, "eval")] == [(7, 0, 51), (14, 1, 51)]
    done = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
    assert done["event"] == "done"
    assert done["samples_per_second"] * done["train_seconds"] == pytest.approx(406)


def test_best_weights_score_best_and_eval_repeats_the_score(digits, tmp_path):
    train(digits, tmp_path / "run", "--epochs", 8, "--lr", 0.3)
    best = max(events(tmp_path / "run", "eval"), key=lambda event: event["correct"])
    train(digits, tmp_path / "eval", "--eval", "--init", tmp_path / "run" / "best.safetensors", "--nproc", 3)
    (again,) = events(tmp_path / "eval", "eval")
    assert (again["correct"], again["loss"]) == (best["correct"], pytest.approx(best["loss"], rel=1e-5))


def test_a_checkpoint_serves_as_initial_weights(digits, tmp_path):
    train(digits, tmp_path / "run", "--epochs", 1, "--optimizer", "adam")
    train(digits, tmp_path / "eval", "--eval", "--init", tmp_path / "run" / "checkpoint.safetensors")
    assert events(tmp_path / "eval", "eval")[0]["loss"] == events(tmp_path / "run", "eval")[0]["loss"]


def test_each_run_gets_a_folder_of_its_own(digits, tmp_path):
    for _ in range(2):
        run("mnist_ddp", "--device", "cpu", "--data", digits, "--max-steps", 1, cwd=tmp_path)
    assert len(list(tmp_path.glob("runs/*/model.safetensors"))) == 2


def test_a_terminal_gets_a_bar_and_a_pipe_does_not(digits, tmp_path):
    assert not re.search("[\r\x1b]", train(digits, tmp_path / "pipe").stdout)
    ours, theirs = pty.openpty()
    flags = ["--device", "cpu", "--h", 8, "--epochs", 10**9, "--out", tmp_path / "terminal"]
    job = start("toy_ddp", *flags, stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    seen = b""
    while not re.search(rb"\r\x1b\[KEpoch \d+/\d+ \[=* *\] step \d+, loss", seen):
        seen += os.read(ours, 4096)
    job.terminate()
    finish(job, 143)
    os.close(ours)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--epoch", 1], "--epoch"),
        (["--batch-size", 0], "--batch-size"),
        (["--lr", "nan"], "--lr"),
        (["--lr", -1], "--lr"),
        (["--optimizer", "lion"], "sgd"),
        (["--eval"], "--init"),
        (["--resume"], "--out"),
        (["--optimizer", "adam", "--momentum", 0.9], "--momentum"),
    ],
)
def test_bad_flags(flags, message, tmp_path):
    assert message in run("toy_ddp", *flags, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_loss_that_overflows_on_one_rank_stops_all(device, tmp_path):
    # All images are black but the one that rank 1 gets in step 4, on which the huge weights overflow.
    data = write_digits(tmp_path / "data", train=40, side=10)
    pixels = bytearray(40 * 100)
    pixels[2500:2600] = b"\xff" * 100
    (data / "train-images-idx3-ubyte").write_bytes(idx_bytes([40, 10, 10], pixels))
    header = json.dumps(
        {
            "fc.weight": {"dtype": "F32", "shape": [10, 100], "data_offsets": [0, 4000]},
            "fc.bias": {"dtype": "F32", "shape": [10], "data_offsets": [4000, 4040]},
        }
    ).encode()
    values = struct.pack("<1010f", *[1e37] * 1000, *[0] * 10)
    (tmp_path / "init").write_bytes(struct.pack("<Q", len(header)) + header + values)

    flags = ["--device", device, "--data", data, "--nproc", 2]
    flags += ["--batch-size", 4, "--no-shuffle", "--save-every", 3]
    result = run("mnist_ddp", *flags, "--init", tmp_path / "init", "--out", tmp_path / "run", status=1)
    assert "at step 4; the checkpoint of step 3 stays" in result.stderr
    assert [event["step"] for event in events(tmp_path / "run", "step")] == [1, 2, 3]
    saved = read_floats(tmp_path / "run" / "checkpoint.safetensors")
    assert saved["model.fc.weight"][0] == pytest.approx(1e37)


def test_weights_that_overflow_are_never_saved(tmp_path):
    flags = ["--device", "cpu", "--h", 8, "--layers", 0, "--out", tmp_path, "--resume"]
    run("toy_ddp", *flags, "--max-steps", 2)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    result = run("toy_ddp", *flags, "--max-steps", 3, "--lr", 1e38, "--wd", 1e30, status=1)
    assert "the weights are not finite at step 3" in result.stderr
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before


def test_out_of_memory_names_the_size_and_the_flag(tmp_path):
    result = run("toy_ddp", "--device", "cpu", "--h", 10**6, "--nproc", 1, "--out", tmp_path, status=1)
    assert re.search(r"out of memory: asked for 381469\d.\d MiB.*--h", result.stderr)


def test_toy_gives_the_same_losses_on_any_number_of_ranks(tmp_path):
    for ranks in (1, 3):
        flags = ["--h", 32, "--layers", 2, "--epochs", 20, "--lr", 0.1, "--batch-size", 30 // ranks]
        result = run(
            "toy_ddp", "--device", "cpu", *flags, "--world_size", ranks, "--out", tmp_path / str(ranks)
        )
        assert re.search(r"^run time \d+\.\d+$", result.stdout, re.MULTILINE)
    one, three = ([event["loss"] for event in events(tmp_path / name, "step")] for name in "13")
    assert len(set(one)) == 20
    assert three == pytest.approx(one, rel=1e-5)
    assert sorted(read_floats(tmp_path / "1" / "model.safetensors"))[-1] == "m.3.weight"


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_profile(digits, device, tmp_path):
    if device == "sim":
        require_double("nccl")
    flags = ["--device", device, "--data", digits, "--nproc", 2]
    flags += ["--max-steps", 3, "--profile", "--out", tmp_path]
    table = run("mnist_ddp", *flags, "--backend", "nccl" if device == "sim" else "shm").stdout
    for row in ("data", "compute", "communication", r"linear \(backward\)"):
        assert re.search(rf"^  {row} +\d+\.\d+ +\d+\.\d%", table, re.MULTILINE)
    trace = json.loads((tmp_path / "trace.json").read_text())
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    reductions = [(span["pid"], span["tid"]) for span in spans if span["name"] == "all_reduce"]
    stream = 2 if device == "sim" else 1
    assert reductions == [(1, stream)] * 3 + [(2, stream)] * 3
    assert all(span["dur"] >= 0 for span in spans)
