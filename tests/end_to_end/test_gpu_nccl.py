"""How Ringlet sets up NCCL, reports its errors and takes it down, on its double."""

import re

import pytest
from harness import require_double, run

ON_NCCL = ("--device", "sim", "--backend", "nccl", "--nproc", 2)


@pytest.fixture(autouse=True)
def need_double():
    require_double("nccl")


def settings(folder, configuration, *flags, **variables):
    (folder / "nccl.conf").write_text(configuration)
    variables |= {"NCCL_CONF_FILE": folder / "nccl.conf", "NCCL_DEBUG": "INFO"}
    said = run("job_probe", *ON_NCCL, *flags, env=variables).stderr
    return dict(re.findall(r"NCCL_(\w+) set by environment to (\S+)", said))


def test_defaults_give_way_to_nccl_conf_and_both_to_the_environment(tmp_path):
    assert settings(tmp_path, "#NCCL_ALGO=Tree\nNCCL_ALGO_X=1\n") == {"ALGO": "Ring", "SOCKET_IFNAME": "lo"}
    chosen = "NCCL_ALGO=Tree\nNCCL_SOCKET_IFNAME==eth7"
    assert settings(tmp_path, chosen) == {"ALGO": "Tree", "SOCKET_IFNAME": "=eth7"}
    assert settings(tmp_path, chosen, NCCL_ALGO="NVLS")["ALGO"] == "NVLS"


def test_ranks_that_share_a_gpu_use_sockets(tmp_path):
    assert settings(tmp_path, "NCCL_NET=IB\n", "--share-gpu", CUDA_VISIBLE_DEVICES=0)["NET"] == "Socket"


def test_an_error_gives_nccls_own_cause():
    said = run("job_probe", *ON_NCCL, env={"NCCL_NET": "IB"}, status=1).stderr
    assert "NCCL failed while connecting: invalid usage: network IB not found" in said
    assert "--share-gpu" not in said


def test_ranks_may_drop_their_subgroups_in_any_order():
    assert run("dropped_subgroups", *ON_NCCL, timeout=60).stdout == "8\n"
