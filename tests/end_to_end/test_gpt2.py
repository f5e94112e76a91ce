"""gpt2_ddp on a tiny random model: its runs, its folders, its flags and its generation."""

import json
import shutil

import pytest
from harness import events, read_floats
from tiny_gpt2 import (
    MERGES,
    gpt2_ddp,
    shown_rows,
    vocabulary,
    weights,
    write_model,
    write_prompts,
    write_weights,
)


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def data(tmp_path):
    write_prompts(tmp_path / "prompts.txt", 30)
    return tmp_path / "prompts.txt"


@pytest.fixture
def train(model, data, tmp_path):
    def run(name, *flags, **options):
        gpt2_ddp("--init", model, "--data", data, "--lr", 0.01, "--out", tmp_path / name, *flags, **options)
        return tmp_path / name

    return run


@pytest.fixture
def held_out_loss(data, tmp_path):
    def evaluate(init, *flags, **options):
        shutil.rmtree(tmp_path / "eval", ignore_errors=True)
        gpt2_ddp("--init", init, "--data", data, "--eval", "--out", tmp_path / "eval", *flags, **options)
        return events(tmp_path / "eval", "eval")[0]["loss"]

    return evaluate


def losses(folder, kind="step"):
    return [event["loss"] for event in events(folder, kind)]


def test_training_lowers_the_loss_and_saves_the_best_model(model, data, train, held_out_loss):
    run = train("run", "--epochs", 3, "--batch-size", 4, ranks=2)
    best = min(losses(run, "eval"))
    assert best < held_out_loss(model) - 0.5
    for saved in ("best", "best.safetensors"):
        assert held_out_loss(run / saved) == pytest.approx(best, rel=1e-6)

    held_out = [row["ids"] for row in shown_rows(model, data)[0] if row["side"] == "held-out"]
    assert events(run, "eval")[0]["total"] == sum(len(ids) - 1 for ids in held_out)
    board = next(run.glob("events.out.tfevents.*")).read_bytes()
    assert (board.count(b"train_loss"), board.count(b"eval_loss")) == (len(losses(run)), 3)


def test_dropout_does_not_depend_on_ranks_or_accumulation(train):
    flags = ["--epochs", 2, "--optimizer", "sgd"]
    alone = losses(train("alone", *flags, "--batch-size", 12))
    shared = losses(train("shared", *flags, "--batch-size", 2, "--grad-accum", 2, ranks=3))
    assert shared == pytest.approx(alone, rel=1e-5)
    without = losses(train("without", *flags, "--batch-size", 12, "--dropout", 0))
    assert without[0] != pytest.approx(alone[0], rel=1e-4)


def test_a_resumed_run_ends_with_the_same_bytes(train):
    flags = ["--epochs", 2, "--batch-size", 4]
    whole = train("whole", *flags, ranks=2)
    train("parts", *flags, "--max-steps", 4, ranks=2)
    parts = train("parts", *flags, "--resume", ranks=2)
    assert losses(parts) == losses(whole)
    for name in ("model.safetensors", "best/model.safetensors"):
        assert (parts / name).read_bytes() == (whole / name).read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [(["--unfreeze-from", 1], "its --unfreeze-from is"), (["--max-length", 4], "its data is")],
)
def test_a_run_does_not_resume_as_another(train, change, cause):
    checkpoint = train("run", "--max-steps", 1) / "checkpoint.safetensors"
    before = checkpoint.read_bytes()
    assert cause in gpt2_ddp("--out", checkpoint.parent, "--resume", *change, status=2).stderr
    assert checkpoint.read_bytes() == before


def test_a_run_without_evaluation_still_leaves_a_folder(train, held_out_loss):
    run = train("run", "--epochs", 2, "--val-fraction", 0)
    write_prompts(run / "other.txt", 5, seed=1)
    flags = ["--val-data", run / "other.txt"]
    assert held_out_loss(run / "best", *flags) == held_out_loss(run / "model.safetensors", *flags)


@pytest.mark.parametrize(
    ("prefix", "dtype"),
    [
        ("transformer.", "F16"),
        ("module.transformer.", "BF16"),
        ("_orig_mod.transformer.", "F32"),
        ("state_dict.transformer.", "F32"),
    ],
)
def test_weights_load_under_any_wrapper_and_type(model, held_out_loss, prefix, dtype):
    expected = held_out_loss(model)
    masks = {"h.0.attn.bias": ([1, 1, 2, 2], [1, 0, 1, 1]), "h.0.attn.masked_bias": ([], [-1e4])}
    tensors = {prefix + name: tensor for name, tensor in (weights() | masks).items()}
    write_weights(model / "model.safetensors", tensors, dtype)
    assert held_out_loss(model) == expected


def test_weights_load_from_shards_and_from_the_tied_head(model, held_out_loss):
    expected = held_out_loss(model)
    (model / "model.safetensors").unlink()
    body = weights()
    shards = {"a.safetensors": {"lm_head.weight": body.pop("wte.weight")}, "b.safetensors": body}
    for name, tensors in shards.items():
        write_weights(model / name, tensors)
    index = {key: name for name, tensors in shards.items() for key in tensors}
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    assert held_out_loss(model) == expected
    whole = write_model(model.parent / "other") / "model.safetensors"
    assert held_out_loss(whole, "--model", model) == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"n_positions": 90}, "'wpe.weight' has shape [80, 16], but the model needs [90, 16]"),
        ({"n_layer": 5}, "h.4."),
        ({"n_layer": 3}, "h.3."),
        ({"tie_word_embeddings": False}, "lm_head.weight"),
        ({"model_type": "mamba"}, "the model_type is 'mamba'"),
        ({"n_head": 3}, "n_embd 16 must divide into n_head 3"),
        ({"n_embd": "16"}, "n_embd: type must be number"),
        ({"n_layer": 1e12}, "n_layer must be a whole number"),
        ({"activation_function": "swish"}, "not 'swish'"),
        ({"vocab_size": 2**24, "n_embd": 2**16, "n_head": 512}, "but the model needs [16777216, 65536]"),
        ({"num_hidden_layers": 1000}, "h.999."),
        ({"vocab_size": 260}, "the tokenizer does not fit the model"),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused(tmp_path, data, config, cause):
    folder = write_model(tmp_path / "other", **config)
    error = gpt2_ddp("--init", folder, "--data", data, "--eval", status=2).stderr
    assert cause in error
    assert "config.json" in error or "model.safetensors" in error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "<html>", "config.json is not JSON: it is an HTML page"),
        ("merges.txt", None, "has no tokenizer"),
        ("merges.txt", "a b c", "merges.txt: merge 1 is not two tokens"),
        ("merges.txt", "", "merges.txt: it is empty"),
        ("merges.txt", "q q ", "needs the token 'qq'"),
        ("merges.txt", "\n".join(MERGES[:-1]), "merges.txt is cut short"),
        ("generation_config.json", "{", "generation_config.json: parse error"),
        ("vocab.json", '{"a": -1}', "vocab.json: the token 'a' has no valid id"),
        ("tokenizer.json", '{"model": {"type": "WordPiece"}}', "not GPT-2's kind of tokenizer"),
        ("model.safetensors", None, "has no weights"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_a_damaged_folder_is_refused(model, name, content, cause):
    if content is None:
        (model / name).unlink()
    else:
        (model / name).write_text(content)
    assert cause in gpt2_ddp("--init", model, "--generate", "a", status=2).stderr


def test_a_hub_name_is_found_in_the_cache_or_its_command_given(model, tmp_path, held_out_loss):
    env = {"HF_HUB_CACHE": tmp_path / "hub"}
    error = gpt2_ddp("--init", "gpt2", "--generate", "a", env=env, status=2).stderr
    assert "hf download openai-community/gpt2 '*.json' 'merges.txt' 'model*.safetensors'\n" in error
    assert "hf download" not in gpt2_ddp("--init", "a; b", "--generate", "a", env=env, status=2).stderr

    repository = tmp_path / "hub" / "models--openai-community--gpt2"
    snapshot = write_model(repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    for name in ("gpt2", "openai-community/gpt2"):
        assert held_out_loss(name, env=env) == held_out_loss(model)
    for home in ("~", "$HOME", "${HOME}/."):
        unexpanded = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HOME": tmp_path, "HF_HOME": home}
        assert gpt2_ddp("--generate", "a", env=unexpanded).stdout.startswith("a")
    (snapshot / "model.safetensors").unlink()
    assert "only in part" in gpt2_ddp("--generate", "a", env=env, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--unfreeze-from", 5], "a number from 0 to 4"),
        (["--unfreeze-from", "1x"], "a number from 0 to 4"),
        (["--max-length", 81], "80 positions"),
        (["--val-fraction", 1], "no row to train on"),
        (["--val-fraction", 0, "--eval"], "no row is held out"),
        (["--val-fraction", 0.5, "--val-data", "x"], "contradict"),
        (["--top-k", 5], "belongs to --generate"),
        (["--generate", "a"], "--data does not go with it"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(model, data, tmp_path, flags, cause):
    assert cause in gpt2_ddp("--init", model, "--data", data, *flags, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "runs").exists()


def test_no_flag_is_ignored_in_silence(model, data):
    for flag in (["--lr", 1], ["--max-length", 9], ["--dropout", 0], ["--truncate"]):
        error = gpt2_ddp("--init", model, "--generate", "a", *flag, status=2).stderr
        assert f"{flag[0]} does not go with it" in error
    assert (
        "not use --seed, --nproc" in gpt2_ddp("--init", model, "--generate", "a", "--seed", 1, ranks=2).stderr
    )
    assert "--show-data does not use --out" in shown_rows(model, data, "--out", "x")[1]
    assert "--split-seed is not used" in shown_rows(model, data, "--val-data", data, "--split-seed", 1)[1]
    assert "--dropout" in gpt2_ddp("--init", model, "--data", data, "--eval", "--dropout", 0).stderr


def test_unfreeze_from_is_short_for_freeze(train):
    globs = ["--freeze", "*.wte.*", "--freeze", "*.wpe.*", "--freeze", "transformer.h.0.*"]
    runs = [train("long", "--epochs", 1, *globs), train("short", "--epochs", 1, "--unfreeze-from", 1)]
    assert read_floats(runs[0] / "model.safetensors") == read_floats(runs[1] / "model.safetensors")


def test_a_saved_folder_names_the_end_of_text_id_that_was_trained(model, train):
    write_model(model, bos_token_id=50256, eos_token_id=50256)
    (model / "generation_config.json").write_text('{"eos_token_id": 2, "top_k": 7}')
    best, end = train("run", "--max-steps", 1) / "best", len(vocabulary()) - 1
    config = json.loads((best / "config.json").read_text())
    assert (config["bos_token_id"], config["eos_token_id"]) == (end, end)
    generation = json.loads((best / "generation_config.json").read_text())
    assert (generation["eos_token_id"], generation["top_k"]) == (end, 7)


def test_generation_is_greedy_unless_asked_and_follows_the_seed(model):
    def text(*flags):
        return gpt2_ddp("--init", model, "--generate", "the cat", "--max-new-tokens", 12, *flags).stdout

    assert text().startswith("the cat")
    assert text() == text("--seed", 1) == text("--top-k", 1)
    assert text("--top-p", 0.9) == text("--top-p", 0.9) != text("--top-p", 0.9, "--seed", 1)


def test_generation_stays_within_the_positions(model):
    assert "80 positions" in gpt2_ddp("--init", model, "--generate", "x" * 78).stderr
    assert "no room" in gpt2_ddp("--init", model, "--generate", "x" * 80, status=2).stderr
    assert gpt2_ddp("--init", model, "--generate", "").stdout.strip()


def test_generation_ends_at_the_end_of_text_token(model):
    tensors = weights()
    width = len(tensors["ln_f.bias"][1])
    tensors["ln_f.weight"] = [width], [0] * width
    tensors["ln_f.bias"] = [width], [1] * width
    tensors["wte.weight"][1][(len(vocabulary()) - 1) * width :] = [1] * width
    write_weights(model / "model.safetensors", tensors)
    assert gpt2_ddp("--init", model, "--generate", "a").stdout == "a\n"
