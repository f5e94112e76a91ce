"""Recipes with all of the optimizer's flags at once, against PyTorch's single process."""

import copy
import math

import models
import pytest
import torch
import torch.nn.functional as F
from closeness import assert_as_close_as_pytorch
from harness import events, run, write_digits
from safetensors.torch import load_file, save_file
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

# The ranks cannot divide the global batch, and an epoch's last step is smaller.
SAMPLES, GLOBAL_BATCH, SIDE, STEPS = 37, 11, 12, 10
RATE, LEAST_RATE, WARMUP, DECAY, SMOOTHING = 0.05, 0.005, 2, 0.1, 0.1

RECIPES = {
    "nesterov": (
        ["--optimizer", "sgd", "--momentum", 0.9, "--nesterov"],
        lambda groups: torch.optim.SGD(groups, lr=RATE, momentum=0.9, nesterov=True),
        0,
        "conv1",
    ),
    "adamw with an average": (
        ["--optimizer", "adamw", "--betas", "0.8,0.95", "--ema", 0.7],
        lambda groups: torch.optim.AdamW(groups, lr=RATE, betas=(0.8, 0.95)),
        0.7,
        # Winograd's rounding reaches filter taps whose true gradient is 0, and Adam makes whole steps of it.
        "conv",
    ),
}


def warmup_cosine(step):
    if step < WARMUP:
        return step / WARMUP
    floor = LEAST_RATE / RATE
    return floor + (1 - floor) * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))) / 2


def train_in_pytorch(model, digits, dtype, make_optimizer, ema, frozen, spared_rank=1):
    def content(name, skip):
        return torch.frombuffer(bytearray((digits / name).read_bytes()), dtype=torch.uint8)[skip:]

    images = content("train-images-idx3-ubyte", 16).reshape(-1, 1, SIDE, SIDE).to(dtype) / 255
    labels = content("train-labels-idx1-ubyte", 8).long()
    batches = list(zip(images.split(GLOBAL_BATCH), labels.split(GLOBAL_BATCH), strict=True))

    model = copy.deepcopy(model).to(dtype)
    for name, tensor in model.named_parameters():
        tensor.requires_grad_(not name.startswith(frozen))
    groups = [
        {
            "params": [tensor],
            "weight_decay": DECAY * (tensor.dim() != spared_rank),
            "lr": RATE * (0.5 if "fc1" in name else 1),
        }
        for name, tensor in model.named_parameters()
    ]
    optimizer = make_optimizer(groups)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warmup_cosine)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(ema), use_buffers=True)
    losses = []
    for step in range(STEPS):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y, label_smoothing=SMOOTHING)
        loss.backward()
        optimizer.step()
        schedule.step()
        average.update_parameters(model)
        losses.append(loss.detach())
    return {"losses": torch.stack(losses), **(average.module if ema else model).state_dict()}


@pytest.mark.parametrize("recipe", RECIPES)
def test_ten_steps_on_two_ranks(tmp_path, recipe):
    more, make_optimizer, ema, frozen = RECIPES[recipe]
    digits = write_digits(tmp_path / "digits", train=SAMPLES, test=11, side=SIDE)
    torch.manual_seed(0)
    model = models.build("cnn", side=SIDE)
    save_file(model.state_dict(), tmp_path / "init.safetensors")
    (tmp_path / "recipe.toml").write_text(
        f"""
        model = "cnn"
        steps = {STEPS}
        global_batch = {GLOBAL_BATCH}
        lr = {RATE}
        lr_type = "warmup-cosine"
        warmup = {WARMUP / STEPS}
        min_lr = {LEAST_RATE}
        wd = {DECAY}
        no_decay_1d = true
        label_smoothing = {SMOOTHING}
        freeze = ["{frozen}*"]
        lr_scale = ["fc1.*=0.5"]
        """
    )
    flags = ["--device", "cpu", "--nproc", 2, "--threads", 1, "--data", digits, "--no-shuffle", *more]
    flags += ["--config", tmp_path / "recipe.toml", "--init", tmp_path / "init.safetensors"]
    run("mnist_ddp", *flags, "--out", tmp_path / "run")

    losses = torch.tensor([event["loss"] for event in events(tmp_path / "run", "step")])
    ours = {"losses": losses, **load_file(tmp_path / "run" / "model.safetensors")}
    assert torch.equal(ours["conv1.weight"], model.conv1.weight)

    def references(**fault):
        kinds = (torch.float32, torch.float64)
        return [train_in_pytorch(model, digits, kind, make_optimizer, ema, frozen, **fault) for kind in kinds]

    assert_as_close_as_pytorch(ours, *references())
    with pytest.raises(AssertionError):
        assert_as_close_as_pytorch(ours, *references(spared_rank=None))
