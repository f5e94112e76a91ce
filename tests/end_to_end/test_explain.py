"""--explain, --no-overlap and the trace show what a step really did."""

import json
import re
from xml.etree import ElementTree

import pytest
from harness import require_double, run, write_digits

DEEP = ("--h", 16, "--layers", 6, "--epochs", 1, "--bucket-mb", 0.001)


def number(text):
    return int(text.replace(",", ""))


@pytest.mark.parametrize("model", ["mlp", "fast"])
def test_every_byte_of_the_ring_is_accounted_for(tmp_path, model):
    flags = ("--data", write_digits(tmp_path), "--model", model, "--batch-size", 2, "--bucket-mb", 0.01)
    flags += ("--max-steps", 2, "--no-eval", "--out", tmp_path / "run", "--explain")
    text = run("mnist_ddp", "--device", "cpu", "--nproc", 3, *flags).stdout
    assert text.count("The first step") == 1

    samples = re.findall(r"rank \d: 2 in all: (\d+) (\d+)", text)
    assert len({sample for pair in samples for sample in pair}) == 6
    for rank in range(3):
        listed = sum(map(number, re.findall(rf"rank {rank} → \d +([\d,]+) bytes", text)))
        assert listed == number(re.search(rf"rank {rank} sent .* counted ([\d,]+)", text)[1]) > 0
    # Each half of the ring moves every bucket twice.
    buckets = sum(map(number, re.findall(r"bucket \d+: ([\d,]+) bytes", text)))
    for half in ("reduce-scatter", "all-gather"):
        assert sum(map(number, re.findall(rf"{half} \d, .* ([\d,]+) bytes", text))) == 2 * buckets

    drawn = "\n".join(ElementTree.parse(tmp_path / "run" / "explain.svg").getroot().itertext())
    assert all(words in drawn for words in ("cross_entropy []", ".weight [10, ", "reduce-scatter 2"))


def test_a_program_with_a_loop_of_its_own_is_explained(tmp_path):
    write_digits(tmp_path / "datasets")
    text = run("own_model", "--device", "cpu", "--nproc", 2, "--explain", cwd=tmp_path).stdout
    assert re.search(r"%1 +\[32, 128\] += swish\(%0\)", text)
    assert "linear(%1, output.weight [10, 128], output.bias [10])" in text
    assert (tmp_path / "explain.svg").exists()


def test_the_ring_of_nccl_is_not_made_up(tmp_path):
    require_double("nccl")
    flags = ("--device", "sim", "--backend", "nccl", "--nproc", 2, "--out", tmp_path, "--explain")
    text = run("toy_ddp", *DEEP, *flags).stdout
    assert "The ring is NCCL's" in text
    assert "reduce-scatter" not in text


@pytest.mark.parametrize("overlaps", [True, False])
@pytest.mark.parametrize(("device", "backend", "track"), [("cpu", "shm", 1), ("sim", "nccl", 2)])
def test_the_trace_shows_when_buckets_leave(tmp_path, device, backend, track, overlaps):
    if backend == "nccl":
        require_double("nccl")
    flags = ("--device", device, "--backend", backend, "--nproc", 2, "--profile", "--out", tmp_path)
    run("toy_ddp", *DEEP, *flags, *([] if overlaps else ["--no-overlap"]))
    spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [span for span in spans if span["ph"] == "X" and span["pid"] == 1]

    backward = [span for span in spans if span["cat"] == "backward" and span["name"] == "linear"]
    assert [span["args"]["layer"] for span in backward] == [f"m.{layer}" for layer in reversed(range(8))]
    ready, queued, sums = (
        [span for span in spans if span["name"] == name]
        for name in ("bucket ready", "bucket queued", "all_reduce")
    )
    assert (
        [span["args"] for span in ready]
        == [span["args"] for span in queued]
        == [span["args"] for span in sums]
    )
    assert [span["args"]["bucket"] for span in sums] == list(range(7))
    assert all(span["args"]["bytes"] > 0 and span["tid"] == track for span in sums)

    last_op = backward[-1]["ts"]
    assert all(span["ts"] < last_op for span in ready[:-1])
    assert all((span["ts"] < last_op) == overlaps for span in queued[:-1])
    assert all(total["ts"] >= moment["ts"] for total, moment in zip(sums, queued, strict=True))
