"""--init takes what PyTorch really writes, and PyTorch takes what Ringlet writes."""

import argparse
import os
import zipfile

import harness
import models
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch_tar import save_as_tar


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return harness.write_digits(tmp_path_factory.mktemp("digits"), train=10, test=10, side=8)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return models.build("cnn", side=8)


def start_from(path, digits, status=0):
    """At a learning rate of 0, the weights that are saved are those that were loaded."""
    flags = ("--model", "cnn", "--device", "cpu", "--nproc", 1, "--max-steps", 1, "--lr", 0, "--no-eval")
    out = path.parent / "run"
    return harness.run("mnist_ddp", *flags, "--data", digits, "--init", path, "--out", out, status=status)


def loaded(path, digits):
    start_from(path, digits)
    return load_file(path.parent / "run" / "model.safetensors")


def assert_same(got, wanted):
    assert got.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert got[name].dtype == torch.float32
        assert torch.equal(got[name], tensor.float()), name


def prefixed(prefix, model):
    return {prefix + name: tensor for name, tensor in model.state_dict().items()}


def training_checkpoint(model):
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.rand(2, 1, 8, 8)).sum().backward()
    optimizer.step()
    return {
        "epoch": 3,
        "best": torch.tensor(0.5),
        "args": argparse.Namespace(lr=0.1),
        "random": torch.get_rng_state(),
        "state_dict": torch.nn.DataParallel(model).state_dict(),
        "optimizer": optimizer.state_dict(),
    }


def views_of_one_buffer(model):
    vector = torch.nn.utils.parameters_to_vector(model.parameters())
    torch.nn.utils.vector_to_parameters(vector, model.parameters())
    return model.state_dict()


def with_attributes(model):
    state = dict(model.named_parameters())
    state["fc2.bias"] = state["fc2.bias"].detach()
    for tensor in state.values():
        tensor.note = "kept by pickle"
    return state


CONTENTS = {
    "state_dict": lambda model: model.state_dict(),
    "compiled": lambda model: prefixed("_orig_mod.module.", model),
    "checkpoint": training_checkpoint,
    "lightning": lambda model: {"state_dict": prefixed("model.", model), "callbacks": {}},
    "list": lambda model: [model.state_dict(), 7],
    "whole_module": lambda model: model,
    "attributes": with_attributes,
    "channels_last": lambda model: model.to(memory_format=torch.channels_last).state_dict(),
    "one_buffer": views_of_one_buffer,
    "f16": lambda model: model.half().state_dict(),
    "bf16": lambda model: model.bfloat16().state_dict(),
    "f64": lambda model: model.double().state_dict(),
}


@pytest.mark.parametrize("as_zip", [True, False], ids=["zip", "old"])
@pytest.mark.parametrize("kind", CONTENTS)
def test_torch_save(kind, as_zip, model, digits, tmp_path):
    path = tmp_path / "weights.pth.tar"
    torch.save(CONTENTS[kind](model), path, _use_new_zipfile_serialization=as_zip)
    assert_same(loaded(path, digits), model.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_safetensors_under_any_name(dtype, model, digits, tmp_path):
    save_file(prefixed("module.", model.to(dtype)), tmp_path / "weights.bin")
    saved = loaded(tmp_path / "weights.bin", digits)
    assert_same(saved, model.state_dict())
    model.load_state_dict(saved, strict=True)


def test_the_tar_form(model, digits, tmp_path):
    path = tmp_path / "weights.pth"
    save_as_tar(model.to(memory_format=torch.channels_last).state_dict(keep_vars=True), path)
    assert_same(torch.load(path, weights_only=False), model.state_dict())
    assert_same(loaded(path, digits), model.state_dict())


@pytest.mark.parametrize("writer", ["timm", "torchvision"])
def test_the_moving_average_is_taken(writer, model, digits, tmp_path):
    raw = models.build("cnn", side=8).state_dict()
    averaged = torch.optim.swa_utils.AveragedModel(model).state_dict()
    contents = {
        "timm": {"arch": "cnn", "state_dict": raw, "state_dict_ema": model.state_dict()},
        "torchvision": {"model": raw, "model_ema": averaged},
    }
    torch.save(contents[writer], tmp_path / "last.pth.tar")
    assert_same(loaded(tmp_path / "last.pth.tar", digits), model.state_dict())


@pytest.mark.parametrize("head", [None, "classifier.1"])
def test_a_backbone_gets_a_fresh_head(head, model, digits, tmp_path):
    body = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("fc2.")}
    torch.save({**body, **(prefixed(f"{head}.", model.fc2) if head else {})}, tmp_path / "weights.pth")
    saved = loaded(tmp_path / "weights.pth", digits)
    assert_same({name: saved[name] for name in body}, body)
    assert saved["fc2.weight"].shape == (10, 128)


def test_weights_that_a_script_changed_load_with_their_old_metadata(model, digits, tmp_path):
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    changed = {name: tensor / 2 for name, tensor in loaded(tmp_path / "weights.pth", digits).items()}
    with safe_open(tmp_path / "run" / "model.safetensors", "pt") as file:
        metadata = file.metadata()
    assert "ringlet.checksum" in metadata
    (tmp_path / "second").mkdir()
    save_file(changed, tmp_path / "second" / "changed.safetensors", metadata)
    assert_same(loaded(tmp_path / "second" / "changed.safetensors", digits), changed)


def test_zip64_fields(model, digits, tmp_path, monkeypatch):
    """Archives over 4 GiB keep their sizes and offsets in extra fields."""
    torch.save(model.state_dict(), tmp_path / "small.pth")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(tmp_path / "small.pth") as small, zipfile.ZipFile(tmp_path / "big.pth", "w") as big:
        for name in small.namelist():
            big.writestr(name, small.read(name))
    assert_same(loaded(tmp_path / "big.pth", digits), model.state_dict())


def test_nothing_in_a_file_runs(model, digits, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"extra": MakesFolder(), "model": model.state_dict()}, tmp_path / "weights.pth")
    assert_same(loaded(tmp_path / "weights.pth", digits), model.state_dict())
    assert not (tmp_path / "ran").exists()


def test_another_head_is_replaced(digits, tmp_path):
    state = models.build("cnn", classes=1000, side=8).state_dict()
    torch.save(state, tmp_path / "weights.pth")
    result = start_from(tmp_path / "weights.pth", digits)
    assert "1000 outputs, not 10" in result.stdout + result.stderr
    saved = load_file(tmp_path / "run" / "model.safetensors")
    assert saved["fc2.weight"].shape == (10, 128)
    assert torch.equal(saved["fc1.weight"], state["fc1.weight"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"conv1.weight": torch.zeros(32, 1, 5, 5)},
            "shape [32, 1, 5, 5], but the model needs [32, 1, 3, 3]",
        ),
        ({"fc1.bias": None}, "'fc1.bias' [128]"),
        ({"fc3.bias": torch.zeros(4)}, "'fc3.bias' [4]"),
        ({"fc1.bias": torch.zeros(128, dtype=torch.complex64)}, "not supported ('ComplexFloatStorage')"),
        ({"fc1.bias": torch.zeros(128).to_sparse()}, "not supported ('_rebuild_sparse_tensor')"),
    ],
)
def test_a_mismatch_is_named(change, message, model, digits, tmp_path):
    torch.save({**model.state_dict(), **change}, tmp_path / "weights.pth")
    assert message in start_from(tmp_path / "weights.pth", digits, status=2).stderr


def test_a_changed_byte_is_noticed(model, digits, tmp_path):
    path = tmp_path / "weights.pth"
    torch.save(model.state_dict(), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert "does not match its checksum" in start_from(path, digits, status=2).stderr
