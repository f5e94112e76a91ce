"""Every way to start a job gives the same weights. torchrun's tests are in tests/parity."""

import json
import os
import shutil
import signal
import subprocess

import harness
import jobs
import pytest


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return jobs.Training(tmp_path_factory.mktemp("launchers"))


def start_mpirun(name, *flags):
    if not shutil.which("mpirun"):
        harness.absent("mpirun is not installed")
    permissions = {
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "OMPI_MCA_rmaps_base_oversubscribe": 1,
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    words = ["mpirun", "-n", "2", *harness.command(name, *flags)[0]]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, env=harness.environment(**permissions), text=True, **pipes)


def test_variables_set_by_hand(training):
    for rank in jobs.start_by_hand("mnist_ddp", 2, *training.flags("hand"), "--local_rank=0"):
        harness.finish(rank)
    training.check("hand")


def test_mpirun(training):
    harness.finish(start_mpirun("mnist_ddp", *training.flags("mpi")))
    training.check("mpi")


def test_ranks_end_when_mpirun_is_killed():
    launcher = start_mpirun("job_probe", *jobs.ON_CPU, *jobs.FOREVER)
    ranks = jobs.running_ranks(launcher, 2)
    launcher.send_signal(signal.SIGKILL)
    harness.wait_until(lambda: all(jobs.is_gone(rank["pid"]) for rank in ranks))


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_variables_of_srun(training, nodes):
    step = {
        "SLURM_JOB_ID": os.getpid(),
        "SLURM_STEP_ID": nodes,
        "SLURM_STEP_NUM_TASKS": 2,
        "SLURM_STEP_NUM_NODES": nodes,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
    }
    flags = training.flags(f"slurm{nodes}")
    tasks = [{**step, "SLURM_PROCID": rank, "SLURM_LOCALID": rank // nodes} for rank in range(2)]
    for task in [harness.start("mnist_ddp", *flags, env=task) for task in tasks]:
        harness.finish(task)
    training.check(f"slurm{nodes}")


def start_nodes(name, *flags):
    meeting = ("--nnodes", 2, "--master-addr", "localhost", "--master-port", jobs.free_port())
    return [harness.start(name, *flags, *meeting, "--node-rank", node) for node in (1, 0)]


@pytest.mark.parametrize("backend", ["shm", "gloo"])
def test_self_launch_on_two_nodes(training, backend):
    flags = (*training.flags(backend), *jobs.backend_flags(backend), "--nproc", 1)
    for node in start_nodes("mnist_ddp", *flags):
        harness.finish(node)
    training.check(backend)


def test_nodes_number_their_ranks_in_turn():
    nodes = start_nodes("job_probe", *jobs.ON_CPU, "--nproc", 2)
    assert [[rank["rank"] for rank in jobs.running_ranks(node, 2)] for node in nodes] == [[2, 3], [0, 1]]
    for node in nodes:
        harness.finish(node)


def test_more_ranks_than_cores_get_one_thread_each():
    core = {min(os.sched_getaffinity(0))}
    result = harness.run(
        "job_probe", *jobs.ON_CPU, "--nproc", 8, preexec_fn=lambda: os.sched_setaffinity(0, core)
    )
    ranks = [json.loads(line) for line in result.stdout.splitlines()]
    assert sorted((rank["local_rank"], rank["threads"]) for rank in ranks) == [(rank, 1) for rank in range(8)]


def test_flags_that_agree_with_the_launcher_are_accepted():
    for rank in jobs.start_by_hand(
        "job_probe", 2, *jobs.ON_CPU, "--nproc", 2, "--nnodes", 1, "--node-rank", 0
    ):
        assert json.loads(harness.finish(rank).stdout)["size"] == 2


@pytest.mark.parametrize(
    "flag, fact", [("--nproc", "2 ranks on this host"), ("--node-rank", "host number 0")]
)
def test_a_disagreement_that_shows_only_once_the_ranks_have_met(flag, fact):
    for rank in jobs.start_by_hand("job_probe", 2, *jobs.ON_CPU, flag, 1):
        stderr = harness.finish(rank, status=2).stderr
        assert f"{flag} 1 disagrees with the launcher" in stderr and fact in stderr


HALF_OF_FOUR = {"RANK": 1, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2}


@pytest.mark.parametrize(
    "flags, variables, message",
    [
        ((), {"RANK": 0}, "RANK is set, but WORLD_SIZE is not"),
        ((), {"WORLD_SIZE": 2}, "WORLD_SIZE is set, but RANK is not"),
        ((), {"RANK": 2, "WORLD_SIZE": 2}, "RANK must be a whole number from 0 to 1, not '2'"),
        ((), {"RANK": 0, "WORLD_SIZE": "two"}, "WORLD_SIZE must be a whole number"),
        ((), {"RANK": 0, "WORLD_SIZE": 2}, "give --master-addr, or set MASTER_ADDR"),
        (
            (),
            {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "localhost", "MASTER_PORT": 70000},
            "MASTER_PORT must",
        ),
        (("--nnodes", 2), {}, "needs --node-rank"),
        (("--nnodes", 2, "--node-rank", 0), {}, "give --master-addr"),
        (("--node-rank", 1), {}, "must be less than --nnodes"),
        (("--nproc", 0), {}, "--nproc must be at least 1"),
        (("--backend", "nccl"), {}, "--backend nccl needs GPUs"),
        (("--precision", "bf16"), {}, "needs --device cuda or sim"),
        (("--sim-checks",), {}, "needs --device sim"),
        (("--backend", "\x1b[2J"), {}, "\\x1b[2J"),
        (("--share-gpu",), {}, "--share-gpu needs --device cuda or sim"),
        (("--local-rank", 1), {}, "--local-rank 1 needs a launcher"),
        (("--nproc", 5), {"RANK": 0, "WORLD_SIZE": 2}, "which has started 2 ranks in all"),
        (("--nproc", 4), HALF_OF_FOUR, "which has started 2 ranks on this host"),
        (("--nproc", 2), {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 1}, "--nproc 2 disagrees"),
        (("--nnodes", 1), HALF_OF_FOUR, "--nnodes 1 disagrees"),
        (("--nnodes", 2, "--node-rank", 0), HALF_OF_FOUR, "needs one process a host"),
        (("--nnodes", 2, "--node-rank", 0), {"RANK": 1, "WORLD_SIZE": 2}, "has made this host number 1"),
    ],
)
def test_a_bad_launch_is_explained_once(flags, variables, message):
    lines = harness.run("job_probe", *jobs.ON_CPU, *flags, env=variables, status=2).stderr.splitlines()
    assert len(lines) == 1 and message in lines[0]
