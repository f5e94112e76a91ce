"""The least time that a training step can take, given the machine's arithmetic and memory bandwidth."""

import math
from dataclasses import dataclass

from inputs import GPT2_BLOCKS, GPT2_TOKENS, GPT2_VOCABULARY, GPT2_WIDTH
from workloads import GPT2_TRAINED_BLOCKS, MOBILENET_STRIDES, MOBILENET_WIDTHS, Workload

OPTIMIZER_BUFFERS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2}


@dataclass(frozen=True)
class Layer:
    weights: int
    multiply_adds: int  # for one sample, in one pass
    inputs: int  # floats for one sample
    trains: bool = True


def linear(inputs: int, outputs: int, rows: int = 1, trains: bool = True) -> Layer:
    return Layer(inputs * outputs, rows * inputs * outputs, rows * inputs, trains)


def conv(inputs: int, outputs: int, side: int, kernel: int, stride: int = 1, groups: int = 1) -> Layer:
    """Taps that fall on padding do not count."""
    taps = sum(0 <= at + tap - kernel // 2 < side for at in range(0, side, stride) for tap in range(kernel))
    pairs = inputs // groups * outputs
    return Layer(pairs * kernel**2, pairs * taps**2, inputs * side**2)


def resnet18(channels: int, side: int, classes: int) -> list[Layer]:
    layers = [conv(channels, 64, side, 7, 2)]
    side = math.ceil(side / 4)
    layers += [conv(64, 64, side, 3)] * 4
    for width in (128, 256, 512):
        layers += [conv(width // 2, width, side, kernel, 2) for kernel in (3, 1)]
        side = math.ceil(side / 2)
        layers += [conv(width, width, side, 3)] * 3
    return [*layers, linear(512, classes)]


def mobilenet(channels: int, side: int, classes: int) -> list[Layer]:
    widths = MOBILENET_WIDTHS["mobilenet"]
    layers = [conv(channels, widths[0], side, 3, 2)]
    side = math.ceil(side / 2)
    for inputs, outputs, stride in zip(widths[:-1], widths[1:], MOBILENET_STRIDES, strict=True):
        layers.append(conv(inputs, inputs, side, 3, stride, groups=inputs))
        side = math.ceil(side / stride)
        layers.append(conv(inputs, outputs, side, 1))
    return [*layers, linear(widths[-1], classes)]


def gpt2() -> list[Layer]:
    """Attention adds under 1% and is left out. A row's last token predicts nothing."""
    rows = GPT2_TOKENS - 1
    blocks = [
        linear(inputs * GPT2_WIDTH, outputs * GPT2_WIDTH, rows, block >= GPT2_BLOCKS - GPT2_TRAINED_BLOCKS)
        for block in range(GPT2_BLOCKS)
        for inputs, outputs in ((1, 3), (1, 1), (1, 4), (4, 1))
    ]
    return [*blocks, linear(GPT2_WIDTH, GPT2_VOCABULARY, rows, trains=False)]


def vit(side: int) -> list[Layer]:
    """Attention's two products count as a layer without weights."""
    width, tokens = 192, (side // 8) ** 2 + 1
    block = [
        linear(inputs * width, outputs * width, tokens)
        for inputs, outputs in ((1, 3), (1, 1), (1, 4), (4, 1))
    ]
    attention = Layer(0, 2 * tokens**2 * width, 3 * tokens * width)
    return [linear(3 * 64, width, tokens - 1), *[*block, attention] * 6]


def unet(side: int) -> list[Layer]:
    stages = ((3, 32, 1), (32, 64, 2), (64, 128, 4), (128, 32, 2), (64, 32, 1))
    layers = [
        conv(channels, outputs, side // shrunk, 3)
        for inputs, outputs, shrunk in stages
        for channels in (inputs, outputs)
    ]
    return [*layers, linear(128, 4 * 64, (side // 4) ** 2), conv(32, 1, side, 1)]


def layers_of(workload: Workload) -> list[Layer]:
    channels, side, classes = workload.images
    width, depth = workload.toy_size
    return {
        "linear": [linear(channels * side**2, classes)],
        "mlp": [linear(channels * side**2, 512), linear(512, classes)],
        "toy": [linear(10, width), *[linear(width, width)] * depth, linear(width, 5)],
        "cnn": [
            conv(channels, 32, side, 3),
            conv(32, 64, side // 2, 3),
            linear(64 * (side // 4) ** 2, 128),
            linear(128, classes),
        ],
        "resnet18": resnet18(channels, side, classes),
        "mobilenet": mobilenet(channels, side, classes),
        "gpt2": gpt2(),
        "vit": vit(side),
        "unet": unet(side),
    }[workload.model]


def step_cost(workload: Workload) -> tuple[int, int, int]:
    """One rank's floating-point operations, the bytes that it moves, and the bytes that it holds."""
    operations = moved = held = 0
    buffers = OPTIMIZER_BUFFERS[workload.optimizer]
    passes_gradient = False  # to its input, because an earlier layer trains
    for layer in layers_of(workload):
        operations += 2 * workload.batch * layer.multiply_adds * (1 + layer.trains + passes_gradient)
        moved += layer.weights * (1 + passes_gradient)
        held += layer.weights
        if layer.trains:
            # The input is kept for the backward pass, and the gradient for the update: each is written and
            # read. The update also reads and writes the weights and the optimizer's buffers.
            kept = workload.batch * layer.inputs + layer.weights
            moved += 2 * kept + 2 * layer.weights * (1 + buffers)
            held += kept + layer.weights * buffers
            passes_gradient = True
    return operations, 4 * moved, 4 * held


def floors(workload: Workload, ranks: int, limits: dict[str, float]) -> tuple[float, float]:
    """The seconds of arithmetic, and of memory traffic. What fits in the last cache needs no traffic."""
    operations, moved, held = (ranks * amount for amount in step_cost(workload))
    outside_cache = max(0, 1 - limits["cache_bytes"] / held)
    return operations / limits["operations_per_second"], moved * outside_cache / limits["bytes_per_second"]
