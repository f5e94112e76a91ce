"""Writes the fuzzer's first inputs into this folder, with PyTorch, NumPy and pickle.

Each file of weights holds the tensors of `tensors()`. ringlet.safetensors is not made here:
targets_test.cpp checks that it is what Ringlet writes.

usage: PYTHONPATH=tests/support python tests/fuzz/seeds/make.py
"""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch_tar import save_as_tar

HERE = Path(__file__).parent


def tensors() -> dict[str, torch.Tensor]:
    numbers = torch.arange(12.0)
    return {
        "dense": numbers.view(3, 4),
        "strided": numbers.view(3, 4).t()[1:],
        "half": (numbers[:3] / 4).half(),
        "count": torch.tensor(7),
        "empty": torch.zeros(0, 2),
    }


def write_weights() -> None:
    checkpoint = {"epoch": 2**40, "lr": 0.1, "notes": [None, True, b"x", {1}], "state_dict": tensors()}
    # With checksums, nearly every mutation would be caught before the pickle is read.
    torch.serialization.set_crc32_options(False)
    torch.save(checkpoint, HERE / "zip.pth")
    torch.save(checkpoint, HERE / "protocol5.pth", pickle_protocol=5)
    torch.save(checkpoint, HERE / "old.pth", _use_new_zipfile_serialization=False)
    save_as_tar({"state_dict": tensors()}, HERE / "tar.pth")

    torch.serialization.set_crc32_options(True)
    torch.save(checkpoint, HERE / "deflated.pth")
    with zipfile.ZipFile(HERE / "deflated.pth") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(HERE / "deflated.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)

    flat = {f"state_dict.{name}": tensor.contiguous().clone() for name, tensor in tensors().items()}
    save_file(flat, HERE / "tensors.safetensors", {"format": "pt"})


def write_arrays() -> None:
    pixels = np.arange(0, 300, 50, dtype=np.uint8).reshape(2, 3)
    np.save(HERE / "fortran.npy", np.asfortranarray(np.arange(-6, 6, dtype=">i2").reshape(2, 3, 2)))
    np.save(HERE / "words.npy", np.array(["pêche", "猫", ""]))
    arrays = {
        "x": pixels,
        "half": np.array([0.5, -2], np.float16),
        "scalar": np.uint64(2**63),
        "bytes": np.array([b"ant", b"b"]),
        "empty": np.zeros((0, 3)),
    }
    np.savez(HERE / "arrays.npz", **arrays)
    np.savez_compressed(HERE / "deflated.npz", **arrays)

    labels = np.array([7, 300], ">i4")
    batches = {
        2: {b"data": pixels, b"labels": list(labels), b"": 0},
        4: {"data": np.asfortranarray(pixels), "labels": labels},
        5: {"data": np.asfortranarray(pixels), "labels": labels.tolist()},
    }
    for protocol, batch in batches.items():
        (HERE / f"protocol{protocol}.pickle").write_bytes(pickle.dumps(batch, protocol))
    # The opcodes of CIFAR's own files, in which bytes are Python 2's strings.
    python2 = (
        b"\x80\x02}q\x01(U\x04dataq\x02cnumpy.core.multiarray\n_reconstruct\nq\x03cnumpy\nndarray\nq\x04K\x00\x85"
        b"U\x01b\x87Rq\x05(K\x01K\x02K\x03\x86cnumpy\ndtype\nq\x06U\x02u1K\x00K\x01\x87Rq\x07(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x06\0\0\0%stbU\x06labelsq\x08]q\t(K\x07M,\x01eu."
    ) % pixels.tobytes()
    assert (pickle.loads(python2, encoding="latin1")["data"] == pixels).all()
    (HERE / "python2.pickle").write_bytes(python2)


if __name__ == "__main__":
    write_weights()
    write_arrays()
