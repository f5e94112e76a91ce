import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path

import gpu_check
from gpu_check import correctness, speed
from gpu_check.machine import BUNDLE, GRACE_SECONDS, Failed, Machine
from gpu_check.report import Report

SHARE_OF_CORRECTNESS = 0.4  # of the time; what it leaves goes to the timings


def describe(machine: Machine) -> str:
    if machine.simulated:
        device = "A rehearsal on the simulator. Nothing here ran on a GPU, and nothing is a measurement"
    else:
        try:
            device = machine.run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        except Failed:
            device = "nvidia-smi does not work"
    version = (BUNDLE / "VERSION").read_text().strip()
    return f"{'; '.join(device.splitlines())}. {version}. {time.strftime('%Y-%m-%d %H:%M %Z')}."


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check.sh", description=gpu_check.__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"), help="default: %(default)s")
    parser.add_argument("--only", default="", metavar="TEXT", help="the checks whose names contain it")
    parser.add_argument("--minutes", type=float, default=7.8, help="the limit on it all (%(default)s)")
    options = parser.parse_args()
    start, seconds = time.monotonic(), 60 * options.minutes - GRACE_SECONDS

    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine("sim" if (BUNDLE / "doubles").exists() else "cuda", Path(scratch))
        together, alone = (
            [check for check in part.checks(machine) if options.only in check.name]
            for part in (correctness, speed)
        )
        if not together and not alone:
            parser.error(f"no check has {options.only!r} in its name")
        try:
            report = Report(options.report, describe(machine), together + alone)
        except OSError as error:
            parser.error(f"cannot write {options.report}: {error.strerror}")

        machine.deadline = start + seconds * (SHARE_OF_CORRECTNESS if alone else 1)
        with ThreadPoolExecutor(max(1, len(sched_getaffinity(0)) // 2)) as pool:
            pool.map(report.carry_out, together)
        # A check that hangs takes at most three times its share of what is left.
        for index, check in enumerate(alone):
            left = start + seconds - time.monotonic()
            machine.deadline = time.monotonic() + left * min(1, 3 / (len(alone) - index))
            report.carry_out(check)

    print(f"The report is in {options.report}")
    return 1 if report.has_failures() else 0


sys.exit(main())
