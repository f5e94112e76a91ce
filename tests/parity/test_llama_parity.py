"""gpt2_ddp's Llama against transformers in float64."""

import json
from pathlib import Path

import harness
import pytest
import torch
import transformers
from language_checks import check_greedy_text, check_logits, check_training, load
from safetensors.torch import load_file, save_file
from tiny_gpt2 import END, gpt2_ddp, shown_rows, vocabulary, write_model, write_prompts

SIZES = {"hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
VARIANTS = {
    "tied": {"num_key_value_heads": 2, "tie_word_embeddings": True},
    "biased": {"attention_bias": True, "mlp_bias": True, "head_dim": 10, "num_key_value_heads": 1}
    | {"pad_token_id": vocabulary()["Ġcat"]}
    | {"rope_parameters": LLAMA_3 | {"rope_theta": 100.0, "original_max_position_embeddings": 32}},
    "stretched": {"rope_parameters": {"rope_type": "linear", "factor": 3.0}, "rms_norm_eps": 0.01},
}


def write_llama(folder: Path, variant: str = "tied") -> Path:
    """As transformers saves it, in bfloat16 and in shards."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(write_model(folder.parent / "gpt2"))
    ids = {"vocab_size": len(vocabulary()), "bos_token_id": None, "eos_token_id": vocabulary()[END]}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, **ids, **VARIANTS[variant]))
    for name, tensor in model.named_parameters():
        torch.nn.init.normal_(tensor, 1 if "norm" in name else 0, 0.3)
    model.bfloat16().save_pretrained(folder, max_shard_size="10KB")
    tokenizer.save_pretrained(folder)
    assert (folder / "model.safetensors.index.json").exists()
    return folder


def change_config(folder: Path, **changes: object) -> None:
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )


@pytest.fixture
def data(tmp_path: Path) -> Path:
    """The third step has one row, so a rank stays empty."""
    write_prompts(tmp_path / "prompts.txt", 21)
    return tmp_path / "prompts.txt"


@pytest.mark.parametrize(("variant", "device"), [("tied", "sim"), *((name, "cpu") for name in VARIANTS)])
def test_logits_and_greedy_text(data: Path, tmp_path: Path, variant: str, device: str) -> None:
    folder = write_llama(tmp_path / "llama", variant)
    check_logits(folder, data, tmp_path / "logits", device)
    check_greedy_text(folder, "the red cat", 12, device)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize(
    ("ranks", "variant", "first_block"), [(1, "tied", "all"), (2, "biased", "all"), (2, "tied", 1)]
)
def test_training(
    data: Path, tmp_path: Path, device: str, ranks: int, variant: str, first_block: object
) -> None:
    check_training(
        write_llama(tmp_path / "llama", variant),
        data,
        tmp_path / "run",
        8,
        first_block,
        0.1,
        ranks,
        1,
        device,
    )
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "run/best")
    assert (type(saved), saved.dtype) == (transformers.LlamaForCausalLM, torch.float32)


def test_an_older_folder(data: Path, tmp_path: Path) -> None:
    """It has other keys for its rotary positions, and stores their frequencies."""
    folder = write_llama(tmp_path / "llama")
    change_config(folder, rope_parameters=None, rope_theta=50, rope_scaling={"type": "linear", "factor": 2.0})
    shard = next(folder.glob("model-00001-*"))
    save_file(load_file(shard) | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(3)}, shard)
    check_logits(folder, data, tmp_path / "logits")


def test_from_scratch_with_recomputation_and_dropout(data: Path, tmp_path: Path) -> None:
    flags = [
        "--from-scratch",
        "--init",
        write_llama(tmp_path / "llama"),
        "--tokenizer",
        "bytes",
        "--n-embd",
        32,
    ]
    flags += ["--pack", "--data", data, "--max-length", 16, "--steps", 40, "--lr", 0.02, "--dropout", 0.1]
    gpt2_ddp(*flags, "--out", tmp_path / "kept", "--bucket-mb", 0, ranks=2)
    gpt2_ddp(*flags, "--out", tmp_path / "run", "--bucket-mb", 0, "--recompute", ranks=2)
    kept, recomputed = (
        harness.read_floats(tmp_path / name / "model.safetensors") for name in ("kept", "run")
    )
    assert kept == recomputed
    assert harness.events(tmp_path / "run", "eval")[0]["loss"] < 2.5
    check_greedy_text(tmp_path / "run/best", "the red", 8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden_act": "gelu"}, "the hidden_act 'gelu' is not supported"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2}}, "the rope_type 'yarn' is not supported"),
        ({"rope_scaling": LLAMA_3}, "needs original_max_position_embeddings"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is not supported"),
        ({"rope_interleaved": True}, "rope_interleaved is not supported"),
        ({"sliding_window": 4}, "sliding_window is not supported"),
        ({"quantization_config": {}}, "quantization_config is not supported"),
        ({"num_key_value_heads": 3}, "a multiple of num_key_value_heads 3"),
        ({"num_key_value_heads": 4}, "k_proj.weight' has shape [12, 24], but the model needs [24, 24]"),
        ({"num_hidden_layers": 1}, "has only 1 blocks"),
        ({"tie_word_embeddings": False}, "lm_head.weight"),
    ],
)
def test_a_configuration_that_cannot_be_honoured_is_named(
    tmp_path: Path, change: dict[str, object], cause: str
) -> None:
    change_config(write_llama(tmp_path / "llama"), **change)
    assert cause in gpt2_ddp("--init", tmp_path / "llama", "--generate", "a", status=2).stderr


def test_a_separate_head_is_not_taken_for_a_tied_one(tmp_path: Path) -> None:
    change_config(write_llama(tmp_path / "llama", "stretched"), tie_word_embeddings=True)
    assert "differs from" in gpt2_ddp("--init", tmp_path / "llama", "--generate", "a", status=2).stderr


@pytest.mark.slow
def test_the_real_smollm2(tmp_path: Path) -> None:
    from huggingface_hub import snapshot_download

    patterns = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model.safetensors"]
    real = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))
    rows, _ = shown_rows(
        real, harness.shared_data("prompts.parquet"), "--val-fraction", 0, "--max-length", 999
    )
    prompts = [row["text"].removesuffix("<|im_end|>") for row in rows]
    assert [row["ids"][:-1] for row in rows] == transformers.AutoTokenizer.from_pretrained(real)(prompts)[
        "input_ids"
    ]

    data = tmp_path / "prompts.txt"
    data.write_text("".join(f"{prompt}\n" for prompt in [p for p in prompts if 20 < len(p) < 70][::30][:18]))
    check_logits(real, data, tmp_path / "logits")
    check_greedy_text(real, "The 3 largest cities of France in 2020 were", 30)
    check_training(real, data, tmp_path / "run", 4, None, 0.01, ranks=2)
    assert load(tmp_path / "run/best").config.model_type == "llama"
    check_greedy_text(tmp_path / "run/best", "A portrait of", 10)
