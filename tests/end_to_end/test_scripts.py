"""The scripts that build and lint, and the tests' own harness."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, environment, program


def test_an_include_against_the_order_is_found(tmp_path):
    faults = runpy.run_path(ROOT / "scripts" / "check_includes.py")["faults"]
    (tmp_path / "data").mkdir()
    lines = [
        "<ringlet/core/tensor.hpp>",
        "<ringlet/data/loader.hpp>",
        "<ringlet/launch/world.hpp>",
        '"../cpu/x.hpp"',
    ]
    (tmp_path / "data" / "reader.cpp").write_text("".join(f"#include {line}\n" for line in lines))
    assert [fault.split(":")[1] for fault in faults(tmp_path)] == ["3", "4"]


def test_an_empty_cache_variable_counts_as_unset(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert runpy.run_path(ROOT / "scripts" / "tidy.py")["PASSED"].is_relative_to(Path.home() / ".cache")


def test_a_missing_program_fails_in_ci_and_is_skipped_elsewhere(monkeypatch):
    for value, outcome in (("true", pytest.fail), ("", pytest.skip)):
        monkeypatch.setenv("CI", value)
        with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
            program("no_such_program")
        assert raised.type is outcome.Exception


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    "flags, folder, request_",
    [
        ((), "build-run", "run mnist_ddp"),
        (("--out", "sim"), "build-run", "run mnist_ddp"),
        (("--device", "sim"), "build-run", "run -DRINGLET_SIM=ON mnist_ddp"),
        (("--config=sim.toml",), "build-run", "run -DRINGLET_SIM=ON mnist_ddp"),
        (("--config", "sim.toml", "--device=cpu"), "build-run", "run mnist_ddp"),
        (("--device=cuda",), "build-run", "run -DRINGLET_CUDA=ON -DRINGLET_GPU_SM_86=ON mnist_ddp"),
        (("--model", "net.pt2"), "build-run", "run mnist_ddp"),
        (("--simd", "avx2"), "build-run", "run mnist_ddp"),
        (("--device", "sim"), "build", "mnist_ddp"),
    ],
)
def test_the_first_run_asks_for_the_devices_that_it_needs(tmp_path, flags, folder, request_):
    write_script(tmp_path / "scripts/build.sh", 'echo $RINGLET_PRESET "$@"')
    write_script(tmp_path / folder / "bin/mnist_ddp", 'echo "$@"')
    write_script(tmp_path / "nvidia-smi", "echo 8.6")
    (tmp_path / "sim.toml").write_text('epochs = 1\ndevice = "sim"  # slow\n')
    script = shutil.copy(ROOT / "scripts/run.sh", tmp_path / "scripts")
    variables = environment(
        RINGLET_PRESET="", CUDA_VISIBLE_DEVICES="", PATH=f"{tmp_path}:{os.environ['PATH']}"
    )
    output = subprocess.check_output([script, *flags], cwd=tmp_path, env=variables, text=True)
    sets = ["AVX512" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "AVX2"]
    wanted = " ".join(f"-DRINGLET_{name}=ON" for name in (["AVX2", "AVX512"] if "--simd" in flags else sets))
    if any("config" in flag or "pt2" in flag for flag in flags):
        wanted += " -DRINGLET_EXPORTED=ON"
    assert output.splitlines() == [request_.replace("run ", f"run {wanted} "), " ".join(flags)]
