"""A name from PyTorch gives its values and gradients. tests/own_models/ops_probe.cpp has the same list."""

import math

import pytest
import torch
import torch.nn.functional as F
from closeness import assert_as_close_as_pytorch
from harness import run
from safetensors.torch import load_file, save_file
from torch import nn

attend = F.scaled_dot_product_attention


def views_and_copies(x, image, ids, matrix, **_):
    return {
        "reshape": image.reshape(2, -1, 3),
        "eight dimensions": image.reshape(1, 2, 3, 2, 1, 7, 3, 3).permute(7, 0, 5, 2, 1, 3, 6, 4) * 2,
        "slice": image[..., -8:100:3],
        "squeeze": x[:, 2:3, :, None].squeeze(),
        "expand": x[:, :1].expand(2, -1, 3, -1),
        "cat": torch.cat([image, 2 * image[:, :0], image[:, 1:]], -3),
        "stack": torch.stack([x, x.exp()], -1),
        "split": x.split([2, 3], -1)[1] * x.split(3, 2)[0],
        "chunk": image.chunk(4, 3)[2],
        "pad": F.pad(image, (1, -2, 0, 3), value=1.5),
        **{f"pad {mode}": F.pad(image, (1, 2, 3, 0), mode) for mode in ("reflect", "replicate", "circular")},
        "flip": image.flip(1, -1),
        "roll": image.roll((-9, 2), (2, 3)),
        "repeat_interleave": x.repeat_interleave(3, 1),
        "gather": x.gather(2, ids[None]),
        "gather pictures": image.gather(1, ids.expand(2, 2, -1, -1)),
        "index_select": image.index_select(2, ids[1]),
        "embedding": F.embedding(ids.reshape(2, 2, 3), matrix),
        "triangles": x.tril(-1) + 2 * x.triu(2),
    }


def arithmetic(x, row, ids, **_):
    hard = F.hardswish(3 * x) + F.hardsigmoid(3 * x)
    return {
        "broadcast": (x - row) / (2 + x[..., :1].sigmoid()) * row[:4, None],
        "comparisons": (x > row) + 2 * (x <= 0) + 4 * ((x < 1) & ~(row >= 0)) + 8 * (x.eq(x) | (x != row)),
        "integers": torch.where(ids == 2, -ids, ids * 3 + torch.arange(3)) - 1,
        "where": torch.where(x > 0, row, x * x),
        "masked_fill": x.masked_fill(row < 0, -2.5),
        "maximum": torch.maximum(x, row) + torch.minimum(x.relu(), torch.zeros(())),
        "clamp": x.clamp(-0.5, 1),
        "pow": x**2 + x**3 + (x * x + 1) ** -1.3 + (x.detach().abs() + 0.5) ** x,
        "roots and logs": (x * x + 1).sqrt() + (x * x + 1).rsqrt() + x.abs().log(),
        "waves": (30 * x).sin() + (30 * x).cos() + x.tanh(),
        "activations": F.silu(3 * x) + F.leaky_relu(x, 0.2) + hard + F.softplus(15 * x),
    }


def reductions_and_products(x, image, matrix, row, **_):
    return {
        "sum": image.sum((0, -1)),
        "mean": image.mean((1, 2), True),
        "var": image.var((0, 2)) + image.var((0, 2), correction=0),
        "amax": (image.relu() * (image < 0.3)).amax((2, 3)) + image.amin((2, 3)),
        "argmax": image.floor().argmax(-2) + image.argmax(),
        "logsumexp": (image * 40).logsumexp((1, 3)),
        "softmax": x.masked_fill(row < 0, -math.inf).softmax(-1),
        "log_softmax": image.log_softmax(1),
        "normalize": F.normalize(x),
        "matmul": x @ x.mT,
        "matmul broadcast": x[:, None] @ image[1, :, :5],
        "matmul vectors": row @ (matrix @ matrix.T @ row) + row @ x.mT,
        "linear on four dimensions": F.linear(image, image[0, 0, :5], row),
    }


def pictures(image, layers, **_):
    signal = image[:, :, 0]
    return {
        "avg_pool2d": F.avg_pool2d(image, (3, 2), (1, 2), 1),
        "pools of a signal": F.max_pool1d(signal, 3)
        + F.avg_pool1d(signal, 3)
        + F.adaptive_avg_pool1d(signal, 3),
        "adaptive_avg_pool2d": F.adaptive_avg_pool2d(image, (3, 11)),
        "adaptive_max_pool2d": F.adaptive_max_pool2d(image, (4, 3)),
        "nearest": F.interpolate(image, (10, 4)),
        "nearest by a factor": F.interpolate(image, scale_factor=1.5),
        "bilinear": F.interpolate(image, (5, 20), mode="bilinear"),
        "bilinear by a factor": F.interpolate(image, scale_factor=1.5, mode="bilinear"),
        "bilinear with corners": F.interpolate(image, scale_factor=2, mode="bilinear", align_corners=True),
        "Conv2d": layers["Conv2d"](image.flip(3)),
        "Conv1d": layers["Conv1d"](signal),
        "ConvTranspose2d": layers["ConvTranspose2d"](image),
        "conv_transpose1d": F.conv_transpose1d(
            signal, signal[0].reshape(6, 3, 3), stride=2, output_padding=1
        ),
        "GroupNorm": layers["GroupNorm"](image + 100),
        "BatchNorm1d": layers["BatchNorm1d"](signal),
    }


def sequences(x, image, row, sees, layers, **_):
    heads = image, image[:, :2], image[:, 2:4]
    start = image.flatten()[:48].reshape(4, 4, 3)
    output, (h, c) = layers["LSTM"](x, (start, -start))
    attention, tokens, memory = layers["MultiheadAttention"], image[:, 0], image[:, 1]
    padding = torch.arange(2)[:, None] + torch.arange(7) > 5
    return {
        "attention": attend(*heads, scale=0.2, enable_gqa=True),
        "causal attention": attend(*heads, is_causal=True, enable_gqa=True),
        "masked attention": attend(*heads, sees, enable_gqa=True),
        "cross attention": attend(x, x[:, 1:], x[:, 1:].exp(), row[None, 2:]),
        "rms_norm": F.rms_norm(x, (5,), row, 1e-6),
        "LSTM": torch.cat([output.flatten(), (h + 2 * c).flatten()]),
        "MultiheadAttention": attention(tokens, tokens, tokens)[0]
        + attention(tokens, memory, memory, padding)[0],
    }


def losses(x, row, ids, **_):
    logits, weight, chances = x.permute(1, 2, 0), row.detach().abs(), x.detach().flip(2).sigmoid()
    soft, gaps = logits.detach().flip(0).softmax(1), ids.masked_fill(ids == 1, -100)
    entropy, binary = F.cross_entropy, F.binary_cross_entropy_with_logits
    return {
        "cross_entropy": entropy(logits, ids),
        "ignored by default": entropy(logits, gaps),
        "weighted": entropy(logits, ids, weight, ignore_index=2, label_smoothing=0.1),
        "unreduced": entropy(logits, gaps, weight, reduction="none"),
        "soft targets": entropy(logits, soft) + entropy(logits, soft, weight, label_smoothing=0.2),
        "binary": binary(40 * x, chances, reduction="none", pos_weight=weight) + binary(x, chances),
        "l1 and mse": F.l1_loss(x, chances) + F.mse_loss(x, chances, reduction="sum"),
    }


def layers_of(saved, dtype):
    layers = {
        "Conv2d": nn.Conv2d(6, 4, (2, 3), (2, 1), (0, 2), (1, 2), 2),
        "Conv1d": nn.Conv1d(6, 9, 3, 2, 2, 2, 3),
        "ConvTranspose2d": nn.ConvTranspose2d(6, 4, 3, 2, 1, (1, 0), 2),
        "GroupNorm": nn.GroupNorm(2, 6),
        "BatchNorm1d": nn.BatchNorm1d(6, track_running_stats=False),
        "LSTM": nn.LSTM(5, 3, 2, bidirectional=True),
        "MultiheadAttention": nn.MultiheadAttention(9, 3, batch_first=True),
    }
    for name, layer in layers.items():
        own = {key.partition(":")[2]: value for key, value in saved.items() if key.startswith(name + ":")}
        layer.load_state_dict(own, strict=True)
        layer.to(dtype)
    return layers


def in_pytorch(data, saved, dtype):
    floats = {
        key: each.to(dtype).clone().requires_grad_() for key, each in data.items() if each.is_floating_point()
    }
    layers, results = layers_of(saved, dtype), {}
    for family in (views_and_copies, arithmetic, reductions_and_products, pictures, sequences, losses):
        for name, y in family(**(data | floats), layers=layers).items():
            results[f"{name}/y"] = y.detach().to(dtype)
            if y.requires_grad:
                upstream = (torch.arange(y.numel()) ** 2 % 17 / 8 - 0.75).reshape(y.shape).to(dtype)
                inputs = floats | dict(layers[name].named_parameters() if name in layers else ())
                gradients = torch.autograd.grad(y, list(inputs.values()), upstream, True, allow_unused=True)
                results |= {
                    f"{name}/d{key}": each
                    for key, each in zip(inputs, gradients, strict=True)
                    if each is not None
                }
    return results


def by_case(results):
    """One vector for each case: a tensor of a few numbers says too little of PyTorch's own error."""
    cases = {}
    for key in sorted(results):
        cases.setdefault(key.partition("/")[0], []).append(results[key].flatten())
    return {name: torch.cat(parts) for name, parts in cases.items()}


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_ops_and_layers_match(built_against_install, tmp_path, device):
    torch.manual_seed(0)
    shapes = {"x": (3, 4, 5), "image": (2, 6, 7, 9), "matrix": (5, 6), "row": (5,)}
    data = {name: torch.randn(shape) for name, shape in shapes.items()}
    data["ids"] = torch.tensor([[4, 0, 1], [2, 2, 3], [1, 4, 4], [0, 3, 2]])
    data["sees"] = (torch.rand(2, 1, 7, 7) < 0.6) & (torch.arange(7)[:, None] != 3)  # query 3 sees nothing
    save_file(data, tmp_path / "data")
    checks = ["--sim-checks"] if device == "sim" else []
    run(built_against_install("ops_probe"), "--device", device, *checks, "--nproc", 1, "--folder", tmp_path)
    saved = load_file(tmp_path / "result")
    ours = {key: value for key, value in saved.items() if "/" in key}
    single, double = (in_pytorch(data, saved, dtype) for dtype in (torch.float32, torch.float64))
    assert {key: value.shape for key, value in ours.items()} == {
        key: value.shape for key, value in double.items()
    }
    assert_as_close_as_pytorch(*map(by_case, (ours, single, double)))
