"""Busy ports, strangers, missing ranks, and hosts whose link is cut."""

import os
import random
import shutil
import socket
import subprocess
from pathlib import Path

import harness
import jobs
import pytest


def start(rank, size, port, *flags):
    return jobs.start_rank("job_probe", rank, size, port, *jobs.ON_CPU, *flags)


def listening_addresses(pid):
    """The local addresses of the process's listening TCP sockets, in the kernel's notation."""
    own = {os.path.realpath(path).rpartition(":")[2] for path in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [path for name in ("tcp", "tcp6") if (path := Path(f"/proc/{pid}/net/{name}")).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"[{row[9]}]" in own]


def test_jobs_on_one_host_open_no_port_and_do_not_mix():
    started = [harness.start("job_probe", *jobs.ON_CPU, *jobs.FOREVER, "--nproc", size) for size in (2, 3)]
    for job, size in zip(started, (2, 3), strict=True):
        for rank in jobs.running_ranks(job, size):
            assert rank["size"] == size and listening_addresses(rank["pid"]) == []
    for job in started:
        job.terminate()
        harness.finish(job, status=143)


def test_a_port_given_on_one_host_is_used():
    with socket.create_server(("127.0.0.1", 0)) as other:
        flags = (*jobs.ON_CPU, "--nproc", 2, "--master-port", other.getsockname()[1])
        assert "is in use" in harness.run("job_probe", *flags, "--timeout", 0.5, status=1).stderr
    harness.run("job_probe", *flags)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"127.0.0.1:{port} is in use" in harness.finish(start(0, 2, port), status=1).stderr
        stderr = harness.finish(start(1, 2, port, "--timeout", 0.5), status=1).stderr
        assert "does not answer as Ringlet does" in stderr


def test_strangers_neither_join_nor_stop_a_job():
    port = jobs.free_port()
    first = start(0, 2, port, "--job-id", "ours")
    harness.wait_until(lambda: listening_addresses(first.pid))
    assert listening_addresses(first.pid) == ["0100007F"]

    noise = [b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", random.Random(0).randbytes(3000), b"RNG2"]
    noise += [b"RNG2" + bytes(12) + b"\xff" * 8, b"RNG2" + bytes(20), b"RNG2\1" + bytes(19)]
    strangers = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
    for stranger, payload in zip(strangers[-len(noise) :], noise, strict=True):
        stranger.sendall(payload)
    strangers[50].close()
    assert "another job" in harness.finish(start(1, 2, port, "--job-id", "theirs"), status=2).stderr
    assert "world size of 3" in harness.finish(start(1, 3, port, "--job-id", "ours"), status=2).stderr

    harness.finish(start(1, 2, port, "--job-id", "ours"))
    harness.finish(first)
    for stranger in strangers:
        stranger.close()


def test_a_rank_given_twice_is_refused():
    port = jobs.free_port()
    first, twins = start(0, 3, port), [start(1, 3, port), start(1, 3, port)]
    harness.wait_until(lambda: any(twin.poll() is not None for twin in twins))
    refused, admitted = sorted(twins, key=lambda twin: twin.poll() is None)
    assert "has already joined" in harness.finish(refused, status=2).stderr
    for rank in (start(2, 3, port), admitted, first):
        harness.finish(rank)


def test_ranks_that_never_come_are_named():
    port = jobs.free_port()
    alone = start(1, 2, jobs.free_port(), "--timeout", 0.5)
    for rank in [start(rank, 4, port, "--timeout", 2) for rank in (0, 2)]:
        assert "ranks 1 and 3 did not join" in harness.finish(rank, status=1).stderr
    assert "cannot reach rank 0" in harness.finish(alone, status=1).stderr


class Hosts:
    """Two network namespaces, joined only to each other. They end with the processes that hold them."""

    def __init__(self):
        jobs.backend_flags("gloo")
        tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
        if not tools or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode != 0:
            pytest.skip("network namespaces cannot be made here")
        hold = ["unshare", "--net", "sh", "-c", "echo; read line"]
        self.holders = [
            subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)
        ]
        for holder in self.holders:
            holder.stdout.readline()
        if self.ip(0, f"link add wire type veth peer name wire netns {self.holders[1].pid}", check=False):
            pytest.skip("this kernel has no veth")
        for host in range(2):
            for change in (f"addr add 10.77.0.{host + 1}/24 dev wire", "link set wire up", "link set lo up"):
                self.ip(host, change)

    def inside(self, host):
        return ["nsenter", f"--net=/proc/{self.holders[host].pid}/ns/net"]

    def ip(self, host, change, check=True):
        return subprocess.run([*self.inside(host), "ip", *change.split()], check=check).returncode

    def start(self, name, *flags):
        words, _ = harness.command(name, *flags, "--nnodes", 2, "--master-addr", "10.77.0.1", "--node-rank")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return [subprocess.Popen([*self.inside(host), *words, str(host)], **pipes) for host in range(2)]


def test_two_hosts_train_through_gloo(tmp_path):
    hosts, training = Hosts(), jobs.Training(tmp_path)
    for node in hosts.start("mnist_ddp", *training.flags("hosts"), "--nproc", 1):
        harness.finish(node)
    training.check("hosts")
    for node in hosts.start("job_probe", *jobs.ON_CPU, "--backend", "shm"):
        assert "needs all ranks on one host" in harness.finish(node, status=2).stderr


def test_rank_0_listens_on_the_master_address_alone():
    hosts = Hosts()
    hosts.ip(0, "addr add 10.88.0.1/24 dev wire")
    words, _ = harness.command("job_probe", *jobs.ON_CPU, "--master-addr", "10.77.0.1")

    def start_on(host, rank):
        variables = harness.environment(RANK=rank, WORLD_SIZE=2)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*hosts.inside(host), *words], env=variables, **pipes)

    assert "10.77.0.1:29500: it is not an address of this host" in harness.finish(start_on(1, 0), 2).stderr
    first = start_on(0, 0)
    harness.wait_until(lambda: listening_addresses(first.pid))
    assert listening_addresses(first.pid) == ["01004D0A"]
    for rank in (start_on(1, 1), first):
        harness.finish(rank)


def test_a_name_that_is_loopback_on_rank_0s_own_host(tmp_path):
    hosts, nodes = Hosts(), []
    words, _ = harness.command(
        "job_probe", *jobs.ON_CPU, "--nnodes", 2, "--master-addr", "node0", "--node-rank"
    )
    for host, address in enumerate(("127.0.1.1", "10.77.0.1")):
        (names := tmp_path / f"hosts{host}").write_text(f"{address} node0\n")
        enter = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', names]
        if subprocess.run([*enter, "true"], capture_output=True).returncode != 0:
            pytest.skip("a mount namespace cannot be made here")
        nodes.append(subprocess.Popen([*hosts.inside(host), *enter, *words, str(host)]))
    for node in nodes:
        harness.finish(node, timeout=60)


def test_a_cut_link_ends_both_hosts():
    hosts = Hosts()
    nodes = hosts.start("job_probe", *jobs.ON_CPU, *jobs.FOREVER, "--nproc", 2, "--timeout", 3)
    ranks = [rank for node in nodes for rank in jobs.running_ranks(node, 2)]
    assert [(rank["backend"], rank["local_rank"]) for rank in ranks] == [("gloo", 0), ("gloo", 1)] * 2
    hosts.ip(1, "link set wire down")
    for node, lost in zip(nodes, (("rank 2", "rank 3"), ("rank 0",)), strict=True):
        stderr = harness.finish(node, status=1, timeout=60).stderr
        assert any(rank in stderr for rank in lost) and "the network to it is down" in stderr
    assert all(jobs.is_gone(rank["pid"]) for rank in ranks)


def test_a_model_trains_with_no_room_in_dev_shm(tmp_path):
    script = 'mount -t tmpfs -o size=4k tmpfs /dev/shm && exec "$@"'
    enter = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*enter, "true"], capture_output=True).returncode != 0:
        pytest.skip("a mount namespace cannot be made here")
    words, _ = harness.command(
        "toy_ddp", *jobs.ON_CPU, "--layers", 2, "--epochs", 2, "--out", tmp_path / "out"
    )
    assert "run time" in subprocess.run([*enter, *words], check=True, capture_output=True, text=True).stdout
