"""The targets for an H100. On the simulator the same commands run at small sizes, and no figure is kept."""

import json
import sys
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

from workloads import ringlet_command

from gpu_check.machine import BUNDLE, PROGRAMS, Failed, Machine
from gpu_check.report import Check, Result

REHEARSED = Result("rehearsed", "the simulator has no speed")

Bench = dict[str, Any]  # what kernel_bench --json writes


def share_of_vendor(bench: Bench) -> float:
    ratios = [result["vendor_ratio"] for result in bench["results"] if result["chosen"]]
    if None in ratios:
        raise Failed("the vendor's library did not run")
    return geometric_mean(ratios)


def share_of_copy(bench: Bench) -> float:
    (chosen,) = (result for result in bench["results"] if result["chosen"])
    return chosen["gb_per_second"] / bench["copy_gb_per_second"]


def kernel(
    machine: Machine, flags: str, shape: str, share: Callable[[Bench], float], target: float
) -> Result:
    results = machine.scratch / "kernels.json"
    command = [PROGRAMS / "kernel_bench", "--device", machine.device, "--rung", "chosen,vendor"]
    command += [*flags.split(), "--shape", "small" if machine.simulated else shape]
    table = machine.run(*command, "--json", results)
    if machine.simulated:
        return REHEARSED
    try:
        reached = share(json.loads(results.read_text()))
    except Failed as failure:
        raise Failed(f"{failure}\n{table}") from None
    return Result("met" if reached >= target else "MISSED", f"{reached:.1%}; target {target:.0%}", table)


def step(machine: Machine, workload: str, steps: int, target: float, vendor_counts: bool) -> Result:
    command = ringlet_command(workload, PROGRAMS, machine.inputs, steps)
    baseline = [sys.executable, BUNDLE / "bench" / "baseline.py", workload, "--device", "cuda"]
    if machine.simulated:
        command += ["--max-steps", 3, "--batch-size", 2, *(["--h", 32] if workload == "toy" else [])]
        baseline += ["--device", "cpu", "--steps", 1]

    # One side's failure leaves the others' times.
    seconds, failures = {}, []
    for side in ("own", "vendor", "PyTorch"):
        try:
            if side == "PyTorch":
                lines = [line for line in machine.run(*baseline).splitlines() if line.startswith("{")]
                seconds[side] = json.loads(lines[-1])["median_step_seconds"]
            else:
                training = machine.train(command, "--kernels", side)
                seconds[side] = training.all("done", "median_step_seconds")[-1]
        except Failed as failure:
            failures.append(f"{side}: {failure}")
    times = [] if machine.simulated else [f"{side} {1e3 * time:.3f} ms" for side, time in seconds.items()]
    if failures:
        return Result("FAILED", ", ".join([*times, failures[0].splitlines()[0]]), "\n".join(failures))
    if machine.simulated:
        return REHEARSED
    ratio = seconds["PyTorch"] / (min(seconds["own"], seconds["vendor"]) if vendor_counts else seconds["own"])
    return Result(
        "met" if ratio >= target else "MISSED", f"{ratio:.2f}x; target {target}x ({', '.join(times)})"
    )


def checks(machine: Machine) -> list[Check]:
    found = [
        Check(f"speed: {name}", partial(kernel, machine, flags, shape, share, target))
        for name, flags, shape, share, target in (
            ("GEMM over cuBLAS", "--op gemm --precision fp32", "4096x4096x4096", share_of_vendor, 0.8),
            ("BF16 GEMM over cuBLAS", "--op gemm_bf16", "4096x4096x4096", share_of_vendor, 0.5),
            ("convolutions over cuDNN", "--op conv --precision fp32", "recipes", share_of_vendor, 0.7),
            ("cross-entropy over a copy", "--op cross_entropy", "6816x50257", share_of_copy, 0.8),
        )
    ]
    for workload, steps, target, vendor_counts in (
        ("linear", 1800, 10, False),
        ("cnn", 400, 2, False),
        ("toy", 500, 2, False),
        ("resnet18", 200, 1.5, False),
        ("mobilenet", 60, 1, True),
        ("gpt2-96", 15, 1, True),
    ):
        if workload in ("linear", "cnn", "toy") or not machine.simulated:
            timing = partial(step, machine, workload, steps, target, vendor_counts)
            found.append(Check(f"speed: {workload} step over PyTorch", timing))
    return found
