"""--model FILE.pt2: operators, modes, and the programs' other flags."""

import shutil
from pathlib import Path

import pytest
import torch
from exported_checks import (
    CLASSES,
    assert_evaluates_alike,
    assert_trains_alike,
    export,
    without_blind_spots,
    write_batch,
)
from handwritten_models import SIDE, Arithmetic, Arranging, Layers, Plain, Probe, Writes
from harness import events, run, write_digits
from picture_sets import ONE_RANK, refusal, write_classes
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torchvision.ops import StochasticDepth

BOTH = ("train", "eval")


@pytest.mark.parametrize("kind", [Arithmetic, Arranging, Layers, Writes])
def test_operators_match_with_one_row_and_with_none(kind: type[Probe], tmp_path: Path) -> None:
    torch.manual_seed(0)
    model = without_blind_spots(kind().built())
    archive = export(model, tmp_path / "net.pt2", SIDE, BOTH if kind is Writes else ("train",))
    assert_trains_alike(model, archive, SIDE, tmp_path, ranks=CLASSES + 1)
    if kind is Writes:  # its mask of infinities must come through an average and a resume
        flags = ["--model", archive, "--data", tmp_path / "0" / "data", "--val-fraction", 0, "--ema", 0.5]
        for steps in (2, 3):
            run("image_ddp", *ONE_RANK, *flags, "--max-steps", steps, "--out", tmp_path / "run", "--resume")
        assert torch.equal(load_file(tmp_path / "run" / "model.safetensors")["future"], model.future)


@pytest.fixture(scope="module")
def plain(tmp_path_factory: pytest.TempPathFactory) -> tuple[nn.Module, Path]:
    torch.manual_seed(0)
    model = Plain()
    model(torch.randn(8, 3, SIDE, SIDE) + 1)  # moves the running statistics
    return model, export(model, tmp_path_factory.mktemp("plain") / "net.pt2", SIDE)


@pytest.fixture(scope="module")
def data(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_classes(tmp_path_factory.mktemp("data"), "abcd", count=10)


def test_flags_turn_a_training_graph_to_evaluation(plain: tuple[nn.Module, Path], tmp_path: Path) -> None:
    model, archive = plain
    assert_evaluates_alike(model, archive, tmp_path, write_batch(tmp_path, SIDE), "--model", archive)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_resumed_run_finds_its_model_and_ends_with_the_same_bytes(
    plain: tuple[nn.Module, Path], data: Path, tmp_path: Path, device: str
) -> None:
    flags = ["--data", data, "--device", device, "--nproc", 2, "--batch-size", 2, "--steps", 6, "--sync-bn"]
    flags += ["--precision", "bf16"] if device == "sim" else []
    whole = run("image_ddp", *flags, "--model", plain[1], "--out", tmp_path / "whole", "--explain")
    assert "body.0.weight" in whole.stdout
    stop = ["--max-steps", 3, "--no-graph"] if device == "sim" else ["--max-steps", 3]
    run("image_ddp", *flags, "--model", "net.pt2", "--out", tmp_path / "cut", *stop, cwd=plain[1].parent)
    run("image_ddp", *flags, "--out", tmp_path / "cut", "--resume")
    ends = [load_file(tmp_path / name / "model.safetensors") for name in ("whole", "cut")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)
    assert ends[0]["body.1.num_batches_tracked"] == plain[0].body[1].num_batches_tracked + 6

    weights = tmp_path / "whole" / "model.safetensors"
    again = ["--data", data, "--init", weights, "--eval", "--out", tmp_path / "again"]
    run("image_ddp", *again, "--device", "cpu")
    assert (
        events(tmp_path / "again", "eval")[0]["correct"] == events(tmp_path / "whole", "eval")[-1]["correct"]
    )


def test_mnist_ddp_learns_and_replaces_the_head_of_other_weights(tmp_path: Path) -> None:
    torch.manual_seed(0)
    archive = export(Plain(1, 10), tmp_path / "net.pt2", SIDE, channels=1)
    save_file(Plain(1, 7).state_dict(), tmp_path / "other.safetensors")
    flags = [
        "--model",
        archive,
        "--data",
        write_digits(tmp_path / "data", 400, side=SIDE),
        "--batch-size",
        16,
    ]
    flags += ["--init", tmp_path / "other.safetensors", "--lr", 0.01, "--out", tmp_path / "run"]
    assert "replaced by a fresh one" in run("mnist_ddp", *ONE_RANK, *flags).stdout
    assert events(tmp_path / "run", "eval")[-1]["correct"] > 30  # of 50, and two pairs of classes look alike


def test_stochastic_depth_needs_both_graphs_and_drops_whole_samples(data: Path, tmp_path: Path) -> None:
    torch.manual_seed(0)
    model = Plain(middle=StochasticDepth(0.5, "row"))
    error = refusal("--model", export(model, tmp_path / "one.pt2", SIDE), "--data", data, program="image_ddp")
    assert "bernoulli_" in error and "'middle' (StochasticDepth)" in error

    # The advice is run as it is printed.
    advice = "\n".join(line.strip() for line in error.splitlines() if line.startswith("  "))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec(advice, {"torch": torch, "model": model, "x": torch.zeros(2, 3, SIDE, SIDE)})
    archive = tmp_path / "net.pt2"
    assert_evaluates_alike(
        model, archive, tmp_path / "few", write_batch(tmp_path / "few", SIDE), "--model", archive
    )

    # A dropped sample's logits are the head's bias, so its loss is known.
    flags = [
        "--model",
        archive,
        "--data",
        data,
        "--batch-size",
        1,
        "--epochs",
        4,
        "--lr",
        0,
        "--log-every",
        1,
    ]
    run("image_ddp", *ONE_RANK, *flags, "--out", tmp_path / "run")
    of_dropped = -model.head.bias.log_softmax(0)
    losses = [step["loss"] for step in events(tmp_path / "run", "step")]
    assert 0.35 < sum((of_dropped - loss).abs().min() < 1e-6 for loss in losses) / len(losses) < 0.65


def test_an_evaluation_graph_evaluates_but_does_not_train(
    plain: tuple[nn.Module, Path], data: Path, tmp_path: Path
) -> None:
    archive = export(plain[0], tmp_path / "net.pt2", SIDE, ("eval",))
    error = refusal("--model", archive, "--data", data, program="image_ddp")
    assert "exported in evaluation mode" in error and "package_pt2" in error
    assert "Accuracy" in run("image_ddp", *ONE_RANK, "--model", archive, "--data", data, "--eval").stdout


def test_a_fixed_batch_is_refused_with_the_call_to_use(data: Path, tmp_path: Path) -> None:
    torch.export.save(torch.export.export(Plain(), (torch.zeros(5, 3, SIDE, SIDE),)), tmp_path / "net.pt2")
    error = refusal("--model", tmp_path / "net.pt2", "--data", data, program="image_ddp")
    assert "fixed batch of 5" in error and "Dim.DYNAMIC" in error


class Sorting(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sort()[0]


class Averaging(nn.Module):
    def __init__(self, persistent: bool) -> None:
        super().__init__()
        self.register_buffer("level", torch.zeros(()), persistent)

    def forward(self, x: Tensor) -> Tensor:
        return x - self.level.lerp_(x.detach().mean(), 0.1)


@pytest.mark.parametrize(
    ("middle", "causes"),
    [
        (
            nn.Sequential(Sorting(), nn.Hardshrink(), Sorting()),
            [
                "aten.sort.default in 'middle.0' (Sorting), 'middle.2' (Sorting)",
                "hardshrink.default in 'middle.1'",
            ],
        ),
        (nn.MaxPool2d(2, 1, 1, 2), ["max_pool2d.default in 'middle' (MaxPool2d): dilation is not supported"]),
        (Averaging(True), ["lerp_", "changes a buffer", "package_pt2"]),
        (Averaging(False), ["overwrites 'middle.level'"]),
    ],
)
def test_what_is_not_supported_is_named(
    middle: nn.Module, causes: list[str], data: Path, tmp_path: Path
) -> None:
    archive = export(Plain(middle=middle), tmp_path / "net.pt2", SIDE)
    error = refusal("--model", archive, "--data", data, program="image_ddp")
    assert all(cause in error for cause in causes), error


def test_data_that_does_not_fit_is_named(plain: tuple[nn.Module, Path], tmp_path: Path) -> None:
    flags = ["--model", shutil.copy(plain[1], tmp_path), "--val-fraction", 0, "--data"]
    error = refusal(*flags, write_classes(tmp_path / "three"), program="image_ddp")
    assert "has 4 outputs, but there are 3 classes" in error
    larger = write_classes(tmp_path / "larger", "abcd", width=12, height=12)
    error = refusal(*flags, larger, program="image_ddp")
    assert "8×8" in error and "12×12" in error and "--image-size 8" in error

    run(
        "image_ddp", *ONE_RANK, *flags, larger, "--image-size", 8, "--max-steps", 1, "--out", tmp_path / "run"
    )
    (tmp_path / "net.pt2").unlink()
    error = refusal(
        "--init", tmp_path / "run" / "model.safetensors", "--predict", larger, program="image_ddp"
    )
    assert "net.pt2, which is not there; give --model" in error
