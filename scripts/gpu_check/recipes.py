"""A training step of each recipe beside PyTorch's. The simulator takes small sizes, and keeps no figure."""

import json
import sys
from dataclasses import dataclass
from functools import partial

from workloads import WORKLOADS, ringlet_command

from gpu_check.machine import PROGRAMS, Failed, Machine
from gpu_check.modes import MODES
from gpu_check.report import REHEARSED, Result
from gpu_check.schedule import Check, Stage

SIDES = [(kernels, precision) for precision in ("fp32", "bf16") for kernels in ("own", "vendor")]


@dataclass(frozen=True)
class Recipe:
    workload: str
    steps: int
    target: float  # over eager PyTorch, both in fp32
    seconds: float  # of its check
    vendor_counts: bool = False


RECIPES = (
    Recipe("linear", 1800, 10, 35),
    Recipe("cnn", 400, 2, 35),
    Recipe("toy", 500, 2, 35),
    Recipe("resnet18", 200, 1.5, 55),
    Recipe("mobilenet", 60, 1, 60, vendor_counts=True),
    Recipe("gpt2-96", 15, 1, 110, vendor_counts=True),
)


def time_pytorch(
    machine: Machine, workload: str, modes: list[str], *flags: object
) -> tuple[dict[str, float], list[str]]:
    """The seconds of the modes that ended, and what went wrong with the others."""
    command = [sys.executable, "-m", "gpu_check.peer", workload, *modes, *flags]
    if machine.simulated:
        command += ["--device", "cpu", "--steps", 1]
        command += ["--small-gpt2", machine.inputs.gpt2()] if WORKLOADS[workload].model == "gpt2" else []
    try:
        output = evidence = machine.run(*command, TORCHINDUCTOR_CACHE_DIR=str(machine.scratch / "inductor"))
    except Failed as failure:
        output, evidence = failure.output, str(failure)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith('{"mode"')]
    seconds = {line["mode"]: line["seconds"] for line in lines}
    missing = [mode for mode in modes if mode not in seconds]
    return seconds, [f"PyTorch lacks {'; '.join(missing)}\n{evidence[-8000:]}"] if missing else []


def fill_cache(workload: str, mode: str, machine: Machine) -> Result:
    """torch.compile takes up to minutes, so the recipes compile side by side before any is timed."""
    if failures := time_pytorch(machine, workload, [mode], "--steps", 1)[1]:
        raise Failed(failures[0])
    return Result("ok", "compiled")


def compare(recipe: Recipe, ours: dict[tuple[str, str], float], theirs: dict[str, float]) -> tuple[str, str]:
    """The verdict on the target, and the speed-ups. Each needs only the times that it names."""
    verdict, phrases = "MISSED", []
    counted = [ours[side] for side in SIDES[: 2 if recipe.vendor_counts else 1] if side in ours]
    if counted and "eager" in theirs:
        ratio = theirs["eager"] / min(counted)
        verdict = "met" if ratio >= recipe.target else "MISSED"
        phrases.append(f"{ratio:.2f}x eager, target {recipe.target}x")
    for precision in ("fp32", "bf16"):
        sides = {kernels: seconds for (kernels, used), seconds in ours.items() if used == precision}
        modes = {
            mode: seconds for mode, seconds in theirs.items() if MODES[mode].autocast == (precision == "bf16")
        }
        if sides and modes:
            side, mode = min(sides, key=sides.__getitem__), min(modes, key=modes.__getitem__)
            phrases.append(
                f"in {precision}, {side} is {modes[mode] / sides[side]:.2f}x PyTorch's best ({mode})"
            )
    return verdict, "; ".join(phrases)


def step(recipe: Recipe, machine: Machine) -> Result:
    """One side's failure leaves the others' times."""
    command = ringlet_command(recipe.workload, PROGRAMS, machine.inputs, recipe.steps)
    sides = SIDES
    if machine.simulated:
        command += ["--max-steps", 2, "--batch-size", 2, *(["--h", 32] if recipe.workload == "toy" else [])]
        sides = [SIDES[0], SIDES[-1]]

    ours, failures = {}, []
    for kernels, precision in sides:
        try:
            short = machine.within(machine.seconds_left() / 4)
            training = short.train(command, "--kernels", kernels, "--precision", precision)
            ours[kernels, precision] = training.all("done", "median_step_seconds")[-1]
        except Failed as failure:
            failures.append(f"{kernels} {precision}: {failure}")
    theirs, their_failures = time_pytorch(machine, recipe.workload, list(MODES))
    failures += their_failures
    causes = [failure.splitlines()[0] for failure in failures]
    if machine.simulated:
        return Result("FAILED", "; ".join(causes), "\n".join(failures)) if failures else REHEARSED

    verdict, speedups = compare(recipe, ours, theirs)
    times = {f"Ringlet, {' '.join(side)}": seconds for side, seconds in ours.items()}
    times |= {f"PyTorch, {mode}": seconds for mode, seconds in theirs.items()}
    table = [f"{1e3 * seconds:10.3f} ms  {name}" for name, seconds in times.items()]
    summary = "; ".join(filter(None, [speedups, *causes]))
    return Result("FAILED" if failures else verdict, summary, "\n".join(table + failures))


def stages(machine: Machine) -> list[Stage]:
    recipes = [one for one in RECIPES if not (machine.simulated and one.workload == "mobilenet")]
    compiled = [
        Check(
            f"speed: {one.workload} step, preparing {mode}",
            20 + one.seconds,
            partial(fill_cache, one.workload, mode),
        )
        for one in recipes
        for mode in MODES
        if MODES[mode].compiled and not machine.simulated
    ]
    timed = [
        Check(f"speed: {one.workload} step over PyTorch", one.seconds, partial(step, one)) for one in recipes
    ]
    return [Stage(compiled, together=True), Stage(timed)]
