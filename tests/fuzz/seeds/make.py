"""Writes the fuzzer's first inputs into this folder with PyTorch. Each holds the tensors of `tensors()`."""

import zipfile
from pathlib import Path

import torch
from safetensors.torch import save_file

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


def main() -> None:
    checkpoint = {"epoch": 2**40, "lr": 0.1, "notes": [None, True, b"x", {1}], "state_dict": tensors()}
    # With checksums, nearly every mutation would be caught before the pickle is read.
    torch.serialization.set_crc32_options(False)
    torch.save(checkpoint, HERE / "zip.pth")
    torch.save(checkpoint, HERE / "protocol5.pth", pickle_protocol=5)
    torch.save(checkpoint, HERE / "old.pth", _use_new_zipfile_serialization=False)

    torch.serialization.set_crc32_options(True)
    torch.save(checkpoint, HERE / "deflated.pth")
    with zipfile.ZipFile(HERE / "deflated.pth") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(HERE / "deflated.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)

    flat = {f"state_dict.{name}": tensor.contiguous().clone() for name, tensor in tensors().items()}
    save_file(flat, HERE / "tensors.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main()
