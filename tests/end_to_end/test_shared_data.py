"""The ranks of a host share one copy of the data."""

import re
from pathlib import Path

import harness
import jobs
import pytest
from picture_sets import write_classes, write_picture


def kibibytes_of(pid: int) -> int:
    """With shared pages divided among those that map them."""
    return int(re.findall(r"^Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[0])


def test_more_ranks_take_no_second_copy(tmp_path: Path) -> None:
    count, side = 20000, 64
    for prefix, rows in (("train", count), ("t10k", 10)):
        images = harness.idx_bytes([rows, side, side], b"".join(b"%4096d" % row for row in range(rows)))
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(images)
        labels = harness.idx_bytes([rows], bytes(row % 2 for row in range(rows)))
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(labels)

    def memory(ranks: int) -> int:
        flags = (*jobs.ON_CPU, "--threads", 1, "--data", tmp_path, "--lr", 0.001, "--epochs", 10**6)
        out = tmp_path / str(ranks)
        job = harness.start("mnist_ddp", *flags, "--nproc", ranks, "--out", out)
        harness.wait_until((out / "checkpoint.safetensors").exists)
        total = 1024 * sum(map(kibibytes_of, jobs.children_of(job.pid)))
        job.terminate()
        harness.finish(job, status=143)
        return total

    assert memory(4) - memory(2) < count * side * side


@pytest.mark.parametrize("cache", [0, 100])
@pytest.mark.parametrize("mixed", [False, True])
def test_shared_pictures_are_those_that_one_rank_reads(tmp_path: Path, mixed: bool, cache: int) -> None:
    write_classes(tmp_path / "data", count=12)
    if mixed:
        write_picture(tmp_path / "data" / "ant" / "wide.png", 0, width=13)
    flags = (*jobs.ON_CPU, "--data", tmp_path / "data", "--cache-mb", cache, "--shards", 3, "--epochs", 2)
    for ranks in (1, 3):
        harness.run("mnist_ddp", *flags, "--nproc", ranks, "--out", tmp_path / str(ranks))
    jobs.assert_same_run(tmp_path / "1", tmp_path / "3")
