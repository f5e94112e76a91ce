"""A tiny random GPT-2 in a Hugging Face folder, and prompts for it. Standard library only."""

import json
import math
import random
import resource
import struct
from pathlib import Path

import harness
import pytest
from inputs import GPT2_BYTE_TOKENS, gpt2_shapes

END = "<|endoftext|>"
MERGES = ["Ġ a", "Ġ t", "h e", "Ġt he", "Ġ c", "a t", "Ġc at", "o n", "Ġ on", "r e", "re d", "Ġ red"]
CONFIG = {"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_layer": 4, "n_positions": 80}


def vocabulary():
    tokens = [*GPT2_BYTE_TOKENS, *(merge.replace(" ", "") for merge in MERGES), END]
    return {token: index for index, token in enumerate(tokens)}


def weights(seed=0, sizes=CONFIG):
    """{name: (shape, values)}. The values are exact in F16 and in BF16."""
    shapes = gpt2_shapes(len(vocabulary()), sizes["n_positions"], sizes["n_embd"], sizes["n_layer"])
    generator = random.Random(seed)
    tensors = {}
    for name, shape in shapes.items():
        centre = 1 if "ln_" in name and name.endswith("weight") else 0
        tensors[name] = shape, [centre + generator.randint(-64, 64) / 128 for _ in range(math.prod(shape))]
    return tensors


def write_weights(path, tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (shape, values) in tensors.items():
        raw = struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)
        if dtype == "BF16":
            raw = b"".join(raw[start + 2 : start + 4] for start in range(0, len(raw), 4))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_model(folder, sizes=None, **config):
    """`sizes` change the weights too, and `config` only what config.json says."""
    sizes = CONFIG | (sizes or {})
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    ids = vocabulary()
    tokens = {"vocab_size": len(ids), "bos_token_id": ids[END], "eos_token_id": ids[END]}
    (folder / "config.json").write_text(json.dumps(sizes | tokens | config))
    (folder / "vocab.json").write_text(json.dumps(ids))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]), encoding="utf-8")
    write_weights(folder / "model.safetensors", weights(sizes=sizes))
    return folder


def write_prompts(path, count, seed=0):
    """Distinct lines of unequal lengths."""
    generator = random.Random(seed)
    words = ["a", "the", "cat", "on", "red", "hat"]
    prompts = {}
    while len(prompts) < count:
        prompts[" ".join(generator.choices(words, k=generator.randint(2, 9)))] = None
    Path(path).write_text("".join(f"{prompt}\n" for prompt in prompts))
    return list(prompts)


def gpt2_ddp(*flags, device="cpu", ranks=1, **options):
    return harness.run("gpt2_ddp", "--device", device, "--nproc", ranks, "--threads", 1, *flags, **options)


def shown_rows(model, data, *flags):
    """What --show-data prints: the rows, and the report."""
    result = gpt2_ddp("--init", model, "--data", data, "--show-data", *flags)
    return [json.loads(line) for line in result.stdout.split("\n") if line], result.stderr


def read_prompts(model, data, *flags):
    rows, report = shown_rows(model, data, "--val-fraction", 0, *flags)
    return [row["text"].removesuffix(END) for row in rows], report


def refusal_under_a_cap(*flags):
    """The error of a job that has 3 GiB. It may take two seconds of a processor, however busy the host is."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))

    if b"libasan" in Path(harness.program("gpt2_ddp")).read_bytes():
        pytest.skip("AddressSanitizer needs more addresses than the cap leaves")
    return gpt2_ddp(*flags, status=2, preexec_fn=limit).stderr
