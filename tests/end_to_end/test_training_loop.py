"""The loop's flags and events, on a user's own Task of 50 samples."""

import json
import re

import pytest
from harness import events, read_floats, run

RUN_FILES = ("model.safetensors", "best.safetensors", "checkpoint.safetensors")


def probe(out, *flags, ranks=1, **options):
    return run(
        "task_probe", "--device", "cpu", "--threads", 1, "--nproc", ranks, "--out", out, *flags, **options
    )


def column(out, kind, key):
    return [event[key] for event in events(out, kind)]


def weights(out, name="model"):
    return read_floats(out / f"{name}.safetensors")


def assert_same_run(one, other):
    for name in RUN_FILES:
        assert (one / name).read_bytes() == (other / name).read_bytes(), name
    for kind in ("step", "eval", "test"):
        assert events(one, kind) == events(other, kind)


def test_steps_span_the_schedule_and_evaluations_are_events(tmp_path):
    recipe = ["--lr-type", "warmup-cosine", "--warmup", 0.25, "--lr", 0.04, "--min-lr", 0.02]
    output = probe(tmp_path, "--steps", 16, "--eval-every", 6, *recipe).stdout
    assert column(tmp_path, "step", "epoch") == [0] * 13 + [1] * 3
    assert column(tmp_path, "eval", "step") == [6, 12, 16]
    rates = column(tmp_path, "step", "lr")
    assert [rates[step] for step in (0, 1, 4, 10)] == pytest.approx([0, 0.01, 0.04, 0.03])
    assert "Optimizer: sgd, rate 0.04, schedule warmup-cosine, warm-up 0.25, down to 0.02; 16 steps" in output
    assert "Augmentation: none" in output
    assert re.search(r"Epoch 1/2: mean loss \S+, rows 1.0000", output)
    (board,) = tmp_path.glob("events.out.tfevents.*")
    assert board.read_bytes().count(b"train_loss") == 16


def test_patience_gives_up_and_the_test_set_sees_the_best_weights_once(tmp_path):
    assert "Stopped by --patience 2" in probe(tmp_path, "--epochs", 99, "--patience", 2, ranks=2).stdout
    assert column(tmp_path, "eval", "step") == [7, 14, 21]
    first, _, last = column(tmp_path, "eval", "bias")
    assert (weights(tmp_path, "best")["fc.bias"], weights(tmp_path)["fc.bias"]) == ((first,), (last,))
    probe(tmp_path, "--resume", ranks=2)
    assert [(event["step"], event["bias"]) for event in events(tmp_path, "test")] == [(7, first)]
    assert len(events(tmp_path, "step")) == 21


def test_a_changed_validation_set_starts_the_best_score_afresh(tmp_path):
    probe(tmp_path, "--epochs", 1)
    assert "starts afresh" in probe(tmp_path, "--resume", "--epochs", 3, "--validation", "second").stdout
    assert weights(tmp_path, "best")["fc.bias"] == (column(tmp_path, "eval", "bias")[1],)


@pytest.mark.parametrize("more", [[], ["--ignore-sampling"]])
def test_drop_last_leaves_out_the_incomplete_step(tmp_path, more):
    probe(tmp_path, "--drop-last", "--global-batch", 16, *more, ranks=2)
    assert column(tmp_path, "eval", "step") == [3, 6, 9]


def test_a_global_batch_is_the_same_on_any_ranks(tmp_path):
    for ranks in (1, 3):
        flags = ["--device", "cpu", "--threads", 1, "--h", 8, "--layers", 0, "--steps", 5, "--lr", 0.1]
        run("toy_ddp", *flags, "--global-batch", 7, "--nproc", ranks, "--out", tmp_path / str(ranks))
    assert column(tmp_path / "3", "step", "loss") == pytest.approx(
        column(tmp_path / "1", "step", "loss"), rel=1e-5
    )


def test_a_task_that_cannot_deal_the_global_batch_is_refused(tmp_path):
    result = probe(tmp_path, "--ignore-sampling", "--global-batch", 7, ranks=2, status=2)
    assert "took 8 samples for a global batch of 7" in result.stderr


def test_the_average_is_evaluated_and_saved(tmp_path):
    probe(tmp_path / "plain", "--steps", 6, "--eval-every", 1)
    probe(tmp_path / "ema", "--steps", 6, "--eval-every", 1, "--ema", 0.75)
    first, *later = column(tmp_path / "plain", "eval", "bias")
    expected = [first]
    for bias in later:
        expected.append(0.75 * expected[-1] + 0.25 * bias)
    assert column(tmp_path / "ema", "eval", "bias") == pytest.approx(expected, abs=1e-6)
    assert weights(tmp_path / "ema")["fc.bias"] == (column(tmp_path / "ema", "eval", "bias")[-1],)
    assert events(tmp_path / "ema", "step") == events(tmp_path / "plain", "step")


def test_freezing_and_scaling_go_by_name_with_an_optimizer_of_ones_own(tmp_path):
    probe(tmp_path / "start", "--steps", 1, "--lr", 0)
    recipe = ["--own-optimizer", "--lr", 0.125, "--lr-scale", "fc.*=4", "--lr-scale", "*.weight=2"]
    probe(tmp_path / "run", "--steps", 1, *recipe, "--freeze", "norm.w*")
    before, after = weights(tmp_path / "start"), weights(tmp_path / "run")
    for name, distance in {"fc.bias": 0.5, "fc.weight": 0.25, "norm.bias": 0.125, "norm.weight": 0}.items():
        assert abs(after[name][0] - before[name][0]) == pytest.approx(distance), name


@pytest.mark.parametrize("optimizer", [["--optimizer", "adamw", "--betas", "0.5,0.75"], ["--own-optimizer"]])
def test_a_resume_without_flags_ends_with_the_same_bytes(tmp_path, optimizer):
    recipe = ["--epochs", 5, "--batch-size", 5, "--ema", 0.5, "--noise", "--lr-type", "cos", "--seed", 3]
    recipe += ["--lr-scale", "fc.*=2", "--freeze", "norm.bias", "--no-decay-1d", "--wd", 0.1, *optimizer]
    probe(tmp_path / "whole", *recipe, ranks=2)
    probe(tmp_path / "halves", *recipe, "--max-steps", 10, ranks=2)
    assert "Notice" not in probe(tmp_path / "halves", "--resume", ranks=2).stdout
    assert len(events(tmp_path / "halves", "step")) == 25
    assert_same_run(tmp_path / "halves", tmp_path / "whole")


def test_a_resume_on_other_ranks_keeps_the_global_batch(tmp_path):
    probe(tmp_path, "--batch-size", 5, "--max-steps", 2, ranks=2)
    probe(tmp_path, "--resume", "--max-steps", 5, ranks=1)
    probe(tmp_path, "--resume", ranks=3)
    assert column(tmp_path, "eval", "step") == [2, 5, 10, 15]


def test_a_run_that_was_never_saved_keeps_its_flags(tmp_path):
    probe(tmp_path, "--epochs", 1, "--bad-sample", 0, status=2)
    probe(tmp_path, "--resume")
    assert len(events(tmp_path, "step")) == 13


# Sample 21 is rank 1's on two ranks, and lies in the second batch of a step where two are accumulated.
@pytest.mark.parametrize(("ranks", "batch", "batches", "step"), [(1, 4, 1, 5), (2, 4, 1, 2), (2, 2, 2, 2)])
def test_an_error_in_the_data_loses_no_step(tmp_path, ranks, batch, batches, step):
    recipe = ["--batch-size", batch, "--grad-accum", batches, "--momentum", 0.5]
    result = probe(tmp_path / "broken", *recipe, "--bad-sample", 21, ranks=ranks, status=2)
    assert result.stderr.count("sample 21 is unreadable") == 1
    assert f"saved after step {step}." in result.stdout
    probe(tmp_path / "broken", "--resume", ranks=ranks)
    probe(tmp_path / "whole", *recipe, ranks=ranks)
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


def test_the_last_of_a_flags_values_holds_and_one_rank_says_so(tmp_path):
    result = probe(tmp_path, "--steps", 9, "--steps", 3, "--max-steps", 1, ranks=2)
    assert result.stderr == "task_probe: --steps is given more than once, and the last value holds: 3\n"
    assert probe(tmp_path, "--resume").stderr == ""
    assert len(events(tmp_path, "step")) == 3


def test_all_ranks_may_save_to_one_path(tmp_path):
    probe(tmp_path, "--steps", 1, "--copy", tmp_path / "copy.safetensors", ranks=3)
    assert weights(tmp_path, "copy") == weights(tmp_path)


def test_a_secret_is_neither_printed_nor_stored(tmp_path):
    address = "https://user:hunter2@example.org/"
    result = probe(tmp_path, "--steps", 1, "--token", "hunter2", "--validation", "set")
    typo = probe(tmp_path, "--tokn", address, status=2)
    assert "hunter2" not in result.stdout + result.stderr + typo.stderr
    assert not [path for path in tmp_path.iterdir() if b"hunter2" in path.read_bytes()]
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["token"] == "***"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps", 14, "--epochs", 1], "--steps 14 disagrees with --epochs 1, of 13 steps each"),
        (["--global-batch", 8, "--batch-size", 4], "--global-batch 8 disagrees"),
        (["--global-batch", 51, "--drop-last", "--ignore-sampling"], "would leave none"),
        (["--freeze", "fc"], "'fc' matches no parameter"),
        (["--freeze", "*"], "leaves no parameter"),
        (["--lr-scale", "fc.*"], "a glob and a factor"),
        (["--lr-scale", "fc.*=2", "--freeze", "fc.*"], "has no effect"),
        (["--nesterov"], "needs a --momentum"),
        (["--betas", "0.5,0.5"], "--betas does not go with sgd"),
        (["--optimizer", "adam", "--betas", 0.5], "two numbers"),
        (["--warmup", 0.1], "add --lr-type warmup-cosine"),
        (["--min-lr", 0.001], "a fixed rate"),
        (["--patience", 1, "--no-eval"], "--patience does not go with --no-eval"),
        (["--init", "a", "--init", "b"], "--init takes one value"),
        (["--ema", 1], "below 1"),
        (["--own-optimizer", "--optimizer", "adam"], "has its own"),
    ],
)
def test_flags_that_cannot_hold_are_refused(tmp_path, flags, message):
    assert message in probe(tmp_path / "run", *flags, status=2).stderr
    assert not (tmp_path / "run").exists()
