"""Damage in a file of weights ends with status 2 and the file's name, whichever flag reads it."""

import json
import math
import resource
import shutil
import struct
import zipfile

import pytest
from harness import ROOT, run, write_digits
from picture_sets import ONE_RANK, write_picture

USES = ["train", "eval", "predict"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_digits(folder / "digits", train=20, test=10, side=8)
    write_picture(folder / "picture.png", 0, channels=1)
    run("mnist_ddp", *ONE_RANK, "--data", folder / "digits", "--epochs", 1, "--out", folder / "run")
    return folder


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))


def refusal(use, weights, trained):
    flags = {
        "train": ("--data", trained / "digits", "--out", weights.parent / "out"),
        "eval": ("--data", trained / "digits", "--eval"),
        "predict": ("--predict", trained / "picture.png"),
    }[use]
    message = run("mnist_ddp", *ONE_RANK, "--init", weights, *flags, status=2, preexec_fn=cap_memory).stderr
    assert str(weights) in message
    return message


def parts(path):
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def rewrite(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", ["checkpoint.safetensors", "model.safetensors"])
def test_a_flipped_bit(name, use, trained, tmp_path):
    content = bytearray((trained / "run" / name).read_bytes())
    content[-4] ^= 1
    (tmp_path / name).write_bytes(content)
    assert "does not match its checksum" in refusal(use, tmp_path / name, trained)


@pytest.mark.parametrize("key", [b"ringlet.checkpoint_format", b"ringlet.checksum"])
def test_a_flipped_bit_in_a_key_of_a_released_checkpoint(key, trained, tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    shutil.copy(ROOT / "tests/fixtures/checkpoint_format_1/checkpoint.safetensors", path)
    path.write_bytes(path.read_bytes().replace(key, key[:-1] + bytes([key[-1] ^ 1])))
    assert "does not match its checksum" in refusal("train", path, trained)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_weights_that_are_not_finite(value, use, trained, tmp_path):
    header, data = parts(trained / "run" / "model.safetensors")
    path = rewrite(tmp_path / "diverged.safetensors", header, data[:-4] + struct.pack("<f", value))
    assert "is not finite" in refusal(use, path, trained)


@pytest.mark.parametrize(
    "change",
    [
        {"classes": "{"},
        {"classes": "[1, 2]"},
        {"classes": '["a"]'},
        {"model": "vgg"},
        {"preprocessing": "[]"},
    ],
    ids=str,
)
def test_a_wrong_value_in_the_metadata(change, trained, tmp_path):
    header, data = parts(trained / "run" / "model.safetensors")
    header["__metadata__"] |= change
    refusal("predict", rewrite(tmp_path / "edited.safetensors", header, data), trained)


def test_a_size_in_the_metadata_is_checked_before_the_model_is_made(trained, tmp_path):
    header, data = parts(trained / "run" / "model.safetensors")
    steps = json.loads(header["__metadata__"]["preprocessing"]) | {"height": 16000, "width": 16000}
    header["__metadata__"]["preprocessing"] = json.dumps(steps)
    assert "out of memory" not in refusal(
        "predict", rewrite(tmp_path / "edited.safetensors", header, data), trained
    )


def test_control_codes_in_a_name_are_escaped(trained, tmp_path):
    header, data = parts(trained / "run" / "model.safetensors")
    header["\x1b[2Jpêche"] = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    message = refusal("eval", rewrite(tmp_path / "edited.safetensors", header, data), trained)
    assert r"'\x1b[2Jpêche'" in message


def test_a_storage_that_cannot_fit_is_not_unpacked(trained, tmp_path):
    header, _ = parts(trained / "run" / "model.safetensors")
    del header["__metadata__"]
    # As torch.save writes a state_dict whose tensors are all views of the storage "0".
    views = b"".join(
        b"U%c%sctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010tQK\0"
        % (len(name), name.encode())
        + b"(%st(%sttR" % (b"".join(b"I%d\n" % size for size in entry["shape"]), b"K\0" * len(entry["shape"]))
        for name, entry in header.items()
    )
    with zipfile.ZipFile(tmp_path / "vast.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vast/data.pkl", b"\x80\x02}(%su." % views)
        archive.writestr("vast/data/0", bytes(100))
        archive.getinfo("vast/data/0").file_size = 4 << 30
    assert "'vast/data/0' needs 4.0 GiB of memory" in refusal("train", tmp_path / "vast.pth", trained)
