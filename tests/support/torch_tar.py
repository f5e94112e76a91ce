"""Writes the tar form of torch.save, as PyTorch 0.1 did under Python 2. Today's torch.load still reads it."""

import io
import pickle
import struct
import tarfile

import torch


def save_as_tar(content, path):
    tensors = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if type(value) is torch.Tensor:
                tensors[id(value)] = value
                return str(id(value))

        def reducer_override(self, value):
            if type(value) is torch.nn.Parameter:
                return torch.nn.Parameter, (), (value.data, None, None, False, True)
            return NotImplemented

    def record(key, second, kind):
        """Python 2 writes an int of over 32 bits as text."""
        second = b"U\x03cpu" if second == "cpu" else b"I%d\n" % second
        return b"\x80\x02I%d\n%sctorch\n%s\n\x87." % (key, second, kind.encode())

    Pickler(main := io.BytesIO(), 2).dump(content)
    storages = views = pickle.dumps(len(tensors), 2)
    parts = []
    for key, tensor in tensors.items():
        kind = tensor.type().removeprefix("torch.")
        size = tensor.element_size()
        data = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().tobytes()
        # Each tensor lies in a storage that is a part of another: all but its first element.
        storages += record(key + 1, "cpu", kind.replace("Tensor", "Storage"))
        storages += struct.pack("<q", len(data) // size + 1) + bytes(size) + data
        parts.append((key + 2, key + 1, 1, len(data) // size))
        numbers = (tensor.dim(), *tensor.shape, *tensor.stride(), tensor.storage_offset())
        views += record(key, key + 2, kind) + struct.pack(f"<{len(numbers)}q", *numbers)
    members = {"pickle": main.getvalue(), "tensors": views, "storages": storages + pickle.dumps(parts, 2)}
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in {"sys_info": pickle.dumps({"little_endian": True}, 2), **members}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            if name == "sys_info":
                member.mtime = 1.5  # the fraction takes a header of its own, as in real files
            archive.addfile(member, io.BytesIO(data))
        end = archive.offset + 1024
    with open(path, "r+b") as file:
        file.truncate(end)
