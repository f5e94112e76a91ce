"""Ranks that die, freeze, disagree or are signalled. Each test really causes its failure."""

import os
import random
import signal
import time
from pathlib import Path

import harness
import jobs
import pytest

BACKENDS = ["shm", "gloo", "nccl"]
# Deaths and disagreements must be noticed without it.
NO_TIMEOUT = ("--timeout", 10**6)


def with_device(flags):
    return flags if "--device" in flags else (*jobs.ON_CPU, *flags)


def start_endless(*flags, ranks=2, **options):
    job = harness.start("job_probe", *jobs.FOREVER, "--nproc", ranks, *with_device(flags), **options)
    return job, [rank["pid"] for rank in jobs.running_ranks(job, ranks)]


def error_of(*flags, status=1):
    """The one line that a failed job prints."""
    lines = harness.run("job_probe", *with_device(flags), status=status, timeout=60).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("victim", [0, 2])
def test_a_death_is_named_and_leaves_nothing(backend, victim):
    job, pids = start_endless(*jobs.backend_flags(backend), *NO_TIMEOUT, ranks=3)
    named_memory = [
        line for line in Path(f"/proc/{pids[1]}/maps").read_text().splitlines() if "/dev/shm" in line
    ]
    os.kill(pids[victim], signal.SIGKILL)
    (line,) = harness.finish(job, status=1, timeout=60).stderr.splitlines()
    assert f"rank {victim} (pid {pids[victim]}) was killed by SIGKILL" in line
    assert line.endswith("stopping 2 other ranks")
    assert all(map(jobs.is_gone, pids))
    assert backend == "nccl" or not named_memory


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("victim", [0, 2])
def test_without_a_supervisor_every_survivor_names_the_dead(backend, victim):
    ranks = jobs.start_by_hand("job_probe", 3, *jobs.backend_flags(backend), *jobs.FOREVER, *NO_TIMEOUT)
    for rank in ranks:
        jobs.read_line(rank)
    dead = ranks.pop(victim)
    dead.kill()
    for rank in ranks:
        stderr = harness.finish(rank, status=1, timeout=60).stderr
        assert f"rank {victim} (pid {dead.pid} on " in stderr and "died" in stderr


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_a_death_during_start_up_is_named():
    generator = random.Random(0)
    started = []
    for _ in range(8):
        job = harness.start("job_probe", *jobs.ON_CPU, *jobs.FOREVER, *NO_TIMEOUT)
        while len(pids := children_of(job.pid)) < 2:
            assert job.poll() is None
        time.sleep(generator.uniform(0, 0.008))
        victim = generator.choice(pids)
        os.kill(victim, signal.SIGKILL)
        started.append((job, victim, pids))
    for job, victim, pids in started:
        assert f"(pid {victim}) was killed by SIGKILL" in harness.finish(job, status=1, timeout=60).stderr
        assert all(map(jobs.is_gone, pids))


@pytest.mark.parametrize("number, status", [(signal.SIGKILL, 1), (signal.SIGTERM, 143)])
def test_a_death_on_the_way_out_is_named(number, status):
    line = error_of("--last-signal", int(number), status=status)
    assert "rank 1 (pid" in line and line.endswith(f"was killed by {number.name} after launch had returned")


def test_an_error_keeps_its_status_and_is_printed_once():
    assert error_of("--act", "throw", "--nproc", 3) == "job_probe: rank 1: the actor fails"
    assert error_of("--act", "bad-input", "--actor", 0, status=2).endswith("rank 0: the actor has bad input")
    assert error_of("--act", "bad-input", "--actor", -1, status=2).endswith(": the actor has bad input")
    assert "exited with status 3 at step 3" in error_of("--act", "exit")


def test_an_error_reaches_ranks_without_a_supervisor():
    for rank in jobs.start_by_hand("job_probe", 3, *jobs.ON_CPU, "--act", "bad-input"):
        stderr = harness.finish(rank, status=2).stderr
        assert "rank 1" in stderr and "the actor has bad input" in stderr


@pytest.mark.parametrize("victim", [0, 1])
def test_a_stopped_process_is_named(victim):
    job, pids = start_endless("--timeout", 2)
    os.kill(pids[victim], signal.SIGSTOP)
    stderr = harness.finish(job, status=1, timeout=60).stderr
    assert f"rank {victim} (pid {pids[victim]} on " in stderr and "froze" in stderr and "--timeout" in stderr
    assert all(map(jobs.is_gone, pids))


@pytest.mark.parametrize("backend, actor", [("shm", 0), ("gloo", 2), ("nccl", 1)])
def test_a_rank_that_lives_but_does_not_come_is_named(backend, actor):
    flags = ("--nproc", 3, "--timeout", 2, "--act", "sleep", "--seconds", 600, "--actor", actor)
    line = error_of(*jobs.backend_flags(backend), *flags)
    assert line.startswith(f"job_probe: rank {actor} (pid")
    assert "step 3 froze" in line and "all_reduce" in line


def test_a_slow_save_is_no_freeze():
    assert not harness.run("job_probe", *jobs.ON_CPU, "--timeout", 2, "--act", "save", "--seconds", 3).stderr


def test_a_suspended_job_goes_on():
    job, pids = start_endless("--timeout", 2, "--defer")
    for number, pause in ((signal.SIGSTOP, 2.5), (signal.SIGCONT, 0.5)):
        for pid in pids:
            os.kill(pid, number)
        time.sleep(pause)
    job.terminate()
    assert harness.finish(job, status=143).stderr == ""


@pytest.mark.parametrize(
    "backend, act, call",
    [(backend, "size", "all_reduce (sum) of 5 f32") for backend in BACKENDS]
    + [
        ("shm", "op", "all_reduce (min) of 2 f32"),
        ("gloo", "barrier", "barrier"),
        ("shm", "bytes", "World::all_gather"),
        ("shm", "subgroup", "subgroup of 1 ranks"),
        ("shm", "return", "the end of the program"),
        ("nccl", "return", "the end of the program"),
    ],
)
def test_different_collectives_are_named(backend, act, call):
    result = harness.run(
        "job_probe", *jobs.backend_flags(backend), *NO_TIMEOUT, "--act", act, status=1, timeout=60
    )
    if "(a double)" in result.stderr:  # unlike the real one, it compares calls too, and may be first
        assert "count 5" in result.stderr
    else:
        assert f"rank 0 came to all_reduce (max) of 2 f32, but rank 1 to {call}" in result.stderr


def test_groups_in_different_orders_are_named():
    assert error_of(*NO_TIMEOUT, "--act", "cross").count("barrier in subgroup") == 2


def test_a_differing_fact_is_named():
    line = error_of("--nproc", 3, "--act", "differ", "--actor", 2, status=2)
    assert line.endswith("the ranks differ in the colour: rank 0 has blue, but rank 2 has red")


@pytest.mark.parametrize(
    "flag, value, named",
    [
        ("--lr", 0.5, "--lr"),
        ("--model", "mlp", "differ"),
        ("--backend", "gloo", "--backend"),
        ("--data", None, "data"),
    ],
)
def test_differing_flags_models_and_data_are_named(tmp_path, flag, value, named):
    data = harness.write_digits(tmp_path / "data", 40, 10)
    flags = (*jobs.ON_CPU, "--out", tmp_path / "out")
    other = (
        ("--data", data, flag, value)
        if value
        else (flag, harness.write_digits(tmp_path / "other", 40, 10, seed=1))
    )
    own = [("--data", data), other]
    port = jobs.free_port()
    for rank in [jobs.start_rank("mnist_ddp", rank, 2, port, *flags, *own[rank]) for rank in range(2)]:
        stderr = harness.finish(rank, status=2, timeout=60).stderr
        assert "the ranks differ in" in stderr and named in stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("target", ["supervisor", "group", "rank"])
def test_one_signal_stops_all_ranks_at_one_step(number, target):
    job, pids = start_endless("--defer", ranks=3, start_new_session=True)
    os.kill({"supervisor": job.pid, "group": -job.pid, "rank": pids[1]}[target], number)
    result = harness.finish(job, status=128 + number)
    lines = result.stdout.splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1 and result.stderr == ""


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_second_signal_does_not_wait_for_the_save(ranks):
    job, pids = start_endless("--defer", "--seconds", 600, ranks=ranks)
    job.send_signal(signal.SIGINT)
    assert jobs.read_line(job).startswith("stopped at")
    time.sleep(0.1)  # signals closer together count as one
    job.send_signal(signal.SIGINT)
    harness.finish(job, status=130, timeout=60)
    assert all(map(jobs.is_gone, pids))


def test_a_signal_ends_a_job_that_has_nothing_to_save():
    job, _ = start_endless()
    job.terminate()
    assert harness.finish(job, status=143).stderr == ""


def test_ranks_do_not_keep_the_supervisors_blocked_signals():
    job, pids = start_endless()
    status = Path(f"/proc/{pids[1]}/status").read_text()
    job.terminate()
    harness.finish(job, status=143)
    blocked = int(status.partition("SigBlk:")[2].split()[0], 16)
    assert not any(blocked >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD))


def test_ranks_end_when_the_supervisor_is_killed():
    job, pids = start_endless()
    os.kill(pids[1], signal.SIGSTOP)
    job.kill()
    harness.wait_until(lambda: all(map(jobs.is_gone, pids)))
