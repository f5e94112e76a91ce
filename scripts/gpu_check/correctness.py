"""The checks that need no quiet machine: tests, sanitizers and training."""

import re
from functools import partial

from workloads import ringlet_command

from gpu_check.machine import PROGRAMS, Failed, Machine
from gpu_check.report import Check, Result

# Large enough for a wrong gradient to show in the next loss.
TELLING_STEPS = {"cnn": ("sgd", 0.1), "resnet18": ("sgd", 0.001), "gpt2": ("adamw", 0.01)}


def suite(machine: Machine, name: str, *flags: str, under: tuple[str, ...] = ()) -> Result:
    output = machine.run(*under, PROGRAMS / f"{name}_{machine.device}_test", *flags, seconds=600)
    passed = re.findall(r"assertions: *(\d+)", output)
    if not passed or "there is no GPU" in output or int(passed[-1]) == 0:
        raise Failed(f"nothing was tested\n{output}")
    return Result("ok", f"{passed[-1]} assertions")


def sanitized(machine: Machine, tool: str) -> Result:
    sanitizer = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "10")
    return suite(machine, "ops", "--subcase=own*", under=sanitizer)


def recipe_shapes(machine: Machine) -> Result:
    command = [PROGRAMS / "kernel_bench", "--device", machine.device, "--check", "--rung", "chosen,vendor"]
    output = machine.run(*command, "--shape", "small" if machine.simulated else "recipes", seconds=600)
    return Result("ok", output.splitlines()[-1])


def accuracy(machine: Machine, flags: str, ranks: int, least: float, most: float) -> Result:
    """The recipe on all of MNIST. The simulator gets only a start of it, and has to beat guessing."""
    if machine.simulated:
        flags, least, most = flags + " --max-steps 30", 30, 100
    command = [PROGRAMS / "mnist_ddp", "--data", machine.inputs.digits()]
    training = machine.train(command, *flags.split(), ranks=ranks)
    percent = 100 * training.all("eval", "correct")[-1] / training.all("eval", "total")[-1]
    return Result("ok" if least <= percent <= most else "FAILED", f"{percent:.2f}%, due {least}% to {most}%")


def losses(machine: Machine, workload: str, flags: str, ranks: int, tolerance: float) -> Result:
    """A few steps beside the CPU's, which the parity tests compare with PyTorch's."""
    batch = 2 if workload == "gpt2" or machine.simulated else 32
    command = ringlet_command(workload, PROGRAMS, machine.inputs, steps=3)
    command = [word for word in command if word != "--no-sync-bn"]
    optimizer, lr = TELLING_STEPS[workload]
    command += ["--optimizer", optimizer, "--lr", lr, "--log-every", 1, "--threads", 2]
    due = machine.train(command, "--device", "cpu", "--batch-size", batch).all("step", "loss")
    ours = machine.train(command, *flags.split(), "--batch-size", batch // ranks, ranks=ranks)
    errors = [abs(got / wanted - 1) for got, wanted in zip(ours.all("step", "loss"), due, strict=True)]
    verdict = "ok" if all(error <= tolerance for error in errors) else "FAILED"
    return Result(verdict, f"differ by {max(errors):.1e} of their size, at most {tolerance:.0e}")


def replay(machine: Machine, kernels: str, ranks: int) -> Result:
    command = [PROGRAMS / "dropout_trainer", "--data", machine.inputs.digits(), "--kernels", kernels]
    command += ["--samples", 13, "--batch-size", 4 // ranks, "--epochs", 3, "--bucket-mb", 0]
    replayed = machine.train(command, ranks=ranks)
    plain = machine.train(command, "--no-graph", ranks=ranks)
    passes = [
        int(re.findall(r"forward passes on the host: (\d+)", run.output)[0]) for run in (replayed, plain)
    ]
    if passes[0] >= passes[1]:
        raise Failed(f"the steps were not replayed\n{replayed.output}")
    if len({(run.folder / "model.safetensors").read_bytes() for run in (replayed, plain)}) > 1:
        raise Failed(f"the weights differ\n{replayed.all('step', 'loss')}\n{plain.all('step', 'loss')}")
    return Result("ok", "the same weights as with --no-graph")


def checks(machine: Machine) -> list[Check]:
    """The longest come first, since several run at once."""
    found = [
        Check("tests: op table", partial(suite, machine, "ops")),
        Check("tests: the recipes' shapes", partial(recipe_shapes, machine)),
        Check("tests: every rung", partial(suite, machine, "kernels")),
        Check("tests: Backend", partial(suite, machine, "backend")),
    ]
    if not machine.simulated:  # which has checks of its own
        found.append(Check("tests: intrinsics", partial(suite, machine, "intrinsics")))
        tools = ("memcheck", "racecheck", "synccheck")
        found += [Check(f"sanitizer: {tool}", partial(sanitized, machine, tool)) for tool in tools]

    for name, flags, ranks, least, most in (
        ("linear, 2 NCCL ranks", "", 2, 90.4, 91.5),
        ("linear, 1 rank", "--batch-size 64 --lr 0.02", 1, 90.4, 91.5),
        *([] if machine.simulated else [("cnn, 1 rank", "--model cnn --epochs 3", 1, 98.2, 100)]),
    ):
        found.append(Check(f"accuracy: {name}", partial(accuracy, machine, flags, ranks, least, most)))
    for kernels, ranks in (("own", 1), ("own", 2), ("vendor", 1)):
        found.append(Check(f"replay: {kernels}, --nproc {ranks}", partial(replay, machine, kernels, ranks)))
    for workload, flags, ranks, tolerance in (
        ("cnn", "--kernels own", 2, 1e-4),
        ("cnn", "--kernels vendor", 1, 1e-4),
        ("cnn", "--precision tf32", 1, 1e-3),
        ("cnn", "--precision bf16", 1, 3e-3),
        ("resnet18", "--kernels own", 2, 1e-3),
        ("resnet18", "--kernels vendor", 1, 1e-3),
        ("gpt2", "--kernels own", 2, 1e-5),
    ):
        if workload == "cnn" or not machine.simulated:
            name = f"losses beside the CPU's: {workload} {flags} --nproc {ranks}"
            found.append(Check(name, partial(losses, machine, workload, flags, ranks, tolerance)))
    return found
