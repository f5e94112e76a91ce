"""Generated data of the recipes' sizes. Noise takes as long as real data, unless that has blank areas.

Everything is written a piece at a time: Linux counts a parent's peak memory into that of its children.
Standard library only: the tests' tiny GPT-2 takes its layout from here.
"""

import json
import math
import random
import string
import struct
from array import array
from collections.abc import Callable
from pathlib import Path

GPT2_VOCABULARY, GPT2_POSITIONS, GPT2_WIDTH, GPT2_BLOCKS = 50257, 1024, 768, 12
GPT2_TOKENS = 71  # in a full row
# GPT-2 spells the 68 bytes that cannot be printed with the characters from 256 on.
GPT2_BYTE_TOKENS = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 256 + 68))]
PICTURE_CLASSES, PICTURE_SIDE = 200, 64
# Models that train from fresh weights, each as its config.json and the tokens of a block.
FRESH_MODELS: dict[str, tuple[dict[str, object], int]] = {
    "small_gpt": (
        {"model_type": "gpt2", "vocab_size": 257, "n_positions": 64, "n_layer": 4, "n_head": 4, "n_embd": 128}
        | {
            "embd_pdrop": 0.0,
            "attn_pdrop": 0.0,
            "resid_pdrop": 0.0,
            "bos_token_id": 256,
            "eos_token_id": 256,
        },
        64,
    ),
    # The sizes of SmolLM2-135M.
    "llama": (
        {"model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
        | {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
        | {"tie_word_embeddings": True},
        256,
    ),
}


def write_digits(folder: Path) -> None:
    generator = random.Random(0)
    for prefix, count in (("train", 60000), ("t10k", 10000)):
        with open(folder / f"{prefix}-images-idx3-ubyte", "wb") as images:
            images.write(struct.pack(">4I", 0x803, count, 28, 28))
            images.writelines(generator.randbytes(28 * 28) for _ in range(count))
        labels = bytes(generator.choices(range(10), k=count))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + labels)


def write_pictures(folder: Path, per_class: int, classes: int) -> None:
    """Folders of BMP files, no two alike: copies would be held out together."""
    generator = random.Random(0)
    size = 3 * PICTURE_SIDE**2
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + size, 54, 40, PICTURE_SIDE, PICTURE_SIDE, 1, 24)
    for label in range(classes):
        (folder / f"{label:03}").mkdir()
        for index in range(per_class):
            (folder / f"{label:03}" / f"{index}.bmp").write_bytes(header + generator.randbytes(size))


def gpt2_shapes(vocabulary: int, positions: int, width: int, blocks: int) -> dict[str, list[int]]:
    layers = {"ln_f": [width]}
    for block in range(blocks):
        layers |= {
            f"h.{block}.ln_1": [width],
            f"h.{block}.attn.c_attn": [width, 3 * width],
            f"h.{block}.attn.c_proj": [width, width],
            f"h.{block}.ln_2": [width],
            f"h.{block}.mlp.c_fc": [width, 4 * width],
            f"h.{block}.mlp.c_proj": [4 * width, width],
        }
    shapes = {"wte.weight": [vocabulary, width], "wpe.weight": [positions, width]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def write_byte_tokenizer(folder: Path) -> None:
    tokens = [*GPT2_BYTE_TOKENS, "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def write_fresh_model(folder: Path, name: str) -> None:
    """A Hugging Face folder without weights, and `text.txt` to train on."""
    write_byte_tokenizer(folder)
    (folder / "config.json").write_text(json.dumps(FRESH_MODELS[name][0]))
    (folder / "text.txt").write_text("".join(random.Random(0).choices(string.ascii_lowercase, k=200_000)))


def write_gpt2(folder: Path) -> None:
    """A Hugging Face folder with random weights and a token for each byte, and `rows.txt` of full rows."""
    generator = random.Random(0)
    header, total = {}, 0
    for name, shape in gpt2_shapes(GPT2_VOCABULARY, GPT2_POSITIONS, GPT2_WIDTH, GPT2_BLOCKS).items():
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [total, total + 4 * math.prod(shape)]}
        total += 4 * math.prod(shape)
    text = json.dumps(header).encode()
    noise = array("f", (generator.gauss(0, 0.02) for _ in range(100_003))).tobytes()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(noise[: total - start] for start in range(0, total, len(noise)))

    write_byte_tokenizer(folder)
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    rows = ("".join(generator.choices(string.ascii_lowercase, k=GPT2_TOKENS)) for _ in range(1920))
    (folder / "rows.txt").write_text("\n".join(rows) + "\n")


class Inputs:
    """Makes each input under `folder` when it is first asked for."""

    def __init__(self, folder: Path, mnist: Path | None = None) -> None:
        self.folder = folder
        self.mnist = mnist

    def digits(self) -> Path:
        return self.mnist or self._made("digits", write_digits)

    def pictures(self, per_class: int = 16, classes: int = PICTURE_CLASSES) -> Path:
        return self._made(
            f"pictures-{classes}x{per_class}", lambda folder: write_pictures(folder, per_class, classes)
        )

    def gpt2(self) -> Path:
        return self._made("gpt2", write_gpt2)

    def fresh_model(self, name: str) -> Path:
        return self._made(name, lambda folder: write_fresh_model(folder, name))

    def _made(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.folder / name
        if not folder.exists():
            folder.mkdir(parents=True)
            write(folder)
        return folder
