"""Starting jobs of several ranks in the ways that users do, and watching their processes."""

import json
import os
import socket
from pathlib import Path

import harness

FOREVER = ("--steps", 10**9)
ON_CPU = ("--device", "cpu")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def backend_flags(backend):
    """The flags for one of the three process groups. It skips the test if this build lacks that one."""
    flags = ("--device", "sim" if backend == "nccl" else "cpu", "--backend", backend)
    if backend == "nccl":
        harness.require_double("nccl")
    if backend == "gloo":
        require(*flags)
    return flags


def require(*flags):
    """Skips the test if the flags ask for a part that this build lacks."""
    if "this build has no" in harness.run("job_probe", *flags, "--steps", 0, status=None).stderr:
        harness.absent(f"this build cannot run {flags}")


def start_rank(name, rank, size, port, *flags, env=None, **options):
    """One rank, with its variables set by hand."""
    variables = {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return harness.start(name, *flags, env={**variables, **(env or {})}, **options)


def start_by_hand(name, size, *flags):
    port = free_port()
    return [start_rank(name, rank, size, port, *flags) for rank in range(size)]


def read_line(process):
    """One line of stdout, read past Python's buffer so that `communicate` still gets the rest."""
    line = b""
    while not line.endswith(b"\n"):
        byte = os.read(process.stdout.fileno(), 1)
        assert byte, process.stderr.read()
        line += byte
    return line.decode()


def running_ranks(process, count):
    """Waits until a job_probe's ranks run, and returns what each says of itself, by rank."""
    return sorted((json.loads(read_line(process)) for _ in range(count)), key=lambda rank: rank["rank"])


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def children_of(pid: int) -> list[int]:
    try:
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def assert_same_run(one: Path, other: Path) -> None:
    """The weights, the checkpoint and the logged steps and scores, byte for byte."""
    for name in ("model.safetensors", "checkpoint.safetensors"):
        assert (one / name).read_bytes() == (other / name).read_bytes(), f"{name} of {one} and {other}"
    for kind in ("step", "eval"):
        assert harness.events(one, kind) == harness.events(other, kind)


class Training:
    """A short mnist_ddp run that any launcher of two ranks must bring to the same bytes."""

    def __init__(self, folder):
        self.folder = folder
        self.data = harness.write_digits(folder / "data", train=150, test=20)
        harness.run("mnist_ddp", *self.flags("reference"), "--nproc", 2)

    def flags(self, name):
        return [*ON_CPU, "--threads", "1", "--epochs", "2", "--data", self.data, "--out", self.folder / name]

    def check(self, name):
        weights, reference = (self.folder / run / "model.safetensors" for run in (name, "reference"))
        assert weights.read_bytes() == reference.read_bytes()
