"""--predict beside torchvision: the Python in docs/images.md, and bicubic resizing."""

import json
import re
import runpy
import sys

import numpy as np
import pytest
from harness import ROOT
from picture_sets import predictions, trained, write_classes
from PIL import Image
from safetensors.numpy import save_file
from torchvision.transforms import functional


@pytest.mark.parametrize(
    ("name", "channels", "flags"),
    [
        ("image_ddp", 3, ["--image-size", 40, "--interpolation", "bicubic", "--mean", "0.4,0.5,0.6"]),
        ("mnist_ddp", 1, []),
    ],
)
def test_the_example(tmp_path, monkeypatch, capsys, name, channels, flags):
    data = write_classes(tmp_path / "set", count=3, width=20, height=24, channels=channels)
    flags = [*flags, "--model", "resnet18", "--lr", 0.0001]
    trained("--data", data, *flags, program=name, out=tmp_path)
    generator = np.random.default_rng(0)
    (tmp_path / "new").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for file, shape, options in [
        ("large.png", (90, 131, 3), {}),
        ("small.png", (13, 9), {}),
        ("clear.png", (50, 40, 4), {}),
        ("sideways.jpg", (60, 45, 3), {"exif": exif}),
    ]:
        Image.fromarray(generator.integers(256, size=shape, dtype=np.uint8)).save(
            tmp_path / "new" / file, **options
        )
    rows = predictions(name, tmp_path / "model.safetensors", tmp_path / "new")

    (tmp_path / "example.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/images.md").read_text(), re.S)[1]
    )
    monkeypatch.setattr(
        sys, "argv", ["example.py", str(tmp_path / "model.safetensors"), *(row["input"] for row in rows)]
    )
    runpy.run_path(tmp_path / "example.py")
    for row, line in zip(rows, capsys.readouterr().out.splitlines(), strict=True):
        path, label, probability, logit = line.split(",")
        assert (path, label) == (row["input"], row["class"])
        assert [float(probability), float(logit)] == pytest.approx(
            [float(row["probability"]), float(row["logit"])], abs=1e-5
        )


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_bicubic_gives_pillows_bytes(tmp_path, mode):
    """A linear model whose weight is the identity prints its input."""
    count = len(mode) * 12 * 12
    steps = {"channels": len(mode), "height": 12, "width": 12, "shorter_side": 0, "mean": [0], "std": [1]}
    card = {"classes": json.dumps(list(map(str, range(count)))), "preprocessing": json.dumps(steps)}
    tensors = {"fc.weight": 255 * np.eye(count, dtype=np.float32), "fc.bias": np.zeros(count, np.float32)}
    save_file(tensors, tmp_path / "identity", card)
    generator = np.random.default_rng(0)
    (tmp_path / "set").mkdir()
    for width, height in [
        (1, 1),
        (15, 15),
        (15, 40),
        (500, 375),
        *generator.integers(2, 70, (20, 2)).tolist(),
    ]:
        pixels = 255 * generator.integers(
            2, size=len(mode) * width * height, dtype=np.uint8
        )  # they overshoot
        Image.frombytes(mode, (width, height), pixels.tobytes()).save(tmp_path / f"set/{width}x{height}.png")

    flags = ["--interpolation", "bicubic", "--crop-fraction", 0.8, "--top", count]
    ours = {}
    for row in predictions("image_ddp", tmp_path / "identity", tmp_path / "set", *flags):
        ours.setdefault(row["input"], [0] * count)[int(row["class"])] = round(float(row["logit"]))
    assert len(ours) == 24
    for path, pixels in ours.items():
        resized = functional.resize(Image.open(path), 15, functional.InterpolationMode.BICUBIC)
        assert pixels == functional.pil_to_tensor(functional.center_crop(resized, 12)).flatten().tolist(), (
            path
        )
