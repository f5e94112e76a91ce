"""kernel_bench, as a user runs it."""

import json
import math
from xml.etree import ElementTree

import harness
import pytest


def bench(folder, *flags):
    finished = harness.run("kernel_bench", *flags, "--json", folder / "results.json")
    return json.loads((folder / "results.json").read_text()), finished.stdout


def need_sim():
    finished = harness.run("kernel_bench", "--device", "sim", "--shape", "1x1", status=None)
    if finished.returncode == 2:
        pytest.skip(finished.stderr)


def test_cpu_figures_follow_from_the_median(tmp_path):
    flags = ["--device", "cpu", "--shape", "64x48x32,nt", "--repeats", 3, "--plot", tmp_path / "chart.svg"]
    report, table = bench(tmp_path, *flags)
    results = {result["rung"]: result for result in report["results"]}
    assert {"portable", "vendor"} <= results.keys()
    assert sum(result["chosen"] for result in results.values()) == 1
    operations, moved = 2 * 64 * 48 * 32, 4 * (64 * 32 + 32 * 48 + 64 * 48)
    least = max(operations / report["peak_gflops"]["fp32"], moved / report["copy_gb_per_second"]) / 1e9
    for rung, result in results.items():
        assert result["correct"] and result["spread"] >= 0 and rung in table
        assert math.isclose(result["gflops"], operations / result["seconds"] / 1e9)
        assert math.isclose(result["gb_per_second"], moved / result["seconds"] / 1e9)
        assert math.isclose(result["roofline"], least / result["seconds"])
        assert math.isclose(result["vendor_ratio"], results["vendor"]["seconds"] / result["seconds"])
    bars = ElementTree.parse(tmp_path / "chart.svg").findall("{*}rect[@x]")
    assert len(bars) == len(results)


def test_taps_on_the_padding_are_not_counted_as_work(tmp_path):
    flags = ["--device", "cpu", "--shape", "8x2x2x16x32,k3,p1", "--rung", "chosen", "--repeats", 1]
    report, _ = bench(tmp_path, *flags)
    assert len(report["results"]) == 3
    for result in report["results"]:
        assert math.isclose(result["gflops"] * result["seconds"] * 1e9, 2 * 8 * 4 * 4 * 16 * 32)


def test_a_misspelt_rung_is_named():
    flags = ["--device", "cpu", "--check", "--shape", "3x4x5", "--rung", "vendor,protable"]
    assert 'no rung "protable"' in harness.run("kernel_bench", *flags).stderr


def test_check_only_checks(tmp_path):
    report, table = bench(tmp_path, "--device", "cpu", "--check", "--shape", "awkward")
    assert all(result["correct"] and "seconds" not in result for result in report["results"])
    assert f"{len(report['results'])} results checked against float64, 0 wrong" in table


def test_the_simulator_gives_counts_and_never_times(tmp_path):
    need_sim()
    report, _ = bench(tmp_path, "--device", "sim", "--shape", "32x32x32", "--rung", "naive,shared_tiles")
    naive, tiles = report["results"]
    assert "seconds" not in naive and "copy_gb_per_second" not in report
    assert naive["sectors_per_load"] == (32 + 1) / 2 and naive["barriers"] == 0
    assert (tiles["bytes_moved"], tiles["bank_conflicts"], tiles["barriers"]) == (3 * 32 * 32 * 4, 0, 2)


def test_the_vendor_gets_the_same_problem_at_each_precision(tmp_path):
    need_sim()
    harness.require_double("cublas")
    harness.require_double("cudnn")
    shapes = "9x7x13,tn 2x6x5x4x8,k3,s2,p1,fused"
    report, _ = bench(tmp_path, "--device", "sim", "--check", "--shape", shapes, "--rung", "vendor")
    assert len(report["results"]) == 4 * 3 + 1
    assert all(result["correct"] for result in report["results"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "3x4x5x6"], "expected MxNxK"),
        (["--shape", "3x-4x5"], "not a whole number"),
        (["--shape", "3x4x"], "not a whole number"),
        (["--shape", "3x4x99999999999"], "not a whole number"),
        (["--shape", "3x4x5,k3"], "not an option"),
        (["--shape", "3x4x5,"], "not an option"),
        (["--shape", "1x4x4x6x6,g4"], "groups must divide"),
        (["--shape", "1x4x4x6x6,s0"], "may be 0"),
        (["--shape", "1x2x2x6x6"], "larger than the padded image"),
        (["--shape", "4x0"], "at least one class"),
        (["--shape", "square"], "named sets"),
        (["--shape", "3x4x5", "--op", "conv"], "no shape for --op conv"),
        (["--shape", "3x4x5", "--rung", "fastest"], "no kernel"),
        (["--precision", "bf16"], "sm_80"),
    ],
)
def test_bad_flags_are_explained(flags, message):
    assert message in harness.run("kernel_bench", "--device", "cpu", "--check", *flags, status=2).stderr


def test_a_shape_beyond_the_memory_is_refused():
    flags = ["--device", "cpu", "--check", "--shape", "90000000x90000000x8"]
    assert "GB free" in harness.run("kernel_bench", *flags, status=1).stderr
