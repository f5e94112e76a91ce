"""Every collective on every process group, and comm_bench."""

import json

import harness
import jobs
import pytest


@pytest.mark.parametrize(
    "backend, ranks", [("shm", 2), ("shm", 3), ("shm", 5), ("gloo", 2), ("gloo", 4), ("nccl", 2), ("nccl", 3)]
)
def test_collectives_and_subgroups(backend, ranks):
    result = harness.run("collectives_check", *jobs.backend_flags(backend), "--nproc", ranks)
    assert (result.stdout, result.stderr) == (f"checked {ranks} ranks on {backend}\n", "")


def test_one_rank_needs_no_backend():
    assert "on single" in harness.run("collectives_check", *jobs.ON_CPU, "--nproc", 1).stdout


@pytest.mark.parametrize("backend", ["shm", "gloo"])
def test_gpu_tensors_are_staged(backend):
    flags = ("--device", "sim", "--backend", backend)
    jobs.require(*flags)
    assert f"on {backend}" in harness.run("collectives_check", *flags, "--sim-checks", "--nproc", 3).stdout


def test_nccl_runs_the_ring_unless_told_otherwise():
    flags = jobs.backend_flags("nccl")
    for chosen, used in (({}, "Ring"), ({"NCCL_ALGO": "Tree"}, "Tree")):
        result = harness.run("job_probe", *flags, env={"NCCL_DEBUG": "INFO", **chosen})
        assert f"NCCL_ALGO set by environment to {used}" in result.stderr


def test_ranks_share_a_gpu_only_when_asked():
    flags = (*jobs.backend_flags("nccl"), "--nproc", 3)
    two_gpus = {"CUDA_VISIBLE_DEVICES": "5,2"}
    refusal = harness.run("job_probe", *flags, env=two_gpus, status=2).stderr
    assert "3 ranks on this host need a GPU each, but only 2" in refusal and "--share-gpu" in refusal
    harness.run("job_probe", *flags, "--share-gpu", env=two_gpus)


def test_comm_bench_checks_and_reports():
    flags = ("--nproc", 3, "--collective", "all", "--sizes", "12,96K", "--iters", 2, "--json")
    rows = [json.loads(line) for line in harness.run("comm_bench", *jobs.ON_CPU, *flags).stdout.splitlines()]
    links = {"all_reduce": 4 / 3, "reduce": 1, "broadcast": 1, "all_gather": 2 / 3, "reduce_scatter": 2 / 3}
    assert [(row["collective"], row["bytes"]) for row in rows] == [(c, b) for c in links for b in (12, 98304)]
    for row in rows:
        assert row["wrong"] == 0
        assert row["algbw"] == pytest.approx(row["bytes"] / row["seconds"] / 1e9, rel=1e-4)
        assert row["busbw"] == pytest.approx(row["algbw"] * links[row["collective"]], rel=1e-4)


@pytest.mark.parametrize("size", ["0", "-8", "12X", "1KK", "nan", "1e30", ",", "K"])
def test_comm_bench_refuses_a_bad_size(size):
    assert "is not a size" in harness.run("comm_bench", "--sizes", size, status=2).stderr
