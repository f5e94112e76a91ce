"""However a loss is written and its batch is dealt out, its gradient is PyTorch's for the global batch."""

import pytest
import torch
from closeness import assert_as_close_as_pytorch
from harness import run, write_digits
from safetensors.torch import load_file
from torch.nn import functional

PARAMETERS = ("hidden.weight", "norm.weight", "norm.bias", "head.weight", "head.bias")


def gradients_in_pytorch(saved, digits, dtype):
    def read(name, header):
        return torch.tensor(list((digits / name).read_bytes()[header:]))

    images = read("train-images-idx3-ubyte", 16).view(-1, 16).to(dtype) / 255
    batches = list(zip(images.split(5), read("train-labels-idx1-ubyte", 8).split(5), strict=True))
    weights = [saved[name].to(dtype).requires_grad_() for name in PARAMETERS]
    hidden, scale, shift, head, bias = weights

    def net(x, training=True):
        running = torch.zeros(6, dtype=dtype), torch.ones(6, dtype=dtype)
        normalized = functional.batch_norm(x @ hidden.T, *running, scale, shift, training)
        return functional.linear(functional.gelu(normalized), head, bias)

    def plain(x, y, **options):
        return functional.cross_entropy(net(x), y, **options)

    gradients = {}
    for step, (x, y) in enumerate(batches):
        losses = {
            "plain": plain(x, y),
            "counted": plain(x, y),
            "composed": 0.5 * plain(x, y) + net(x).square().mean(),
            "penalty": plain(x, y) + 0.1 * head.square().sum(),
            "counted_penalty": plain(x, y) + 0.1 * head.square().sum(),
            "counted_less_mean": plain(x, y) - net(x).square().mean(),
            "by_hand": net(x).square().sum() / len(x),
            "made_on_the_host": net(x).square().mean(),
            "two_batches": plain(*batches[max(step - 1, 0)]) + plain(x, y),
            "smoothed": plain(x, y, label_smoothing=0.2),
            "accumulated": functional.cross_entropy(net(x, training=False), y),
        }
        for kind, loss in losses.items():
            for name, gradient in zip(PARAMETERS, torch.autograd.grad(loss, weights), strict=True):
                gradients[f"{kind}.{step}.{name}"] = gradient
    return gradients


def by_loss_and_step(gradients):
    """One vector for each backward pass: a tensor of six numbers says too little of PyTorch's own error."""
    passes = {".".join(name.split(".")[:2]) for name in gradients}
    return {key: torch.cat([gradients[f"{key}.{name}"].flatten() for name in PARAMETERS]) for key in passes}


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_gradients_are_those_of_the_global_batch(tmp_path, device, ranks):
    # The last step has two samples, so one of three ranks has none.
    digits = write_digits(tmp_path, train=12, side=4)
    run("loss_probe", "--device", device, "--nproc", ranks, "--data", digits, "--out", tmp_path / "result")
    saved = load_file(tmp_path / "result")
    ours = {name: tensor for name, tensor in saved.items() if name not in PARAMETERS}
    single, double = (gradients_in_pytorch(saved, digits, dtype) for dtype in (torch.float32, torch.float64))
    assert_as_close_as_pytorch(*map(by_loss_and_step, (ours, single, double)))
