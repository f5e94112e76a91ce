"""gpt2_ddp --pack, --from-scratch and --recompute: blocks, the token cache, files of tokens and resuming."""

import gzip
import json
import math
import os
import random
import re
import statistics
import struct
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import harness
import pytest
from harness import events, read_floats
from tiny_gpt2 import END, gpt2_ddp, write_model, write_prompts

BYTES_END = 256
TINY = ["--from-scratch", "--n-layer", 2, "--n-head", 2, "--n-embd", 16, "--max-length", 16]


def prose(words: int, seed: int = 0) -> str:
    choices = ["the ", "cat ", "on ", "a ", "red ", " ", "\n", "\n\n", "hat, ", "猫", "é", "12"]
    return "".join(random.Random(seed).choices(choices, k=words))


@pytest.fixture
def text(tmp_path: Path) -> Path:
    (tmp_path / "text.txt").write_text(prose(1500), encoding="utf-8")
    return tmp_path / "text.txt"


def blocks(*flags: object, **options: object) -> dict[str, list[list[int]]]:
    sides: dict[str, list[list[int]]] = {"train": [], "held-out": [], "test": []}
    for line in gpt2_ddp("--pack", "--show-data", *flags, **options).stdout.split("\n")[:-1]:
        row = json.loads(line)
        sides[row["side"]].append(row["ids"])
    return sides


def joined(rows: Sequence[list[int]]) -> list[int]:
    assert all(row[-1] == after[0] for row, after in zip(rows, rows[1:], strict=False))
    return [rows[0][0], *(token for row in rows for token in row[1:])]


def tokens_of(data: Path, *flags: object, **options: object) -> list[int]:
    model = flags if "--init" in flags else ("--from-scratch", *flags)
    return joined(blocks(*model, "--data", data, "--val-fraction", 1, "--threads", 3, **options)["held-out"])


def test_blocks_are_full_and_the_end_is_held_out(text: Path) -> None:
    tokens = [*text.read_bytes(), BYTES_END]
    border = len(tokens) - round(len(tokens) * 0.1)
    sides = blocks(*TINY, "--data", text, "--val-fraction", 0.1)
    assert {len(row) for row in sides["train"]} == {17}
    assert joined(sides["train"]) == tokens[: (border - 1) // 16 * 16 + 1]
    assert joined(sides["held-out"]) == tokens[border:]


def test_one_mark_ends_each_document_of_any_format(tmp_path: Path) -> None:
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "a.txt").write_bytes(b"one\r\ntwo\r")
    (folder / "b.txt.gz").write_bytes(gzip.compress(f"x{END}y{END}\n".encode("utf-16")))
    (folder / "c.jsonl").write_text('{"text": "j1"}\n\n{"text": null}\n{"text": "j2"}\n')
    (folder / "d.csv").write_text('prompt,completion\n"p,",q\n')
    (folder / "e").write_text('["list"]')
    (folder / "f.bin").write_text("{named as tokens")
    documents = ["one\ntwo\n", "x", "y", "j1", "j2", "p,q", "list", "{named as tokens"]
    assert tokens_of(folder) == [token for each in documents for token in (*each.encode(), BYTES_END)]


@pytest.mark.parametrize("spaces", [True, False])
def test_a_long_text_has_the_tokens_that_it_has_whole(tmp_path: Path, spaces: bool) -> None:
    """It is cut into pieces for the threads, unlike a row."""
    model = write_model(tmp_path / "model", n_positions=1 << 20)
    long = prose(250_000) if spaces else "".join(random.Random(0).choices(["red", "at", "猫"], k=220_000))
    (tmp_path / "long.txt").write_text(long, encoding="utf-8")
    (tmp_path / "row.jsonl").write_text(json.dumps(long))
    row = gpt2_ddp("--init", model, "--data", tmp_path / "row.jsonl", "--max-length", 1 << 20, "--show-data")
    whole = json.loads(row.stdout)["ids"]
    assert tokens_of(tmp_path / "long.txt", "--init", model) == whole
    assert tokens_of(tmp_path / "row.jsonl", "--init", model) == whole


def llm_c(tokens: Sequence[int], magic: int = 20240520, version: int = 1, kind: str = "H") -> bytes:
    return struct.pack(f"<256i{len(tokens)}{kind}", magic, version, len(tokens), *[0] * 253, *tokens)


def test_files_of_tokens(tmp_path: Path) -> None:
    tokens = [random.Random(place).randrange(257) for place in range(200)]
    forms = {
        "nano.bin": struct.pack("<200H", *tokens),
        "wide.bin": struct.pack("<200I", *tokens),
        "gpt2.bin": llm_c(tokens),
        "llama": llm_c(tokens, 20240801, 7, "I"),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        assert tokens_of(tmp_path / name) == tokens
    (tmp_path / "set").mkdir()
    (tmp_path / "set/tiny_train.bin").write_bytes(llm_c(tokens[:161]))
    (tmp_path / "set/tiny_val.bin").write_bytes(llm_c(tokens[161:]))
    sides = blocks(*TINY, "--data", tmp_path / "set")
    assert joined(sides["train"]) + joined(sides["held-out"]) == tokens
    assert "add --pack" in gpt2_ddp(*TINY, "--data", tmp_path / "nano.bin", status=2).stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.bin", llm_c([1] * 99)[:-2], "its header promises 99 tokens"),
        ("a.bin", llm_c([1] * 99, version=3), "unknown version 3"),
        ("a.bin", struct.pack("<3H", 1, 50256, 2), "token 2 has the id 50256, but the model has 257"),
        ("a.bin", b"\1\0\2", "an odd number of bytes"),
        ("a.txt", b"line\n" * 40_000 + b"caf\xe9\n", "line 40001: byte 0xE9 is not UTF-8"),
        ("a.txt", b"a\n\0", "line 2 has a zero byte"),
        ("a.txt", b" \n", "has no text"),
        ("a.txt", b"<html>", "is an HTML page"),
        ("a.txt", b"short", "too few for a block of --max-length 16"),
        ("a.jsonl", b'{"text": "row"}\n' * 40_000 + b"{\n", "line 40001 is not one JSON value"),
        ("a.jsonl", b'{"body": "row"}\n', "It has 'body'; choose one with --column"),
    ],
    ids=range(11),
)
def test_bad_text_is_named(tmp_path: Path, name: str, content: bytes, cause: str) -> None:
    (tmp_path / name).write_bytes(content)
    error = gpt2_ddp(*TINY, "--pack", "--data", tmp_path / name, "--out", tmp_path / "run", status=2, ranks=2)
    assert cause in error.stderr
    assert name in error.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--n-layer", 2], "--n-layer belongs to --from-scratch"),
        (["--tokenizer", "bytes"], "--tokenizer belongs to --from-scratch"),
        (["--from-scratch", "--eval"], "--eval does not go with --from-scratch"),
        (["--from-scratch", "--n-embd", 20, "--n-head", 3], "n_embd 20 must divide into n_head 3"),
        (["--from-scratch", "--n-embd", 65536, "--n-head", 512], "the model of --from-scratch needs"),
        (["--from-scratch", "--pack", "--truncate"], "--truncate does not go with --pack"),
    ],
)
def test_flags_that_do_not_go_together(text: Path, flags: list[object], cause: str) -> None:
    assert cause in gpt2_ddp("--data", text, *flags, status=2).stderr


def test_the_cache_is_used_again_until_the_text_changes(text: Path, tmp_path: Path) -> None:
    env = {"RINGLET_TOKEN_CACHE": tmp_path / "cache"}
    tokens = tokens_of(text, env=env)
    (cached,) = (tmp_path / "cache").glob("*.tokens")
    made = cached.stat().st_mtime_ns
    assert tokens_of(text, env=env) == tokens
    assert cached.stat().st_mtime_ns == made

    cached.write_bytes(cached.read_bytes()[:100])
    assert tokens_of(text, env=env) == tokens
    before = text.stat()
    text.write_bytes(text.read_bytes().replace(b"cat", b"dog"))
    os.utime(text, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tokens_of(text, env=env) == [*text.read_bytes(), BYTES_END]
    assert list((tmp_path / "cache").glob("*.tokens")) == [cached]
    assert len(tokens_of(text, "--init", write_model(tmp_path / "model"), env=env)) < len(tokens)


def test_a_run_from_scratch_learns_and_shows_samples(text: Path, tmp_path: Path) -> None:
    run = tmp_path / "run"
    flags = ["--steps", 120, "--eval-every", 40, "--lr", 0.01, "--warmup", 0.1, "--clip", 1, "--out", run]
    output = gpt2_ddp(*TINY, "--pack", "--data", text, *flags, ranks=2).stdout
    assert events(run, "step")[0]["loss"] == pytest.approx(5.55, abs=0.1)  # the logarithm of 257
    scores = events(run, "eval")
    assert [score["step"] for score in scores] == [40, 80, 120]
    shares = [count / text.stat().st_size for count in Counter(text.read_bytes()).values()]
    without_context = -sum(share * math.log(share) for share in shares)
    assert scores[-1]["loss"] < 0.75 * without_context
    samples = [json.loads(sample) for sample in re.findall(r"^Sample: (.*)$", output, re.MULTILINE)]
    assert len(samples) == 3
    assert re.search("the|cat|red|hat", samples[-1][4:])
    (done,) = events(run, "done")
    assert done["tokens_per_second"] == pytest.approx(16 * done["samples_per_second"])
    assert "tokens/s" in output

    def scored(name: str, *more: object) -> dict[str, float]:
        gpt2_ddp("--init", run / "best", "--eval", "--out", tmp_path / name, *more)
        return events(tmp_path / name, "eval")[0]

    # The weights know how their text was read, and what of it they have seen.
    best = min(score["loss"] for score in scores)
    for name, more in {"same": [], "larger": ["--val-fraction", 0.9], "whole": ["--val-data", text]}.items():
        score = scored(name, "--data", text, *more)
        assert (score["loss"], score["total"]) == (pytest.approx(best, rel=1e-5), scores[0]["total"])


def test_fresh_weights_are_gpt2s(text: Path, tmp_path: Path) -> None:
    like = write_model(tmp_path / "like", sizes={"n_layer": 8})
    (like / "model.safetensors").unlink()
    flags = ["--from-scratch", "--init", like, "--n-embd", 32, "--lr", 0, "--max-steps", 1, "--no-eval"]
    output = gpt2_ddp(*flags, "--data", text, "--out", tmp_path / "run").stdout
    assert re.search(r"(\d+) of \1 parameters are trainable", output)
    weights = read_floats(tmp_path / "run/best/model.safetensors")
    assert len(weights["transformer.h.7.attn.c_proj.weight"]) == 32 * 32
    for name, values in weights.items():
        if name.endswith("bias") or ".ln_" in name:
            assert set(values) == {0 if name.endswith("bias") else 1}, name
        else:
            assert statistics.pstdev(values) == pytest.approx(0.005 if "c_proj" in name else 0.02, rel=0.1), (
                name
            )


def test_resuming_in_the_middle_of_the_text_is_exact(text: Path, tmp_path: Path) -> None:
    flags = [*TINY, "--pack", "--data", text, "--steps", 30, "--grad-accum", 2, "--batch-size", 3]
    flags += ["--dropout", 0.1, "--lr", 0.01]
    gpt2_ddp(*flags, "--out", tmp_path / "whole", ranks=2)
    gpt2_ddp(*flags, "--out", tmp_path / "broken", "--max-steps", 7, ranks=2)
    gpt2_ddp("--out", tmp_path / "broken", "--resume", ranks=2, env={"RINGLET_TOKEN_CACHE": tmp_path / "new"})
    assert events(tmp_path / "whole", "step")[-1]["epoch"] == 1
    assert events(tmp_path / "broken", "step") == events(tmp_path / "whole", "step")
    assert read_floats(tmp_path / "broken/model.safetensors") == read_floats(
        tmp_path / "whole/model.safetensors"
    )
    text.write_text(prose(1500, seed=1), encoding="utf-8")
    assert "cannot resume" in gpt2_ddp("--out", tmp_path / "broken", "--resume", status=2).stderr


@pytest.mark.parametrize(("device", "ranks"), [("cpu", 1), ("cpu", 3), ("sim", 2)])
def test_recomputation_gives_the_same_bytes(tmp_path: Path, device: str, ranks: int) -> None:
    """With dropout, a bucket for each tensor, a frozen block, and in the last step a rank without rows."""
    write_prompts(tmp_path / "prompts.txt", 7)
    flags = [
        "--init",
        write_model(tmp_path / "model"),
        "--data",
        tmp_path / "prompts.txt",
        "--val-fraction",
        0,
    ]
    flags += ["--global-batch", 6, "--epochs", 1, "--bucket-mb", 0, "--freeze", "*.h.1.*", "--warmup", 0]
    for name, more in {"kept": [], "recomputed": ["--recompute"]}.items():
        gpt2_ddp(*flags, *more, "--out", tmp_path / name, device=device, ranks=ranks)
    assert read_floats(tmp_path / "kept/model.safetensors") == read_floats(
        tmp_path / "recomputed/model.safetensors"
    )


def peak_mib(*flags: object) -> float:
    """A child's peak counts from its parent's, so a small process starts it."""
    script = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2][2])"
    words, _ = harness.command("gpt2_ddp", "--device", "cpu", "--nproc", 1, "--threads", 1, *flags)
    output = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, check=True
    )
    assert "tokens/s" in output.stdout, output.stderr
    return int(output.stdout.split()[-1]) / 1024


def test_recomputation_takes_under_a_third_of_the_activations(text: Path, tmp_path: Path) -> None:
    if b"libasan" in Path(harness.program("gpt2_ddp")).read_bytes():
        pytest.skip("AddressSanitizer holds on to freed memory")
    flags = ["--from-scratch", "--n-layer", 12, "--n-head", 2, "--n-embd", 128, "--pack", "--data", text]
    flags += ["--batch-size", 1, "--steps", 2, "--no-eval"]
    runs = {"none": [2], "kept": [1024], "recomputed": [1024, "--recompute"]}
    none, kept, recomputed = (
        peak_mib(*flags, "--max-length", *more, "--out", tmp_path / name) for name, more in runs.items()
    )
    print(f"activations: {kept - none:.0f} MiB kept, {recomputed - none:.0f} MiB recomputed")
    assert recomputed - none <= (kept - none) / 3


def peak_private_mib(*flags: object) -> float:
    """Pages of the mapped cache do not count: the system can drop them."""
    process, peak = harness.start("gpt2_ddp", "--device", "cpu", "--nproc", 1, *flags), 0
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.01)
    harness.finish(process)
    return peak / 1024


@pytest.mark.slow
def test_memory_does_not_grow_with_the_corpus(tmp_path: Path) -> None:
    piece, peaks = prose(400_000).encode(), {}
    for megabytes in (100, 1000):
        with open(tmp_path / "corpus.txt", "wb") as corpus:
            corpus.writelines([piece] * round(megabytes * 1e6 / len(piece)))
        flags = [*TINY, "--pack", "--data", tmp_path / "corpus.txt", "--steps", 200, "--no-eval"]
        peaks[megabytes] = peak_private_mib(*flags, "--out", tmp_path / str(megabytes))
    print(f"private MiB by the corpus's MB: {peaks}")
    assert 0 < peaks[1000] <= peaks[100] + 100
