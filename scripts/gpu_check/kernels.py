"""The kernels on the recipes' shapes, and their targets for an H100. The simulator takes small shapes."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from gpu_check.machine import PROGRAMS, Machine
from gpu_check.report import REHEARSED, Result
from gpu_check.schedule import Check, Stage

Bench = dict[str, Any]  # what kernel_bench --json writes


def shares_of_vendor(bench: Bench) -> list[float | None]:
    """None where the vendor refuses the shape, or is missing."""
    return [result["vendor_ratio"] for result in bench["results"] if result["chosen"]]


def shares_of_copy(bench: Bench) -> list[float | None]:
    return [one["gb_per_second"] / bench["copy_gb_per_second"] for one in bench["results"] if one["chosen"]]


def kernel_bench(machine: Machine, flags: str, shape: str, *more: object) -> str:
    command = [PROGRAMS / "kernel_bench", "--device", machine.device, *flags.split(), *more]
    return machine.run(*command, "--shape", "small" if machine.simulated else shape)


def results_of(op: str, machine: Machine) -> Result:
    output = kernel_bench(machine, f"--op {op} --check --rung chosen,vendor", "recipes")
    if "no comparison with the vendor" in output:
        return Result("FAILED", "the vendor's library did not run", output)
    refusals = "\n".join(line for line in output.splitlines() if "refuse" in line)
    return Result("ok", output.splitlines()[-1], refusals)


def speed(
    flags: str, shape: str, measure: Callable[[Bench], list[float | None]], target: float, machine: Machine
) -> Result:
    results = Path(tempfile.mkdtemp(dir=machine.scratch)) / "kernels.json"
    table = kernel_bench(machine, flags, shape, "--json", results)
    if machine.simulated:
        return REHEARSED
    shares = measure(json.loads(results.read_text()))
    known = [share for share in shares if share is not None]
    if not known:
        return Result("FAILED", "the vendor's library did not run", table)
    reached = geometric_mean(known)
    summary = f"{reached:.1%} on {len(known)} of {len(shares)} shapes; target {target:.0%}"
    return Result("met" if reached >= target else "MISSED", summary, table)


def stages(_: Machine) -> list[Stage]:
    passes = ("conv_forward", "conv_backward_data", "conv_backward_weight")
    checked = [
        Check(f"tests: the recipes' shapes, {op}", 120, partial(results_of, op))
        for op in ("gemm", "gemm_bf16", *passes, "cross_entropy")
    ]
    # Where a shape is alone, all rungs run: the report then has the whole ladder to tune by.
    square, convolutions = "4096x4096x4096", "--op conv --precision fp32 --rung chosen,vendor"
    timed = [
        Check(f"speed: {name}", seconds, partial(speed, flags, shape, measure, target))
        for name, seconds, flags, shape, measure, target in (
            ("GEMM over cuBLAS", 60, "--op gemm --precision fp32", square, shares_of_vendor, 0.8),
            ("BF16 GEMM over cuBLAS", 40, "--op gemm_bf16", square, shares_of_vendor, 0.5),
            ("cross-entropy over a copy", 60, "--op cross_entropy", "6816x50257", shares_of_copy, 0.8),
            ("convolutions over cuDNN", 180, convolutions, "recipes", shares_of_vendor, 0.7),
        )
    ]
    return [Stage(checked, together=True), Stage(timed)]
