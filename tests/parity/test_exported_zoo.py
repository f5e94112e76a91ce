"""torchvision's classifiers, exported, against PyTorch."""

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from exported_checks import CLASSES, assert_trains_alike, export_once, without_blind_spots
from harness import events, run, shared_data
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torchvision import models, transforms
from torchvision.datasets import ImageFolder
from torchvision.models import convnext, efficientnet, mobilenetv3, resnet

pytestmark = pytest.mark.slow
Make = Callable[..., nn.Module]

WHOLE: dict[str, Make] = {
    "resnet50": models.resnet50,
    "mobilenet_v3_small": models.mobilenet_v3_small,
    "efficientnet_b0": models.efficientnet_b0,
    "shufflenet_v2_x1_0": models.shufflenet_v2_x1_0,
    "convnext_tiny": models.convnext_tiny,
    "vit_b_16": partial(models.vit_b_16, image_size=64),
    "swin_t": models.swin_t,
}


def small_resnet(num_classes: int) -> nn.Module:
    shortcut = nn.Sequential(nn.Conv2d(8, 16, 1, 2, bias=False), nn.BatchNorm2d(16))
    stem = [nn.Conv2d(3, 8, 7, 2, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    blocks = [resnet.Bottleneck(8, 4, 2, shortcut), resnet.Bottleneck(16, 4)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, num_classes))


MOBILE_BLOCKS = [(8, 3, 16, 8, True, "RE", 2, 1, 1), (8, 5, 16, 8, True, "HS", 1, 1, 1)]
EFFICIENT_BLOCKS = [(1, 3, 2, 8, 8, 1), (2, 5, 1, 8, 8, 1)]
SMALL: dict[str, Make] = {
    "resnet": small_resnet,
    "mobilenet_v3": partial(
        models.MobileNetV3, [mobilenetv3.InvertedResidualConfig(*row) for row in MOBILE_BLOCKS], 16
    ),
    "efficientnet": partial(
        models.EfficientNet, [efficientnet.MBConvConfig(*row) for row in EFFICIENT_BLOCKS], 0
    ),
    "shufflenet_v2": partial(models.ShuffleNetV2, [2, 1, 1], [8, 8, 16, 16, 16]),
    "convnext": partial(
        models.ConvNeXt, [convnext.CNBlockConfig(8, 16, 1), convnext.CNBlockConfig(16, None, 1)]
    ),
    "vit": partial(models.VisionTransformer, 32, 8, 1, 2, 16, 32),
    "swin": partial(models.SwinTransformer, [4, 4], 8, [2, 1], [2, 2], [4, 4]),
}


def check(make: Make, name: str, side: int, device: str, folder: Path) -> None:
    torch.manual_seed(0)
    model = without_blind_spots(make(num_classes=CLASSES))
    assert_trains_alike(model, export_once(model, name, side, folder), side, folder, device)


@pytest.mark.parametrize("name", WHOLE)
def test_whole_models_match_on_two_ranks(name: str, tmp_path: Path) -> None:
    check(WHOLE[name], name, 64, "cpu", tmp_path)


@pytest.mark.parametrize("name", SMALL)
def test_small_forms_match_on_the_simulator(name: str, tmp_path: Path) -> None:
    check(SMALL[name], f"small_{name}", 32, "sim", tmp_path)


EPOCHS, BATCH, RATE = 1, 64, 1e-3
NORMALIZED = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)


def count_correct(model: nn.Module, root: Path) -> int:
    classes = sorted(path.name for path in (root / "train").iterdir())
    lines = [line.split() for line in (root / "val/val_annotations.txt").read_text().splitlines()]
    images = torch.stack([NORMALIZED(Image.open(root / "val/images" / n).convert("RGB")) for n, *_ in lines])
    with torch.no_grad():
        answers = torch.cat([model.eval()(batch).argmax(1) for batch in images.split(100)])
    return sum(classes[answer] == line[1] for answer, line in zip(answers, lines, strict=True))


def fine_tune_in_pytorch(model: nn.Module, root: Path) -> None:
    """image_ddp's recipe for an exported model."""
    from transformers import get_cosine_schedule_with_warmup

    augment = transforms.Compose(
        [transforms.RandomCrop(64, 4), transforms.RandomHorizontalFlip(), NORMALIZED]
    )
    loader = torch.utils.data.DataLoader(ImageFolder(root / "train", augment), BATCH, shuffle=True)
    optimizer = torch.optim.AdamW(
        model.to(memory_format=torch.channels_last).train().parameters(), RATE, fused=True
    )
    steps = EPOCHS * len(loader)
    schedule = get_cosine_schedule_with_warmup(optimizer, round(0.1 * steps), steps)
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()


def test_pretrained_resnet50_fine_tunes_as_well_as_in_pytorch(tmp_path: Path) -> None:
    import timm

    with tarfile.open(shared_data("tiny-imagenet-10.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    root = tmp_path / "tiny-imagenet-10"
    torch.manual_seed(0)
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=10)
    flags = [
        "--model",
        export_once(model, "resnet50.a1_in1k", 64, tmp_path),
        "--data",
        root,
        "--epochs",
        EPOCHS,
    ]
    run("image_ddp", *flags, "--device", "cpu", "--nproc", 1, "--out", tmp_path / "run", timeout=3600)
    ours = events(tmp_path / "run", "eval")[-1]["correct"]

    fine_tune_in_pytorch(model, root)
    theirs = count_correct(model, root)
    print(f"Correct of 500: Ringlet {ours}, PyTorch {theirs}")
    model.load_state_dict(load_file(tmp_path / "run" / "model.safetensors"), strict=True)
    assert count_correct(model, root) == ours
    assert ours >= theirs - 10  # two points
