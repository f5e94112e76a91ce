"""--max-restarts, and a soak in which nothing that befalls a job changes its result."""

import collections
import contextlib
import os
import random
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import harness
import jobs
import pytest

TOY = (*jobs.ON_CPU, "--threads", 1, "--h", 8, "--layers", 1, "--optimizer", "adam", "--save-every", 50)


def ranks_of(job: subprocess.Popen[str]) -> list[int]:
    return [pid for pid in jobs.children_of(job.pid) if not jobs.is_gone(pid)]


@pytest.mark.parametrize(("ranks", "fault"), [(2, signal.SIGKILL), (2, signal.SIGSTOP), (1, signal.SIGSTOP)])
def test_a_job_goes_on_in_its_folder(tmp_path: Path, ranks: int, fault: int) -> None:
    job = harness.start(
        "toy_ddp", *TOY, *jobs.FOREVER, "--nproc", ranks, "--max-restarts", 9, "--timeout", 1, cwd=tmp_path
    )
    harness.wait_until(lambda: list(tmp_path.glob("runs/*/checkpoint.safetensors")))
    os.kill(ranks_of(job)[0], fault)
    while "Resuming" not in jobs.read_line(job):
        pass
    job.terminate()
    stderr = harness.finish(job, status=143).stderr
    (folder,) = tmp_path.glob("runs/*")
    assert f"again, to go on with the run in runs/{folder.name} (restart 1 of 9)" in stderr
    assert ("was killed by SIGKILL" if fault == signal.SIGKILL else "froze") in stderr


def test_a_job_that_is_suspended_rank_by_rank_has_not_frozen(tmp_path: Path) -> None:
    job = harness.start(
        "toy_ddp", *TOY, *jobs.FOREVER, "--nproc", 1, "--max-restarts", 1, "--timeout", 0.5, cwd=tmp_path
    )
    harness.wait_until(lambda: list(tmp_path.glob("runs/*/checkpoint.safetensors")))
    (rank,) = ranks_of(job)
    for pid, sent, pause in (
        (rank, signal.SIGSTOP, 0.3),
        (job.pid, signal.SIGSTOP, 2),
        (job.pid, signal.SIGCONT, 0.2),
        (rank, signal.SIGCONT, 0),
    ):
        os.kill(pid, sent)
        time.sleep(pause)
    job.terminate()
    assert "again" not in harness.finish(job, status=143).stderr


def test_every_host_starts_its_ranks_again(tmp_path: Path) -> None:
    flags = (*TOY, *jobs.FOREVER, "--max-restarts", 1, "--nproc", 1, "--nnodes", 2)
    flags += ("--master-addr", "localhost", "--master-port", jobs.free_port())
    nodes = [harness.start("toy_ddp", *flags, "--node-rank", node, cwd=tmp_path) for node in range(2)]
    harness.wait_until(lambda: list(tmp_path.glob("runs/*/checkpoint.safetensors")))
    os.kill(ranks_of(nodes[1])[0], signal.SIGKILL)
    while "Resuming" not in jobs.read_line(nodes[0]):
        pass
    os.kill(ranks_of(nodes[0])[0], signal.SIGKILL)
    for node in nodes:
        stderr = harness.finish(node, status=1).stderr
        assert "restart 1 of 1" in stderr and "giving up, since --max-restarts is 1" in stderr


@pytest.mark.parametrize(
    ("program", "flags", "status"),
    [
        ("toy_ddp", ("--h", 8, "--lr", 1e30), 1),
        ("mnist_ddp", ("--data", "nowhere"), 2),
        ("job_probe", ("--act", "throw"), 1),
        ("job_probe", ("--act", "size"), 1),
    ],
)
def test_an_error_is_not_retried(tmp_path: Path, program: str, flags: tuple[object], status: int) -> None:
    result = harness.run(program, *jobs.ON_CPU, *flags, "--max-restarts", 3, status=status, cwd=tmp_path)
    assert "again" not in result.stderr


def plotted_points(folder: Path) -> list[bytes]:
    """Every TensorBoard event of a run, without its time."""
    points = []
    for path in sorted(folder.glob("events.out.tfevents.*")):
        content, place = path.read_bytes(), 0
        while place < len(content):
            (length,) = struct.unpack_from("<Q", content, place)
            points.append(content[place + 12 + 9 : place + 12 + length])
            place += 16 + length
    return points


def test_a_run_that_never_saved_plots_each_point_once(tmp_path: Path) -> None:
    flags = (*TOY, "--steps", 5, "--out", tmp_path, "--resume")
    harness.run("toy_ddp", *flags)
    points = plotted_points(tmp_path)
    for weights in tmp_path.glob("*.safetensors"):
        weights.unlink()
    harness.run("toy_ddp", *flags)
    assert plotted_points(tmp_path) == points


class Soak:
    """One endless run, whose jobs differ in their ranks, threads and optimizer's sharding."""

    FAULTS = {"kill": 45, "freeze": 12, "signal": 20, "full disk": 13, "kill the launcher": 10}

    def __init__(self, folder: Path, seed: int) -> None:
        self.out, self.log, self.random = folder / "soaked", folder / "log", random.Random(seed)
        data = harness.write_digits(folder / "data", train=150, test=20, side=14)
        self.recipe = (*jobs.ON_CPU, "--data", data, "--model", "fast", "--global-batch", 22, "--shards", 4)
        self.recipe += ("--lr-type", "fixed", "--lr", 0.001, "--clip", 1, "--save-every", 3, "--resume")
        self.start()

    def start(self) -> None:
        self.size = self.random.randint(1, 4)
        flags = ["--nproc", self.size, "--threads", self.random.randint(1, 2), "--timeout", 0.5]
        flags += ["--max-restarts", 10**6, "--epochs", 10**6, "--out", self.out]
        flags += self.random.choice([[], ["--shard-optimizer"]])
        # Python ignores SIGXFSZ and passes that on, so a write beyond the limit fails as on a full disk.
        with self.log.open("w") as log:
            self.job = harness.start(
                "mnist_ddp", *self.recipe, *flags, stdout=log, stderr=log, restore_signals=False
            )

    def saved_at(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return (self.out / "checkpoint.safetensors").stat().st_mtime_ns
        return 0

    def await_ranks(self) -> list[int]:
        deadline = time.monotonic() + 60
        while len(ranks := ranks_of(self.job)) < self.size:
            assert self.job.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.001)
        return ranks

    def disturb(self) -> str:
        (fault,) = self.random.choices(list(self.FAULTS), list(self.FAULTS.values()))
        before = self.saved_at()
        self.await_ranks()
        # Half of the faults come while the ranks start, and the others among steps and saves.
        if self.random.random() < 0.5:
            harness.wait_until(lambda: self.saved_at() != before)
        time.sleep(self.random.uniform(0, 0.03))
        ranks = self.await_ranks()
        victim, stop = self.random.choice(ranks), self.random.choice([signal.SIGTERM, signal.SIGUSR1])
        to_launcher, room = self.random.random() < 0.5, self.random.randrange(5000, 100000)
        with contextlib.suppress(ProcessLookupError):  # on a busy machine, the job may be restarting already
            if fault in ("kill", "freeze"):
                os.kill(victim, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            elif fault == "signal":
                os.kill(self.job.pid if to_launcher else victim, stop)
            elif fault == "full disk":
                for pid in ranks:
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, room))
            else:
                self.job.kill()
        harness.wait_until(lambda: all(map(jobs.is_gone, ranks)))
        if fault in ("kill", "freeze"):
            self.await_ranks()
            return fault
        harness.wait_until(lambda: self.job.poll() is not None or ranks_of(self.job))
        self.stop()
        self.start()
        return fault

    def stop(self) -> None:
        ranks = ranks_of(self.job)
        self.job.terminate()
        assert self.job.wait(60) in (1, 138, 143, -signal.SIGKILL, -signal.SIGTERM), self.log.read_text()
        harness.wait_until(lambda: all(map(jobs.is_gone, ranks)))


@pytest.mark.parametrize("faults", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_no_fault_changes_a_byte(tmp_path: Path, faults: int) -> None:
    soak = Soak(tmp_path, seed=1)
    counts = collections.Counter(soak.disturb() for _ in range(faults))
    soak.await_ranks()
    soak.stop()
    assert counts.keys() == Soak.FAULTS.keys()

    # The rate is constant, so the length of the run can be settled now.
    epochs = (soak.out / "metrics.jsonl").read_text().count('"event":"eval"')
    end = (*soak.recipe, "--epochs", epochs + 2, "--threads", 1, "--nproc", 1)
    for out in (soak.out, tmp_path / "undisturbed"):
        harness.run("mnist_ddp", *end, "--out", out, timeout=900)
    jobs.assert_same_run(soak.out, tmp_path / "undisturbed")
    assert plotted_points(soak.out) == plotted_points(tmp_path / "undisturbed")
    assert not list(soak.out.glob("*.partial"))
    print(dict(counts), f"over {len(harness.events(soak.out, 'step'))} steps")
