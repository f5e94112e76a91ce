"""The recipes as benchmarks, and how to run one with Ringlet. Standard library only."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inputs import FRESH_MODELS, PICTURE_CLASSES, PICTURE_SIDE, Inputs

GPT2_TRAINED_BLOCKS = 3
# The stem's width, then each block's.
MOBILENET_WIDTHS = {
    "mobilenet": (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024),
    "mobilenet_0.5flops": (24, 48, 96, 80, 192, 200, 328, 352, 368, 360, 328, 400, 736, 752),
}
MOBILENET_STRIDES = (1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1)
# Models of torchvision's that Ringlet trains from their exported files.
ZOO = ("zoo-resnet50", "zoo-mobilenet_v3_small", "zoo-convnext_tiny", "zoo-vit")


@dataclass(frozen=True)
class Workload:
    model: str
    batch: int  # of one rank
    optimizer: str  # sgd, momentum, adam or adamw
    steps: int  # enough for a steady median on two cores
    images: tuple[int, int, int] = (1, 28, 10)  # channels, side and classes
    toy_size: tuple[int, int] = (1024, 10)  # width and layers


WORKLOADS = {
    "linear": Workload("linear", 32, "sgd", 4000),
    "mlp": Workload("mlp", 128, "adam", 400),
    "toy": Workload("toy", 20, "sgd", 40),
    "cnn": Workload("cnn", 128, "adam", 30),
    "resnet18": Workload("resnet18", 128, "adam", 11),
    "mobilenet": Workload("mobilenet", 128, "momentum", 11, images=(3, PICTURE_SIDE, PICTURE_CLASSES)),
    "gpt2": Workload("gpt2", 8, "adamw", 7),
    "small_gpt": Workload("small_gpt", 12, "adamw", 100),
    "llama": Workload("llama", 2, "adamw", 5),
    "vit": Workload("vit", 32, "adamw", 12, images=(3, 64, 4)),
    "unet": Workload("unet", 16, "adamw", 12, images=(3, 64, 1)),
    "toy-4096": Workload("toy", 20, "sgd", 3, toy_size=(4096, 5)),
    "gpt2-96": Workload("gpt2", 96, "adamw", 1),
    **{name: Workload(name, 32, "adamw", 12, images=(3, PICTURE_SIDE, 10)) for name in ZOO},
}


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mib: float  # of the largest process among it and its children


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    words = [str(word) for word in command]
    # With files in place of pipes, this process sleeps until the end and takes no core from the run.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                words, stdout=output, stderr=errors, env={**os.environ, **(environment or {})}
            )
        except OSError as error:
            raise RunFailed(f"cannot run {words[0]}: {error.strerror}") from error
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except BaseException:
            process.terminate()
            process.wait()
            raise
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise RunFailed(
                f"{shlex.join(words)} ended with status {process.returncode}\n{errors.read()[-2000:]}"
            )
        return Finished(output.read(), seconds, usage.ru_maxrss / 1024)


def train(command: Sequence[object]) -> dict[str, float]:
    """Runs a training program. Returns its last eval and done events, `process_seconds` and `peak_mib`."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run([*command, "--out", Path(folder) / "run"], {"RINGLET_TOKEN_CACHE": folder})
        figures = {"process_seconds": finished.seconds, "peak_mib": finished.peak_mib}
        with open(Path(folder) / "run" / "metrics.jsonl") as lines:
            for event in map(json.loads, lines):
                if event.pop("event") != "step":
                    figures |= event
    return figures


def ringlet_command(name: str, programs: Path, inputs: Inputs, steps: int | None = None) -> list[object]:
    """The command for `train`, but for the device and the ranks. `programs` is the build's bin folder."""
    workload = WORKLOADS[name]
    command: list[object]
    if workload.model == "gpt2":
        data = ["--data", inputs.gpt2() / "rows.txt", "--val-fraction", 0, "--truncate"]
        command = [programs / "gpt2_ddp", "--init", inputs.gpt2(), *data]
    elif workload.model in FRESH_MODELS:
        folder, length = inputs.fresh_model(workload.model), FRESH_MODELS[workload.model][1]
        data = ["--pack", "--data", folder / "text.txt", "--max-length", length]
        command = [programs / "gpt2_ddp", "--from-scratch", "--init", folder, *data]
    elif workload.model == "toy":
        command = [programs / "toy_ddp", "--h", workload.toy_size[0], "--layers", workload.toy_size[1]]
    elif workload.model in ("vit", "unet"):
        command = [programs / workload.model]
    elif name in ZOO:
        model, pictures = inputs.folder / f"{name}.pt2", inputs.pictures(64, workload.images[2])
        if not model.exists():
            run([sys.executable, "-B", Path(__file__).with_name("export.py"), name, model])
        command = [programs / "image_ddp", "--model", model, "--data", pictures]
    elif workload.model == "mobilenet":
        command = [programs / "image_ddp", "--model", "mobilenet", "--data", inputs.pictures()]
    else:
        flags = ["--model", workload.model, "--data", inputs.digits(), "--no-sync-bn"]
        command = [programs / "mnist_ddp", *flags]
    return [*command, "--batch-size", workload.batch, "--max-steps", steps or workload.steps, "--no-eval"]
