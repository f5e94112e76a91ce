"""Nothing that the weights were trained on is scored, and a run of format 1 keeps its own samples."""

import json
import re
import runpy
import shutil
import zlib

import pytest
from harness import ROOT, events, program, read_floats, run, write_digits
from picture_sets import ONE_RANK, refusal, trained, write_classes, write_picture

OLD = ROOT / "tests/fixtures/picture_run_format_1"


@pytest.fixture(autouse=True)
def _needs_decoders():
    program("image_ddp")


def scored(weights, data, *flags):
    """How many images --eval scores."""
    stdout = run("mnist_ddp", *ONE_RANK, "--init", weights, "--eval", "--data", data, *flags).stdout
    return int(re.search(r"Accuracy: \d+/(\d+)", stdout)[1])


def train_on(data, out, *flags):
    return trained("--data", data, *flags, out=out), out / "model.safetensors"


def test_copies_stay_on_one_side(tmp_path):
    once = trained("--data", write_classes(tmp_path, count=40), "--lr", 0)
    for path in list(tmp_path.glob("*/*.png")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    twice = trained("--data", tmp_path, "--nproc", 2, "--cache-mb", 0, "--lr", 0)
    assert (twice.samples, twice.tested) == (2 * once.samples, 2 * once.tested)
    assert twice.result[-1]["loss"] == pytest.approx(once.result[-1]["loss"], rel=1e-6)


def test_the_rule_never_changes(tmp_path):
    """Released weights rely on it."""

    def mix(x):
        x = (x ^ x >> 16) * 0x7FEB352D % 2**32
        x = (x ^ x >> 15) * 0x846CA68B % 2**32
        return x ^ x >> 16

    def key(image):
        halfway = zlib.crc32(image[:32], mix(8 ^ 9 * 0x9E3779B9 % 2**32))
        return mix(zlib.crc32(image[32:], halfway)) << 16 | mix(halfway) >> 16

    pixels = (write_digits(tmp_path / "set", side=8) / "train-images-idx3-ubyte").read_bytes()[16:]
    keys = sorted(key(pixels[start : start + 64]) for start in range(0, len(pixels), 64))
    _, weights = train_on(tmp_path / "set", tmp_path, "--val-fraction", 0.2)
    listed = "".join(f"{key:012x}" for key in keys if key >= 0.2 * 2**48)
    assert f'"{listed}"'.encode() in weights.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--cache-mb", 0, "--nproc", 3]], ids=["decoded", "streamed"])
def test_copies_of_training_images_are_left_out_and_counted(tmp_path, flags):
    write_classes(tmp_path / "train", count=6)
    write_classes(tmp_path / "val", count=8)
    run = trained("--data", tmp_path, *flags)
    assert run.tested == 6 and "18 validation images are copies of training images" in run.stdout


def test_weights_are_never_scored_on_their_own_samples(tmp_path):
    data = write_classes(tmp_path / "set", count=40)
    first, weights = train_on(data, tmp_path / "first", "--val-fraction", 0.2)
    assert scored(weights, data) == scored(weights, data, "--val-fraction", 0.6) == first.tested
    assert 0 < scored(weights, data, "--val-fraction", 0.1) < first.tested

    # The next weights still know what the first were trained on.
    second, later = train_on(data, tmp_path / "second", "--init", weights, "--val-fraction", 0.6)
    assert second.tested == scored(later, data) == first.tested and second.samples < first.samples

    write_classes(data, count=80)
    grown = trained("--data", data, "--val-fraction", 0.2)
    assert scored(weights, data) == grown.tested > first.tested


def test_a_new_set_is_scored_whole_but_for_its_copies(tmp_path):
    _, weights = train_on(write_classes(tmp_path / "set"), tmp_path, "--val-fraction", 0)
    for seed in (0, 1, *range(50, 57)):
        write_picture(tmp_path / "new/cat" / f"{seed}.png", 2, seed)
    assert scored(weights, tmp_path / "new") == 7
    assert "no image of" in refusal("--init", weights, "--eval", "--data", tmp_path / "set")


def test_a_set_too_large_to_list_follows_the_rule(tmp_path):
    data = write_digits(tmp_path / "set", train=20000, test=1, side=4)
    for path in data.glob("t10k*"):
        path.unlink()
    first, weights = train_on(data, tmp_path, "--batch-size", 500)
    assert scored(weights, data) == scored(weights, data, "--val-fraction", 0.5) == first.tested
    assert 1870 < first.tested < 2130


def test_validation_picks_the_best_and_the_test_set_is_scored_once(tmp_path):
    write_classes(tmp_path / "set/train")
    for split, seeds in (("val", range(10, 12)), ("test", range(20, 25))):
        for seed in seeds:
            write_picture(tmp_path / "set" / split / "bee" / f"{seed}.png", 1, seed)
    train_on(tmp_path / "set", tmp_path, "--epochs", 3)
    assert [event["total"] for event in events(tmp_path, "eval")] == [2, 2, 2]
    assert [event["total"] for event in events(tmp_path, "test")] == [5]
    assert "--val-fraction has no use" in refusal("--data", tmp_path / "set", "--val-fraction", 0.3)


def test_val_fraction_beside_a_test_set_makes_a_validation_set(tmp_path):
    run, _ = train_on(write_digits(tmp_path / "set", side=8), tmp_path, "--val-fraction", 0.2)
    assert run.samples + run.tested == 200 and events(tmp_path, "test")[0]["total"] == 50


def test_eval_takes_no_stand_in_for_mnist(tmp_path):
    _, weights = train_on(write_digits(tmp_path / "set", train=10, test=2), tmp_path / "run")
    (tmp_path / "a/b").mkdir(parents=True)
    bare = {"cwd": tmp_path / "a/b", "env": {"HOME": tmp_path / "a", "XDG_CACHE_HOME": ""}}
    assert "MNIST is not in" in refusal("--init", weights, "--eval", **bare)


@pytest.fixture
def old_run(tmp_path):
    recipe = runpy.run_path(OLD / "make.py")
    recipe["write_pictures"](tmp_path / "pictures")
    shutil.copytree(OLD / "run", tmp_path / "run")
    return recipe["FLAGS"]


@pytest.mark.parametrize("repeats_flags", [True, False])
def test_a_run_of_format_1_resumes_to_its_own_result(old_run, tmp_path, repeats_flags):
    flags = [*ONE_RANK, *(old_run if repeats_flags else []), "--out", "run", "--resume"]
    run("image_ddp", *flags, "--max-steps", 12, cwd=tmp_path)
    run("image_ddp", *flags, cwd=tmp_path)
    for kind, key in (("step", "loss"), ("eval", "loss")):
        ours = {event["step"]: event[key] for event in events(tmp_path / "run", kind)}
        for event in events(OLD / "unbroken", kind):
            assert ours[event["step"]] == pytest.approx(event[key], rel=1e-4)
    wanted = read_floats(OLD / "unbroken/model.safetensors")
    for name, values in read_floats(tmp_path / "run/model.safetensors").items():
        assert values == pytest.approx(wanted[name], abs=1e-5)


def test_weights_of_format_1_keep_their_held_out_share(old_run, tmp_path):
    weights, data = tmp_path / "run/model.safetensors", tmp_path / "pictures"
    assert json.loads((tmp_path / "run/run.json").read_text())["data"]["samples"] == 26 - 6
    assert scored(weights, data) == scored(weights, data, "--val-fraction", 0.6) == 6
    tuned, later = train_on(data, tmp_path / "tuned", "--init", weights, "--val-fraction", 0.6)
    assert (tuned.samples, tuned.tested, scored(later, data)) == (20, 6, 6)
