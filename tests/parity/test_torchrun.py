"""Under the real torchrun, Ringlet gives the weights that it gives when it starts its own ranks."""

import subprocess
import sys

import harness
import jobs
import pytest

# Fails on the first attempt, once the job has met and left its keys in the store.
FAIL_ONCE = '[ -e "$0$RANK" ] && exec "$@"; touch "$0$RANK"; exec {probe} --device cpu --act throw --actor -1'


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return jobs.Training(tmp_path_factory.mktemp("torchrun"))


def torchrun(flags, training, name, wrapper=()):
    program, _ = harness.command("mnist_ddp", *training.flags(name))
    words = [sys.executable, "-m", "torch.distributed.run", *flags.split(), "--no-python", *wrapper, *program]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def failing_once(folder):
    return ["sh", "-c", FAIL_ONCE.format(probe=f'"{harness.program("job_probe")}"'), str(folder / "tried")]


def test_static(training):
    harness.finish(torchrun(f"--nproc-per-node 2 --master-port {jobs.free_port()}", training, "static"))
    training.check("static")


def test_standalone_with_a_restart(training, tmp_path):
    flags = "--standalone --local-addr 127.0.0.1 --nproc-per-node 2 --max-restarts 1"
    result = harness.finish(torchrun(flags, training, "standalone", failing_once(tmp_path)))
    assert "the actor fails" in result.stderr
    training.check("standalone")


def test_two_nodes_meet_through_the_store_again_after_a_restart(training, tmp_path):
    flags = (
        f"--nnodes 2 --max-restarts 1 --master-addr 127.0.0.1 --master-port {jobs.free_port()} --node-rank"
    )
    agents = [torchrun(f"{flags} {node}", training, "nodes", failing_once(tmp_path)) for node in range(2)]
    for agent in agents:
        assert "the actor fails" in harness.finish(agent).stderr
    training.check("nodes")
