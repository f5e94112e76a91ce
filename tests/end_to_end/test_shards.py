"""--shards gives the same bytes however a job is run, and --shard-optimizer changes none of them."""

import shutil
from pathlib import Path

import jobs
import pytest
from harness import ROOT, events, read_floats, run, write_digits
from tiny_gpt2 import write_model, write_prompts

Flags = tuple[object, ...]


@pytest.fixture(scope="module")
def digits(tmp_path_factory: pytest.TempPathFactory) -> Path:
    # The last step leaves some shards short.
    return write_digits(tmp_path_factory.mktemp("digits"), train=173, test=61)


def train(program: str, recipe: Flags, out: Path, ranks: int, *more: object) -> Path:
    device = () if "--device" in more else jobs.ON_CPU
    threads = () if "--threads" in more else ("--threads", 1)
    run(program, *recipe, *device, *threads, "--out", out, "--nproc", ranks, *more)
    return out


def check_ways(program: str, recipe: Flags, folder: Path, ways: list[Flags], stop: int) -> None:
    """Each of `ways` is the ranks and more flags. The first also stops early, and goes on as the last."""
    first = train(program, recipe, folder / "0", *ways[0])
    for number, way in enumerate(ways[1:], 1):
        jobs.assert_same_run(train(program, recipe, folder / str(number), *way), first)
    resumed = train(program, recipe, folder / "resumed", *ways[0], "--max-steps", stop)
    train(program, recipe, resumed, *ways[-1], "--resume")
    assert (resumed / "model.safetensors").read_bytes() == (first / "model.safetensors").read_bytes()
    assert events(resumed, "step") == events(first, "step")


def test_ranks_threads_backends_and_stops_change_no_byte(digits: Path, tmp_path: Path) -> None:
    recipe = ("--data", digits, "--model", "fast", "--global-batch", 48, "--shards", 6, "--clip", 1)
    ways = [
        (6,),
        (1, "--threads", 3),
        (4,),
        (5, *jobs.backend_flags("gloo")),
        (3, "--shard-optimizer"),
        (2, "--threads", 2),
    ]
    check_ways("mnist_ddp", recipe, tmp_path, ways, stop=3)


def test_resnet_with_plain_batch_norm_and_augmentation(tmp_path: Path) -> None:
    data = write_digits(tmp_path / "data", train=22, test=5, side=16)
    recipe = ("--data", data, "--model", "resnet18", "--global-batch", 12, "--shards", 3, "--epochs", 1)
    recipe += ("--no-sync-bn", "--lr", 0.01, "--flip", "--mixup", 0.5, "--image-size", 16)
    first = train("image_ddp", recipe, tmp_path / "one", 1, "--threads", 2)
    jobs.assert_same_run(train("image_ddp", recipe, tmp_path / "two", 2, "--shard-optimizer"), first)


def test_gpt2_with_dropout(tmp_path: Path) -> None:
    write_prompts(tmp_path / "prompts.txt", 60)
    recipe = ("--init", write_model(tmp_path / "model"), "--data", tmp_path / "prompts.txt", "--lr", 0.01)
    recipe += ("--dropout", 0.2, "--unfreeze-from", "all", "--global-batch", 14, "--shards", 4, "--epochs", 2)
    recipe += ("--val-fraction", 0.3, "--clip", 1)
    check_ways("gpt2_ddp", recipe, tmp_path, [(4,), (1,), (3, "--shard-optimizer")], stop=2)


def test_a_task_with_noise_of_its_own(tmp_path: Path) -> None:
    check_ways("task_probe", ("--noise", "--shards", 3), tmp_path, [(3,), (1,), (2,)], stop=6)


def test_the_simulator_with_graphs_and_nccl(tmp_path: Path) -> None:
    nccl = (*jobs.backend_flags("nccl"), "--share-gpu")
    recipe = ("--h", 131, "--layers", 1, "--batch-size", 2, "--shards", 3, "--steps", 4)
    recipe += ("--optimizer", "adam")
    ways = [(1, *nccl), (3, *nccl), (2, "--device", "sim"), (2, *nccl), (3, *nccl, "--shard-optimizer")]
    check_ways("toy_ddp", recipe, tmp_path, ways, stop=2)


def assert_close(one: Path, other: Path) -> None:
    expected = read_floats(other / "model.safetensors")
    for name, values in read_floats(one / "model.safetensors").items():
        assert values == pytest.approx(expected[name], abs=1e-5), name


def test_shards_train_as_that_many_ranks_do(digits: Path, tmp_path: Path) -> None:
    recipe = ("--data", digits, "--model", "fast", "--optimizer", "sgd", "--batch-size", 16, "--steps", 2)
    sharded = train("mnist_ddp", recipe, tmp_path / "shards", 2, "--shards", 3)
    assert_close(sharded, train("mnist_ddp", recipe, tmp_path / "ranks", 3))


def test_sync_batch_norm_needs_a_rank_a_shard(digits: Path, tmp_path: Path) -> None:
    recipe = ("--data", digits, "--model", "fast", "--sync-bn", "--shards", 3, "--batch-size", 8)
    recipe += ("--steps", 3)
    over_gloo = train("mnist_ddp", recipe, tmp_path / "gloo", 3, *jobs.backend_flags("gloo"))
    jobs.assert_same_run(over_gloo, train("mnist_ddp", recipe, tmp_path / "shm", 3))
    refusal = run("mnist_ddp", *recipe, *jobs.ON_CPU, "--nproc", 1, status=2, cwd=tmp_path)
    assert "--no-sync-bn" in refusal.stderr


@pytest.mark.parametrize(
    ("backend", "more"),
    [("shm", ("--clip", 0.1)), ("shm", ("--grad-accum", 2)), ("gloo", ("--bucket-mb", 0)), ("nccl", ())],
)
def test_a_sharded_optimizer_writes_the_same_checkpoint(tmp_path: Path, backend: str, more: Flags) -> None:
    # Two terms have one sum in either order, so two ranks need no --shards for this.
    recipe = ("--h", 131, "--layers", 2, "--batch-size", 2, "--steps", 4, "--optimizer", "adamw", *more)
    where = jobs.backend_flags(backend)
    plain = train("toy_ddp", recipe, tmp_path / "plain", 2, *where)
    sharded = train("toy_ddp", recipe, tmp_path / "sharded", 2, *where, "--shard-optimizer", "--max-steps", 2)
    jobs.assert_same_run(train("toy_ddp", recipe, sharded, 2, *where, "--shard-optimizer", "--resume"), plain)


@pytest.mark.parametrize("more", [("--shards", 4), ("--shard-optimizer",)])
def test_a_checkpoint_of_format_1_resumes(tmp_path: Path, more: Flags) -> None:
    recipe = ("--h", 6, "--layers", 1, "--optimizer", "adam", "--epochs", 9, "--resume")
    old = shutil.copytree(ROOT / "tests" / "fixtures" / "checkpoint_format_1", tmp_path / "old")
    train("toy_ddp", recipe, old, 3, *more)
    assert [event["step"] for event in events(old, "step")] == list(range(1, 10))
    assert_close(old, train("toy_ddp", recipe, tmp_path / "new", 2))


def test_an_unreadable_sample_in_a_later_shard_loses_no_step(tmp_path: Path) -> None:
    recipe = ("--shards", 3, *jobs.ON_CPU, "--nproc", 2, "--out", tmp_path / "run")
    assert "after step 1" in run("task_probe", *recipe, "--bad-sample", 14, status=2).stdout
    run("task_probe", *recipe, "--resume")
    jobs.assert_same_run(tmp_path / "run", train("task_probe", ("--shards", 3), tmp_path / "unbroken", 1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--shards", 2, "--nproc", 3), "--shards 2 is too few for 3 ranks"),
        (("--shards", 2, "--grad-accum", 2), "--grad-accum does not go with --shards"),
        (("--shards", 4, "--global-batch", 9, "--batch-size", 2), "disagrees with 4 shards"),
        (("--shards", 4, "--ignore-sampling"), "cannot take --shards"),
        (("--shards", 2, "--nproc", 1, "--sync-bn"), "SyncBatchNorm needs all shards of a step at once"),
        (("--shard-optimizer", "--own-optimizer"), "an optimizer of its own"),
        (("--shard-optimizer", "--explain"), "--explain shows the plain ring"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path: Path, flags: Flags, message: str) -> None:
    assert message in run("task_probe", *jobs.ON_CPU, *flags, status=2, cwd=tmp_path).stderr
