"""What the tests that run Ringlet's programs share. Standard library only."""

import json
import os
import random
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RINGLET_BUILD", ROOT / "build"))

# Jobs that meet over TCP make a key, and those of the tests must not touch the user's.
CONFIGURATION = tempfile.TemporaryDirectory(prefix="ringlet-tests-")
os.environ["XDG_CONFIG_HOME"] = CONFIGURATION.name
os.environ.pop("RINGLET_KEY", None)
os.environ["RINGLET_TOKEN_CACHE"] = os.path.join(CONFIGURATION.name, "tokens")


def absent(reason):
    """A user's build may leave parts out, but CI's does not, so there the test fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = BUILD / "bin" / name
    if not path.exists():
        absent(f"{name} is not part of this build")
    return str(path)


def require_double(library):
    """A double of an NVIDIA library is built only where that library's header is."""
    if not list(BUILD.glob(f"doubles/lib{library}.so*")):
        pytest.skip(f"this build has no double of lib{library}")


def environment(**extra):
    """The caller's environment, with `extra` added."""
    return {**os.environ, **{name: str(value) for name, value in extra.items()}}


def command(name, *flags):
    """The command line, and on the simulator the setting that puts doubles in place of NVIDIA's libraries."""
    words = [program(name), *map(str, flags)]
    doubles = {"LD_LIBRARY_PATH": BUILD / "doubles"} if "sim" in words else {}
    return words, doubles


def start(name, *flags, env=None, **options):
    words, doubles = command(name, *flags)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen(words, env=environment(**{**doubles, **(env or {})}), **options)


def finish(process, status=0, timeout=300):
    """Waits for a started program and checks its exit status, unless that is None."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    assert status is None or process.returncode == status, f"{process.args}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(name, *flags, status=0, timeout=300, **options):
    return finish(start(name, *flags, **options), status, timeout)


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.005)


def events(folder, kind):
    """The lines of one kind in a run's metrics.jsonl."""
    lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def read_floats(path):
    """The float32 tensors of a safetensors file, each as a flat tuple."""
    content = Path(path).read_bytes()
    data_start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:data_start])
    spans = {name: entry["data_offsets"] for name, entry in header.items() if entry.get("dtype") == "F32"}
    return {
        name: struct.unpack_from(f"<{(end - begin) // 4}f", content, data_start + begin)
        for name, (begin, end) in spans.items()
    }


def shared_data(name):
    """Real data that is not part of the project, from the folder that RINGLET_TEST_DATA names."""
    folder = os.environ.get("RINGLET_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"RINGLET_TEST_DATA has no {name}")
    return Path(folder) / name


def idx_bytes(sizes, elements, type_code=8):
    return bytes([0, 0, type_code, len(sizes)]) + struct.pack(f">{len(sizes)}I", *sizes) + elements


def write_digits(folder, train=200, test=50, side=28, seed=0):
    """Writes a learnable IDX set: noise, with a bright row that depends on the label."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    generator = random.Random(seed)
    for prefix, count in (("train", train), ("t10k", test)):
        labels = bytes(index % 10 if index < 10 else generator.randrange(10) for index in range(count))
        pixels = bytearray(value // 2 for value in generator.randbytes(count * side * side))
        for index, label in enumerate(labels):
            row = (index * side + label * side // 10) * side
            pixels[row : row + side] = b"\xff" * side
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(idx_bytes([count, side, side], pixels))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(idx_bytes([count], labels))
    return folder
