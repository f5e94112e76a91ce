"""gpt2_ddp against transformers in float64, which sees the same rows with padding."""

import json
import shlex

import harness
import pytest
import torch
import transformers
from language_checks import (
    LAST_QUARTER,
    assert_close,
    check_greedy_text,
    check_logits,
    check_training,
    held_out_loss,
    in_both_precisions,
    load,
    logits_and_targets,
    sides,
    train_steps,
)
from safetensors.torch import load_file
from tiny_gpt2 import gpt2_ddp, shown_rows, write_model, write_prompts


@pytest.fixture
def tiny(tmp_path):
    return write_model(tmp_path / "tiny")


@pytest.fixture
def data(tmp_path):
    """Four rows are held out. Of the other 17, steps of 8 leave one for the third, so a rank stays empty."""
    write_prompts(tmp_path / "prompts.txt", 21)
    return tmp_path / "prompts.txt"


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_logits_and_greedy_text(tiny, data, tmp_path, device):
    check_logits(tiny, data, tmp_path / "logits", device)
    check_greedy_text(tiny, "the red cat", 12, device)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize(
    ("ranks", "accumulation", "first_block"), [(1, 1, LAST_QUARTER), (1, 2, "all"), (2, 1, 1), (2, 2, "all")]
)
def test_training(tiny, data, tmp_path, device, ranks, accumulation, first_block):
    check_training(tiny, data, tmp_path / "run", 8, first_block, 0.1, ranks, accumulation, device)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "tie_word_embeddings": False,
            "n_inner": 20,
            "activation_function": "relu",
            "layer_norm_epsilon": 1e-3,
        },
        {"scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False},
    ],
)
def test_other_configurations_as_transformers_saves_them(tiny, data, tmp_path, settings):
    torch.manual_seed(0)
    config = transformers.GPT2Config.from_pretrained(tiny, initializer_range=0.3, **settings)
    transformers.GPT2LMHeadModel(config).half().save_pretrained(tmp_path / "saved", max_shard_size="10KB")
    transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path / "saved")
    check_training(tmp_path / "saved", data, tmp_path / "run", 8, "all", 0.1)
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "run/best").dtype == torch.float32
    check_greedy_text(tmp_path / "run/best", "a cat", 6)


def test_aliases_in_the_configuration(tiny, data, tmp_path):
    config = json.loads((tiny / "config.json").read_text())
    aliases = {
        "hidden_size": "n_embd",
        "num_hidden_layers": "n_layer",
        "max_position_embeddings": "n_positions",
    }
    config |= {alias: config.pop(name) for alias, name in aliases.items()} | {"num_attention_heads": 4}
    config = {name: value for name, value in config.items() if name not in aliases.values()}
    (tiny / "config.json").write_text(json.dumps(config))
    assert load(tiny).config.n_head == 4
    check_logits(tiny, data, tmp_path / "logits")


def test_the_loss_of_a_pair_is_its_completions(tiny, tmp_path):
    pairs = [("the cat", " on a hat"), ("a red ", "cat"), ("on the hat on the cat", " a")]
    data = tmp_path / "pairs.jsonl"
    data.write_text("".join(json.dumps({"prompt": a, "completion": b}) + "\n" for a, b in pairs))
    flags = ["--epochs", 1, "--val-fraction", 0, "--optimizer", "sgd", "--lr", 0.1, "--wd", 0, "--warmup", 0]
    flags += ["--dropout", 0, "--unfreeze-from", "all"]
    gpt2_ddp("--init", tiny, "--data", data, "--out", tmp_path / "run", *flags, ranks=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    rows = [[*tokenizer.encode(a + b), tokenizer.eos_token_id] for a, b in pairs]
    firsts = [len(tokenizer.encode(a.rstrip())) for a, _ in pairs]
    scored = torch.cat([torch.arange(1, len(row)) >= first for row, first in zip(rows, firsts, strict=True)])

    def reference(model):
        logits, targets = logits_and_targets(model, rows)
        torch.nn.functional.cross_entropy(logits[scored], targets[scored]).backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        return model.state_dict()

    single, double = in_both_precisions(tiny, reference)
    for name, ours in load(tmp_path / "run/best").state_dict().items():
        assert_close(ours, single[name], double[name], name)


def test_the_recipes_optimizer_from_a_pytorch_file(tiny, data, tmp_path):
    train, _ = sides(tiny, data)
    single, double = in_both_precisions(
        tiny,
        lambda model: train_steps(model, train, 4, 5, LAST_QUARTER, lambda p: torch.optim.AdamW(p, 1e-4), 2),
    )
    model = load(tiny)
    torch.save(model.state_dict(), tiny / "pytorch_model.bin")
    (tiny / "model.safetensors").rename(tmp_path / "moved")
    flags = ["--epochs", 1, "--batch-size", 4, "--warmup", 0.4, "--no-shuffle", "--dropout", 0]
    gpt2_ddp("--init", tiny, "--data", data, "--out", tmp_path / "run", *flags)
    assert_close([step["loss"] for step in harness.events(tmp_path / "run", "step")], single, double)
    model.load_state_dict(load_file(tmp_path / "run/model.safetensors"), strict=True)


def check_saved_from_scratch(run, data):
    """transformers tokenizes the text by the saved folder, and scores its last tenth in blocks."""
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(run / "best"), load(run / "best")
    ids = [*tokenizer.encode(data.read_text(encoding="utf-8")), tokenizer.eos_token_id]
    assert model.config.eos_token_id == tokenizer.eos_token_id
    ids, length = ids[-int(len(ids) / 10 + 0.5) :], model.config.n_positions
    blocks = [torch.tensor(ids[start : start + length + 1]) for start in range(0, len(ids) - 1, length)]
    with torch.no_grad():
        losses = [
            torch.nn.functional.cross_entropy(model(b[None, :-1]).logits[0], b[1:], reduction="sum")
            for b in blocks
        ]
    best = min(harness.events(run, "eval"), key=lambda score: score["loss"])
    theirs = sum(map(float, losses)) / (len(ids) - 1)
    print(f"held-out loss: {best['loss']:.6f}, and {theirs:.6f} in transformers")
    assert (best["total"], best["loss"]) == (len(ids) - 1, pytest.approx(theirs, rel=1e-5))


@pytest.mark.parametrize("has_merges", [False, True])
def test_a_model_from_scratch_loads_with_its_tokenizer(tiny, tmp_path, has_merges):
    data = tmp_path / "text.txt"
    data.write_text("the red cat, 猫\n\n  on a hat<|endoftext|>é 12 " * 30, encoding="utf-8")
    flags = ["--from-scratch", "--tokenizer", tiny if has_merges else "bytes", "--pack", "--data", data]
    flags += ["--n-layer", 2, "--n-head", 2, "--n-embd", 16, "--max-length", 24, "--val-fraction", 0.1]
    gpt2_ddp(*flags, "--steps", 30, "--lr", 0.01, "--out", tmp_path / "run", ranks=2)
    check_saved_from_scratch(tmp_path / "run", data)
    check_greedy_text(tmp_path / "run/best", "the red", 8)


@pytest.mark.slow
def test_the_readmes_model_of_shakespeare(tmp_path):
    readme = (harness.ROOT / "README.md").read_text().replace("\\\n", "")
    (line,) = (line for line in readme.splitlines() if line.startswith("build/bin/gpt2_ddp --from-scratch"))
    data = harness.shared_data("shakespeare.txt")
    flags = [*shlex.split(line, comments=True)[1:], "--device", "cpu", "--out", tmp_path / "run"]
    print(harness.run("gpt2_ddp", *flags, cwd=data.parent, timeout=3600).stdout)
    assert harness.events(tmp_path / "run", "eval")[-1]["loss"] <= 1.90
    check_saved_from_scratch(tmp_path / "run", data)


@pytest.fixture
def real():
    from huggingface_hub import snapshot_download

    patterns = ["config.json", "tokenizer*.json", "vocab.json", "merges.txt", "model.safetensors"]
    return snapshot_download("openai-community/gpt2", allow_patterns=patterns)


@pytest.mark.slow
def test_the_real_gpt2(real, tmp_path):
    prompts = [row["text"] for row in shown_rows(real, harness.shared_data("prompts.parquet"))[0][::80]]
    data = tmp_path / "prompts.txt"
    data.write_text("".join(prompt.removesuffix("<|endoftext|>") + "\n" for prompt in reversed(prompts)))
    check_logits(real, data, tmp_path / "logits")
    check_greedy_text(real, "A portrait of a fox in", 30)
    check_training(real, data, tmp_path / "run", 4, LAST_QUARTER, 0.01, ranks=2)


@pytest.mark.slow
def test_an_epoch_on_real_prompts_lowers_the_held_out_loss(real, tmp_path):
    data = harness.shared_data("prompts.parquet")
    flags = ["--init", "openai-community/gpt2", "--data", data, "--device", "cpu", "--nproc", 1]
    harness.run("gpt2_ddp", *flags, "--eval", "--out", tmp_path / "before", timeout=1200)
    harness.run("gpt2_ddp", *flags, "--epochs", 1, "--out", tmp_path / "after", timeout=1200)
    before, after = (harness.events(tmp_path / run, "eval")[0]["loss"] for run in ("before", "after"))
    _, held_out = sides(real, data)
    theirs = held_out_loss(load(tmp_path / "after/best"), held_out)
    print(f"held-out loss: {before:.6f} before, {after:.6f} after, {theirs:.6f} in transformers")
    assert after < before
    assert after == pytest.approx(theirs, rel=1e-5)
