"""Writes sets of pictures, and reads what a run made of its data. Standard library only."""

import csv
import io
import json
import random
import struct
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

from harness import events, run

ONE_RANK = ("--device", "cpu", "--nproc", 1, "--threads", 1)


def png_bytes(width, height, rows, colour_type=2, depth=8):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def write_picture(path, label, seed=0, width=8, height=8, channels=3):
    """Noise, with a bright row that depends on the label."""
    generator = random.Random(f"{label} {seed}")
    rows = [bytes(value // 2 for value in generator.randbytes(width * channels)) for _ in range(height)]
    rows[label * height // 4] = b"\xff" * width * channels
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png_bytes(width, height, rows, 2 if channels == 3 else 0))
    return path


def write_classes(folder, classes=("ant", "bee", "cat"), count=6, **shape):
    for label, name in enumerate(classes):
        for seed in range(count):
            write_picture(folder / name / f"{seed}.png", label, seed, **shape)
    return folder


def saved_card(weights):
    content = Path(weights).read_bytes()
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    return {key: json.loads(metadata[key]) for key in ("classes", "preprocessing", "corrections")}


def trained(*flags, program="mnist_ddp", out=None, **options):
    """Runs one epoch. Two runs have the same `result` only if they saw the same pixels and labels."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(out or scratch)
        length = [] if "--epochs" in flags else ["--epochs", 1]
        stdout = run(program, *ONE_RANK, *length, *flags, "--out", out, **options).stdout
        description = json.loads((out / "run.json").read_text())
        return SimpleNamespace(
            result=events(out, "step") + events(out, "eval"),
            stdout=stdout,
            settings=description["settings"],
            samples=description["data"]["samples"],
            tested=sum(event["total"] for event in events(out, "eval")[-1:]),
            **saved_card(out / "model.safetensors"),
        )


def refusal(*flags, program="mnist_ddp", status=2, **options):
    """The error of a run that must fail."""
    with tempfile.TemporaryDirectory() as out:
        folder = [] if "--predict" in flags else ["--out", out]
        return run(program, *ONE_RANK, *flags, *folder, status=status, **options).stderr


def predictions(program, weights, inputs, *flags):
    stdout = run(program, "--device", "cpu", "--init", weights, "--predict", inputs, *flags).stdout
    return list(csv.DictReader(io.StringIO(stdout)))
