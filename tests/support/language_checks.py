"""Compares gpt2_ddp with transformers in float64, which sees the same rows with padding."""

import math

import harness
import torch
import transformers
from closeness import assert_as_close_as_pytorch
from safetensors.torch import load_file
from tiny_gpt2 import gpt2_ddp, shown_rows

LAST_QUARTER = None


def assert_close(ours, single, double, name="values"):
    assert_as_close_as_pytorch(
        *({name: torch.as_tensor(values, dtype=torch.float64)} for values in (ours, single, double))
    )


def keep_float64(llama):
    """transformers computes these two parts in float32, whatever the model's type."""

    def norm(module, inputs, _):
        return torch.nn.functional.rms_norm(
            inputs[0], module.weight.shape, module.weight, module.variance_epsilon
        )

    def rotation(module, inputs, options, _):
        positions = options.get("position_ids", inputs[-1])
        angles = positions[..., None] * module.inv_freq.double().repeat(2)
        return angles.cos(), angles.sin()

    llama.model.rotary_emb.register_forward_hook(rotation, with_kwargs=True)
    for name, module in llama.named_modules():
        if name.endswith("norm"):
            module.register_forward_hook(norm)


def load(folder, dtype=torch.float32):
    """In evaluation mode, so without dropout."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    assert not any(report.values()), report
    if dtype == torch.float64 and model.config.model_type == "llama":
        keep_float64(model)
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
    body = model.base_model
    blocks, final_norm = (
        (body.h, body.ln_f) if model.config.model_type == "gpt2" else (body.layers, body.norm)
    )
    if first_block != "all":
        model.requires_grad_(False)
        first = len(blocks) * 3 // 4 if first_block is LAST_QUARTER else first_block
        for module in (*blocks[first:], final_norm):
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
