"""Under the real torchrun, Ringlet gives the weights that it gives when it starts its own ranks."""

import json
import subprocess
import sys
from pathlib import Path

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


def test_the_older_store(training: jobs.Training) -> None:
    from torch.distributed import TCPStore

    store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False, use_libuv=False)
    agent = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    # Rank 1 asks for rank 0's entry before there is one.
    late = jobs.start_rank("mnist_ddp", 1, 2, store.port, *training.flags("older"), env=agent)
    with pytest.raises(subprocess.TimeoutExpired):
        late.wait(1)
    first = jobs.start_rank("mnist_ddp", 0, 2, store.port, *training.flags("older"), env=agent)
    for rank in (first, late):
        harness.finish(rank)
    training.check("older")


@pytest.mark.slow
def test_an_elastic_job_loses_and_regains_a_node(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    # Else torchrun's first agent tells its address only in the first round, and a later one waits in vain.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    out = tmp_path / "elastic"
    recipe = (*jobs.ON_CPU, "--threads", 1, "--h", 140, "--layers", 1, "--optimizer", "adam", "--shards", 5)
    recipe += ("--save-every", 20, "--resume")
    program = harness.command("toy_ddp", *recipe, *jobs.FOREVER, "--out", out, "--shard-optimizer")[0]
    meeting = f"--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{jobs.free_port()} --local-addr 127.0.0.1"
    flags = f"--nnodes 1:2 --nproc-per-node 2 --max-restarts 9 {meeting} --no-python"
    agents = []

    def add_node() -> None:
        patience = f"last_call_timeout=1,keep_alive_interval=1,is_host={int(not agents)}"
        words = [sys.executable, "-m", "torch.distributed.run", "--rdzv-conf", patience, *flags.split()]
        agents.append(subprocess.Popen([*words, *program]))

    def await_steps_on(ranks: int) -> None:
        described, saved = out / "run.json", out / "checkpoint.safetensors"
        harness.wait_until(
            lambda: (
                saved.exists()
                and json.loads(described.read_text())["hardware"]["ranks"] == ranks
                and saved.stat().st_mtime > described.stat().st_mtime
            ),
            timeout=180,
        )

    try:
        add_node()
        await_steps_on(2)
        add_node()
        await_steps_on(4)
        agents[1].kill()
        await_steps_on(2)
        add_node()
        await_steps_on(4)
    finally:
        for agent in agents:
            agent.terminate()
        for agent in agents:
            agent.wait()

    steps = (out / "metrics.jsonl").read_text().count("\n") + 10
    for folder in (out, tmp_path / "undisturbed"):
        harness.run("toy_ddp", *recipe, "--steps", steps, "--nproc", 1, "--out", folder)
    jobs.assert_same_run(out, tmp_path / "undisturbed")
