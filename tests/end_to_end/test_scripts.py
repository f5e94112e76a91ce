"""The linters' own scripts."""

import runpy
from pathlib import Path

from harness import ROOT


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
