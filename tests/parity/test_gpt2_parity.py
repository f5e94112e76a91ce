"""gpt2_ddp against transformers in float64, which sees the same rows with padding."""

import json
import math

import harness
import pytest
import torch
import transformers
from closeness import assert_as_close_as_pytorch
from safetensors.torch import load_file
from tiny_gpt2 import gpt2_ddp, shown_rows, write_model, write_prompts

NO_DROPOUT = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
LAST_QUARTER = None


def assert_close(ours, single, double, name="values"):
    assert_as_close_as_pytorch(
        *({name: torch.as_tensor(values, dtype=torch.float64)} for values in (ours, single, double))
    )


def load(folder, dtype=torch.float32):
    model, report = transformers.GPT2LMHeadModel.from_pretrained(
        folder, dtype=dtype, output_loading_info=True, **NO_DROPOUT
    )
    assert not any(report.values()), report
    return model


def in_both_precisions(folder, compute):
    return [compute(load(folder, dtype)) for dtype in (torch.float32, torch.float64)]


def logits_and_targets(model, rows):
    """Those of the real tokens. transformers' own loss would round float64 logits to float32."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, -100)
    logits = model(input_ids=ids.clamp(min=0), attention_mask=ids >= 0).logits
    real = ids[:, 1:] >= 0
    return logits[:, :-1][real], ids[:, 1:][real]


@torch.no_grad()
def held_out_loss(model, rows):
    rows = sorted(rows, key=len)
    batches = (logits_and_targets(model, rows[start : start + 16]) for start in range(0, len(rows), 16))
    total = sum(torch.nn.functional.cross_entropy(*batch, reduction="sum").item() for batch in batches)
    return total / sum(len(row) - 1 for row in rows)


def sides(folder, data):
    rows, _ = shown_rows(folder, data)
    return ([row["ids"] for row in rows if row["side"] == side] for side in ("train", "held-out"))


def train_steps(model, rows, batch, steps, first_block, make_optimizer, warmup=0):
    """Steps through one epoch in order, under the recipe's schedule. Returns the losses."""
    blocks = model.transformer.h
    if first_block != "all":
        model.requires_grad_(False)
        first = len(blocks) * 3 // 4 if first_block is LAST_QUARTER else first_block
        for module in (*blocks[first:], model.transformer.ln_f):
            module.requires_grad_(True)
    optimizer = make_optimizer([tensor for tensor in model.parameters() if tensor.requires_grad])
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, warmup, math.ceil(len(rows) / batch))
    losses = []
    for start in range(0, steps * batch, batch):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(*logits_and_targets(model, rows[start : start + batch]))
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def check_training(folder, data, out, batch, first_block, lr, ranks=1, accumulation=1, device="cpu"):
    """Three steps of SGD: each loss, the held-out loss after them, and every weight in the saved folder."""
    flags = ["--init", folder, "--data", data, "--out", out, "--epochs", 1, "--max-steps", 3, "--no-shuffle"]
    flags += ["--optimizer", "sgd", "--lr", lr, "--wd", 0, "--warmup", 0, "--dropout", 0]
    flags += ["--batch-size", batch // ranks // accumulation, "--grad-accum", accumulation]
    flags += [] if first_block is LAST_QUARTER else ["--unfreeze-from", first_block]
    gpt2_ddp(*flags, device=device, ranks=ranks)
    train, held_out = sides(folder, data)

    def reference(model):
        losses = train_steps(
            model, train, batch, 3, first_block, lambda tensors: torch.optim.SGD(tensors, lr)
        )
        return {"losses": [*losses, held_out_loss(model, held_out)], **model.state_dict()}

    single, double = in_both_precisions(folder, reference)
    (score,) = harness.events(out, "eval")
    assert score["total"] == sum(len(row) - 1 for row in held_out)
    losses = [*(step["loss"] for step in harness.events(out, "step")), score["loss"]]
    for name, ours in {"losses": losses, **load(out / "best").state_dict()}.items():
        assert_close(ours, single[name], double[name], name)


def check_logits(folder, data, out, device="cpu"):
    harness.run(
        "gpt2_logits", "--init", folder, "--data", data, "--out", out, "--device", device, "--nproc", 1
    )
    rows = [row["ids"] for row in shown_rows(folder, data, "--val-fraction", 0)[0]]
    with torch.no_grad():
        single, double = in_both_precisions(folder, lambda model: logits_and_targets(model, rows)[0])
    ours, last = load_file(out), len(rows[0]) - 2
    assert_close(ours["packed"], single, double)
    # The same logits with the last of the first row as generation computes it.
    ours["packed"][last] = ours["last"][0]
    assert_close(ours["packed"], single, double)


def check_greedy_text(folder, prompt, count, device="cpu"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = load(folder).generate(**inputs, max_new_tokens=count, do_sample=False, pad_token_id=0)[0]
    # As bytes, or Python would turn a generated carriage return into a line feed.
    ours = gpt2_ddp(
        "--init", folder, "--generate", prompt, "--max-new-tokens", count, device=device, text=False
    ).stdout
    assert ours.decode() == tokenizer.decode(ids, skip_special_tokens=True) + "\n"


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
