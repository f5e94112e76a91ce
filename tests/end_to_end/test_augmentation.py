"""Flips, mixup, cutmix, label smoothing, and the last batch under BatchNorm."""

import math

import pytest
from harness import events, idx_bytes, program, read_floats, write_digits
from picture_sets import trained, write_classes

MIXED = ["--mixup", 0.8, "--cutmix", 1, "--label-smoothing", 0.1]


def losses(run):
    return [event["loss"] for event in run.result]


def test_only_known_sets_are_flipped(tmp_path):
    program("image_ddp")
    flags = ["--data", write_classes(tmp_path), "--model", "mobilenet_0.5flops"]
    plain, flipped, known, unflipped = (
        trained(*flags, *more, program="image_ddp")
        for more in (
            [],
            ["--flip"],
            ["--dataset", "tiny-imagenet"],
            ["--dataset", "tiny-imagenet", "--no-flip"],
        )
    )
    assert plain.result == unflipped.result != flipped.result == known.result
    assert "flip" not in plain.stdout.replace(str(tmp_path), "") and "random crop, flip" in known.stdout


@pytest.mark.parametrize(("model", "ranks"), [("fast", 1), ("fast", 2), ("linear", 1)])
def test_batch_norm_gets_no_tiny_last_batch(tmp_path, model, ranks):
    """At a rate of 0 the epoch's mean loss tells how many samples each step had."""
    flags = ["--data", write_digits(tmp_path / "set", train=34, side=8), "--model", model, "--nproc", ranks]
    run = trained(*flags, "--batch-size", 16 // ranks, "--no-shuffle", "--lr", 0, out=tmp_path)
    sizes = (16, 9, 9) if model == "fast" else (16, 16, 2)
    mean = sum(size * event["loss"] for size, event in zip(sizes, events(tmp_path, "step"), strict=True)) / 34
    assert f"mean loss {mean:.4f}" in run.stdout


def test_mixup_and_smoothing_give_torchvisions_gradient(tmp_path):
    """Image i is of class i and has only pixel i lit, so a step shows what was mixed, and how much."""
    count, smoothing = 4, 0.2
    pixels = bytes(255 * (pixel == image) for image in range(count) for pixel in range(count))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx_bytes([count, 2, 2], pixels))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes([count], bytes(range(count))))
    flags = [
        "--data",
        tmp_path,
        "--val-fraction",
        0,
        "--no-shuffle",
        "--mixup",
        4,
        "--label-smoothing",
        smoothing,
    ]
    trained(*flags, "--lr", 0, out=tmp_path / "before")
    trained(*flags, "--lr", 1, "--nproc", 3, out=tmp_path / "after")
    before, after = (read_floats(tmp_path / name / "model.safetensors") for name in ("before", "after"))

    def error(share):
        weight = list(before["fc.weight"])
        for image in range(count):
            x = [0.0] * count
            x[image], x[image - 1] = 1 - share, share
            rows = [before["fc.weight"][count * c :][:count] for c in range(count)]
            odds = [
                math.exp(sum(map(float.__mul__, row, x)) + b)
                for row, b in zip(rows, before["fc.bias"], strict=True)
            ]
            for c in range(count):
                slope = odds[c] / sum(odds) - (1 - smoothing) * x[c] - smoothing / count
                for pixel in range(count):
                    weight[count * c + pixel] -= slope * x[pixel] / count
        return math.dist(weight, after["fc.weight"])

    share = 0.5
    for spacing in (1e-2, 1e-4, 1e-6):
        share = min(
            (share + spacing * step for step in range(-50, 51) if share + spacing * step < 1), key=error
        )
    assert 0.02 < share < 0.98 and error(share) < 1e-5


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_mixing_does_not_depend_on_the_ranks(tmp_path, device):
    """On the simulator a graph replays the steps."""
    flags = ["--data", write_digits(tmp_path, train=61, side=8), *MIXED, "--lr", 0.1]
    one = trained(*flags, "--batch-size", 6, "--device", device)
    several = trained(*flags, "--batch-size", 1, "--nproc", 3, "--grad-accum", 2)
    assert losses(several) == pytest.approx(losses(one), rel=1e-5)
    assert losses(one) != pytest.approx(losses(trained(*flags[:2], "--lr", 0.1, "--batch-size", 6)), rel=1e-2)


def test_a_mixed_run_resumes_exactly(tmp_path):
    flags = ["--data", write_digits(tmp_path / "set", train=40, side=8), "--epochs", 2, "--batch-size", 6]
    trained(*flags, *MIXED, "--flip", out=tmp_path / "whole")
    trained(*flags, *MIXED, "--flip", "--max-steps", 3, out=tmp_path / "broken")
    trained(*flags, "--resume", out=tmp_path / "broken")
    whole, broken = (read_floats(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    assert broken == whole
