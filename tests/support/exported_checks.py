"""Exports a PyTorch model, and compares a step and an evaluation of it in Ringlet with PyTorch's."""

import copy
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from closeness import assert_as_close_as_pytorch
from harness import run
from picture_sets import predictions, write_picture
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.export.pt2_archive._package import package_pt2
from torchvision.transforms.functional import normalize, to_tensor

CLASSES, RATE, TRIES = 4, 0.01, 3
ANY_BATCH = ({0: torch.export.Dim.DYNAMIC},)


def export(
    model: nn.Module, path: Path, side: int, modes: tuple[str, ...] = ("train",), channels: int = 3
) -> Path:
    example = (torch.zeros(2, channels, side, side),)
    programs = {
        mode: torch.export.export(
            copy.deepcopy(model).train(mode == "train"), example, dynamic_shapes=ANY_BATCH
        )
        for mode in modes
    }
    if len(modes) == 1:
        torch.export.save(programs[modes[0]], path)
    else:
        package_pt2(str(path), exported_programs=programs)
    return path


def export_once(
    model: nn.Module, name: str, side: int, folder: Path, modes: tuple[str, ...] = ("train",)
) -> Path:
    """Exporting takes most of a test's time, so RINGLET_TEST_EXPORTS may name a folder that keeps them."""
    path = Path(os.environ.get("RINGLET_TEST_EXPORTS", folder)) / f"{name}-{side}.pt2"
    return path if path.exists() else export(model, path, side, modes)


def without_blind_spots(model: nn.Module) -> nn.Module:
    """A scale that starts at 0 would hide its whole branch, and no two frameworks draw the same masks."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.min() == weight.max():
                weight += 0.1 * torch.randn_like(weight) / math.sqrt(weight[0].numel() if weight.dim() else 1)
    for module in model.modules():
        for chance in ("p", "drop_prob", "drop_rate"):
            if isinstance(getattr(module, chance, None), float):
                setattr(module, chance, 0.0)
    return model


class ClearOfKinks(torch.overrides.TorchFunctionMode):
    """Moves the bias before each ReLU so that zero lies in a gap between its inputs.

    At a kink, rounding decides a whole term of the gradient, in PyTorch too.
    """

    def __init__(self) -> None:
        super().__init__()
        self.biased: Tensor | None = None  # the last result that moves with `bias`
        self.bias: Tensor | None = None
        self.slope = 1.0

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__.strip("_"), kwargs or {}
        carries = any(argument is self.biased for argument in args)
        is_kinked = name in ("relu", "relu6", "hardtanh", "leaky_relu")
        if is_kinked and carries and self.bias is not None and args[0].size(1) == len(self.bias):
            self.bias -= (shift := self.widest_gaps(args[0])) / self.slope
            args[0].sub_(shift.view(-1, *[1] * (args[0].dim() - 2)))
        result = function(*args, **kwargs)
        if name in ("batch_norm", "group_norm", "conv2d", "linear"):
            self.biased, self.bias = result, kwargs.get("bias", args[2] if len(args) > 2 else None)
            self.slope = 1.0
        elif name == "mul" and carries and isinstance(args[1], float):
            self.biased, self.slope = result, self.slope * args[1]
        elif is_kinked:
            self.biased = None
        elif name in ("add", "iadd") and carries:
            self.biased = result
        return result

    @staticmethod
    def widest_gaps(x: Tensor) -> Tensor:
        ends = torch.tensor([-0.05, 0.05]).expand(x.size(1), 2)
        values = torch.cat([x.transpose(0, 1).flatten(1).clamp(-0.05, 0.05), ends], 1).sort()[0]
        widest = values.diff().argmax(1, keepdim=True)
        return (values.gather(1, widest) + values.gather(1, widest + 1))[:, 0] / 2


def write_batch(folder: Path, side: int, seed: int = 0) -> Tensor:
    """One picture of each class, and what image_ddp makes of them."""
    paths = [
        write_picture(folder / str(label) / "0.png", label, seed, side, side) for label in range(CLASSES)
    ]
    pixels = torch.stack([to_tensor(Image.open(path)) for path in paths])
    return normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def copy_in(dtype: torch.dtype, model: nn.Module) -> nn.Module:
    """`to` alone would miss the tensors that are plain attributes."""
    twin = copy.deepcopy(model).to(dtype)
    for module in twin.modules():
        for name, value in vars(module).items():
            if isinstance(value, Tensor) and value.is_floating_point():
                vars(module)[name] = value.to(dtype)
    return twin


def stepped(model: nn.Module, images: Tensor) -> dict[str, Tensor]:
    trained = copy_in(images.dtype, model).train()
    F.cross_entropy(trained(images.clone()), torch.arange(CLASSES)).backward()
    torch.optim.SGD(trained.parameters(), RATE).step()
    return comparable(trained.state_dict())


def comparable(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Masks and their infinities as plain numbers. A NaN stays one."""
    return {
        name: value.double().nan_to_num(math.nan, 1, -1) for name, value in state.items() if value.numel()
    }


def assert_evaluates_alike(
    model: nn.Module, weights: Path, folder: Path, images: Tensor, *flags: object
) -> None:
    ours = torch.full((CLASSES, CLASSES), math.nan)
    for row in predictions("image_ddp", weights, folder, "--top", CLASSES, *flags):
        ours[int(Path(row["input"]).parent.name), int(row["class"])] = float(row["logit"])
    with torch.no_grad():
        single, double = (
            {"logits": copy_in(dtype, model).eval()(images.to(dtype, copy=True))}
            for dtype in (torch.float32, torch.float64)
        )
    assert_as_close_as_pytorch({"logits": ours}, single, double)


def compare(
    model: nn.Module, archive: Path, side: int, folder: Path, seed: int, device: str, ranks: int
) -> None:
    images = write_batch(folder / "data", side, seed)
    with torch.no_grad(), ClearOfKinks():
        model.train()(images.clone())
    save_file(
        {name: value.contiguous().clone() for name, value in model.state_dict().items()}, folder / "init"
    )

    flags = [
        "--model",
        archive,
        "--init",
        folder / "init",
        "--device",
        device,
        "--nproc",
        ranks,
        "--threads",
        1,
    ]
    flags += [
        "--data",
        folder / "data",
        "--val-fraction",
        0,
        "--no-augment",
        "--crop-fraction",
        1,
        "--sync-bn",
    ]
    flags += [
        "--batch-size",
        math.ceil(CLASSES / ranks),
        "--optimizer",
        "sgd",
        "--lr",
        RATE,
        "--lr-type",
        "fixed",
    ]
    flags += ["--no-shuffle"] if ranks == 1 else []  # for a model that depends on the order of its batch
    run("image_ddp", *flags, "--epochs", 1, "--out", folder / "run", timeout=900)
    weights = folder / "run" / "model.safetensors"
    ours = load_file(weights)
    assert_as_close_as_pytorch(comparable(ours), stepped(model, images), stepped(model, images.double()))

    trained = copy.deepcopy(model)
    trained.load_state_dict(ours, strict=True)
    assert_evaluates_alike(trained, weights, folder / "data", images, "--device", device)


def assert_trains_alike(
    model: nn.Module, archive: Path, side: int, folder: Path, device: str = "cpu", ranks: int = 2
) -> None:
    """Not every kink can be cleared. Meeting one is chance, whereas a fault shows on any pictures."""
    for seed in range(TRIES):
        try:
            return compare(copy.deepcopy(model), archive, side, folder / str(seed), seed, device, ranks)
        except AssertionError as error:
            print(f"Pictures {seed}: {str(error)[:2000]}")
            if seed == TRIES - 1 or not (folder / str(seed) / "run" / "model.safetensors").exists():
                raise
