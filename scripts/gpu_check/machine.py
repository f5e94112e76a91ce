"""Runs the bundle's programs within the time that is left."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import Inputs

BUNDLE = Path(__file__).resolve().parents[1]
PROGRAMS = BUNDLE / "bin"
GRACE_SECONDS = 5  # between SIGTERM and SIGKILL


class Failed(Exception):
    """Its first line says what went wrong, and the rest is the evidence."""


@dataclass(frozen=True)
class Training:
    output: str
    events: list[dict[str, Any]]
    folder: Path

    def all(self, kind: str, field: str) -> list[float]:
        return [event[field] for event in self.events if event["event"] == kind]


class Machine:
    def __init__(self, device: str, scratch: Path) -> None:
        self.device = device
        self.simulated = device == "sim"
        self.scratch = scratch
        self.inputs = Inputs(scratch, BUNDLE / "mnist")
        self.deadline = time.monotonic() + 20
        self.library_path = ":".join(filter(None, [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")]))

    def run(self, *command: object, seconds: float = 60) -> str:
        """The command's output. It is stopped after `seconds`, or at the deadline."""
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds < 1:
            raise Failed("not run: no time was left")
        words = [str(word) for word in command]
        # Ringlet looks for NVIDIA's libraries in the wheels of this Python, so it finds PyTorch's.
        ours = {"LD_LIBRARY_PATH": self.library_path, "VIRTUAL_ENV": sys.prefix, "NCCL_DEBUG": "WARN"}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            status = subprocess.call(
                ["timeout", f"--kill-after={GRACE_SECONDS}", f"{seconds:.0f}", *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | ({} if words[0] == sys.executable else ours),
            )
            log.seek(0)
            output = log.read()
        if status != 0:
            cause = f"stopped after {seconds:.0f} s" if status == 124 else f"exit status {status}"
            shown = output if len(output) < 8000 else f"{output[:5000]}\n[...]\n{output[-3000:]}"
            raise Failed(f"{cause}\n$ {shlex.join(words)}\n{shown}")
        return output

    def train(self, command: Sequence[object], *flags: object, ranks: int = 1) -> Training:
        """Trains on the device. The flags override the command's own."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        place: list[object] = ["--device", self.device, "--nproc", ranks, "--out", folder]
        if ranks > 1:
            place += ["--backend", "nccl", *(["--share-gpu"] if self.gpus() < ranks else [])]
        output = self.run(*command, *place, *flags, seconds=600)
        for large in ("checkpoint", "best"):
            (folder / f"{large}.safetensors").unlink(missing_ok=True)
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        return Training(output, [json.loads(line) for line in lines], folder)

    def gpus(self) -> int:
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            return len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
        return 1 if self.simulated else self.run("nvidia-smi", "--list-gpus").count("UUID: GPU-")
