"""Checkpoints and resuming: kills, signals, other rank counts, damage, and the folder's guards."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import time

import pytest
from harness import ROOT, events, finish, program, read_floats, run, start, wait_until, write_digits
from picture_sets import write_classes

FILES = ("model.safetensors", "best.safetensors", "checkpoint.safetensors")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"), train=1003, test=51, side=10)


def flags(digits, out, *more):
    device = [] if "--device" in more else ["--device", "cpu"]
    return [*device, "--threads", 1, "--data", digits, "--out", out, *more]


def history(out):
    return events(out, "step"), events(out, "eval")


def logged_bytes(out):
    with contextlib.suppress(FileNotFoundError):
        return (out / "metrics.jsonl").stat().st_size
    return 0


def processes_of(job):
    with open(f"/proc/{job.pid}/task/{job.pid}/children") as children:
        return [job.pid, *map(int, children.read().split())]


def assert_same_run(resumed, unbroken):
    for name in FILES:
        assert (resumed / name).read_bytes() == (unbroken / name).read_bytes(), name
    assert history(resumed) == history(unbroken)
    assert len(events(resumed, "done")) == 1


def test_fifty_kills_change_no_byte(digits, tmp_path):
    def command(out, epochs):
        recipe = ["--model", "mlp", "--optimizer", "adam", "--batch-size", 4, "--save-every", 7, "--nproc", 2]
        return flags(digits, out, *recipe, "--epochs", epochs, "--resume")

    # The rate is constant, so the length of the run can be settled once the kills are over.
    out, generator = tmp_path / "killed", random.Random(0)
    for kill in range(50):
        before = logged_bytes(out)
        job = start("mnist_ddp", *command(out, 10**6))
        # Some kills fall on the start-up, and the others on steps, evaluations and saves.
        if kill % 5 != 0:
            wait_until(lambda job=job, before=before: logged_bytes(out) > before or job.poll() is not None)
        time.sleep(generator.uniform(0, 0.03))
        assert job.poll() is None, finish(job, None).stderr
        os.kill(generator.choice(processes_of(job)), signal.SIGKILL)
        assert finish(job, None).returncode != 0

    whole_lines = (out / "metrics.jsonl").read_text().split("\n")[:-1]
    epochs = json.loads(whole_lines[-1])["epoch"] + 2
    assert "Resuming" in run("mnist_ddp", *command(out, epochs)).stdout
    run("mnist_ddp", *command(tmp_path / "unbroken", epochs))
    assert_same_run(out, tmp_path / "unbroken")
    assert [event["step"] for event in events(out, "step")] == list(range(1, epochs * 126 + 1))


@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"])
@pytest.mark.parametrize("target", ["launcher", "one rank"])
def test_a_signal_saves_and_the_run_goes_on_exactly(digits, tmp_path, number, target):
    recipe = ["--model", "mlp", "--batch-size", 4, "--nproc", 2, "--resume"]
    out = tmp_path / "stopped"
    number = signal.Signals[number]
    command = flags(digits, out, *recipe, "--epochs", 10**6)
    job = start("mnist_ddp", *command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_until(lambda: logged_bytes(out) > 0)
    os.kill(job.pid if target == "launcher" else processes_of(job)[-1], number)
    result = finish(job, 128 + number)

    last = events(out, "step")[-1]
    assert f"saved after step {last['step']}." in result.stdout
    assert not events(out, "done")
    for folder in (out, tmp_path / "unbroken"):
        run("mnist_ddp", *flags(digits, folder, *recipe, "--epochs", last["epoch"] + 2))
    assert_same_run(out, tmp_path / "unbroken")


def test_resuming_on_other_ranks_matches_within_rounding(digits, tmp_path):
    recipe = ["--momentum", 0.9, "--epochs", 2, "--resume"]
    run("mnist_ddp", *flags(digits, tmp_path / "two", *recipe, "--nproc", 2, "--batch-size", 12))
    out = tmp_path / "mixed"
    run("mnist_ddp", *flags(digits, out, *recipe, "--nproc", 2, "--batch-size", 12, "--max-steps", 17))
    run("mnist_ddp", *flags(digits, out, *recipe, "--nproc", 3, "--batch-size", 8, "--max-steps", 50))
    run("mnist_ddp", *flags(digits, out, *recipe, "--nproc", 1, "--batch-size", 12, "--grad-accum", 2))

    steps = [[(e["step"], e["lr"]) for e in events(folder, "step")] for folder in (out, tmp_path / "two")]
    assert steps[0] == steps[1]
    expected = read_floats(tmp_path / "two" / "model.safetensors")
    for name, values in read_floats(out / "model.safetensors").items():
        assert values == pytest.approx(expected[name], abs=2e-6)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    fixture = ROOT / "tests" / "fixtures" / "checkpoint_format_1"
    shutil.copytree(fixture, tmp_path / "old")
    recipe = ["--device", "cpu", "--h", 6, "--layers", 1, "--optimizer", "adam", "--epochs", 9, "--resume"]
    assert "after step 5" in run("toy_ddp", *recipe, "--out", tmp_path / "old").stdout
    run("toy_ddp", *recipe, "--out", tmp_path / "new")
    assert [event["step"] for event in events(tmp_path / "old", "step")] == list(range(1, 10))
    expected = read_floats(tmp_path / "new" / "model.safetensors")
    for name, values in read_floats(tmp_path / "old" / "model.safetensors").items():
        assert values == pytest.approx(expected[name], abs=1e-6)


@pytest.fixture
def stopped(digits, tmp_path):
    run("mnist_ddp", *flags(digits, tmp_path / "run", "--max-steps", 5))
    return tmp_path / "run"


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "add --resume"),
        (["--resume", "--seed", 3], "its --seed is 0, not 3"),
        (["--resume", "--optimizer", "adam"], "its --optimizer is sgd, not adam"),
        (["--resume", "--model", "mlp", "--optimizer", "sgd"], "has no model.fc1.bias"),
    ],
)
def test_a_command_that_cannot_continue_the_run_leaves_it_alone(digits, stopped, more, message):
    before = snapshot(stopped)
    assert message in run("mnist_ddp", *flags(digits, stopped, *more), status=2).stderr
    assert snapshot(stopped) == before


def test_other_data_is_refused(stopped, tmp_path):
    other = write_digits(tmp_path / "other", train=1003, test=51, side=10, seed=1)
    assert "its data is" in run("mnist_ddp", *flags(other, stopped, "--resume"), status=2).stderr


def test_a_damaged_checkpoint_is_detected(digits, stopped):
    content = bytearray((stopped / "checkpoint.safetensors").read_bytes())
    content[-100] ^= 1
    (stopped / "checkpoint.safetensors").write_bytes(content)
    before = snapshot(stopped)
    assert "is damaged" in run("mnist_ddp", *flags(digits, stopped, "--resume"), status=2).stderr
    assert snapshot(stopped) == before


def test_weights_without_their_checkpoint_are_not_overwritten(digits, stopped):
    (stopped / "checkpoint.safetensors").unlink()
    assert "no checkpoint to resume" in run("mnist_ddp", *flags(digits, stopped, "--resume"), status=2).stderr


def test_a_full_disk_leaves_the_last_checkpoint_whole(digits, stopped):
    before = (stopped / "checkpoint.safetensors").read_bytes()

    # A write past this limit fails as one to a full disk does.
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 1,) * 2)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    command = flags(digits, stopped, "--resume", "--max-steps", 5, "--nproc", 1)
    result = run("mnist_ddp", *command, status=1, preexec_fn=limit_files)
    assert "checkpoint.safetensors: File too large" in result.stderr
    assert not list(stopped.glob("*.partial"))
    assert (stopped / "checkpoint.safetensors").read_bytes() == before
    assert "after step 5" in run("mnist_ddp", *flags(digits, stopped, "--resume")).stdout


def test_a_kill_in_the_middle_of_a_save_leaves_the_last_checkpoint_whole(digits, tmp_path):
    command = flags(digits, tmp_path, "--model", "mlp", "--nproc", 1, "--resume")
    run("mnist_ddp", *command, "--max-steps", 2)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()

    # The kernel stops a process that writes past this limit.
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    run("mnist_ddp", *command, status=-signal.SIGXFSZ, preexec_fn=limit_files)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before
    assert len(list(tmp_path.glob("checkpoint.safetensors.*.partial"))) == 1
    (tmp_path / "checkpoint.safetensors.partial").mkdir()
    assert "after step 2" in run("mnist_ddp", *command).stdout
    assert not list(tmp_path.glob("*.partial"))


def test_a_second_job_on_one_folder_is_refused(digits, tmp_path):
    command = flags(digits, tmp_path, "--nproc", 1, "--epochs", 10**6, "--log-every", 50, "--resume")
    with open(os.devnull, "w") as nowhere:
        first = start("mnist_ddp", *command, stdout=nowhere)
    try:
        wait_until(lambda: logged_bytes(tmp_path) > 0)
        assert "another job is using" in run("mnist_ddp", *command, status=2).stderr
        assert first.poll() is None
    finally:
        first.terminate()
    finish(first, 128 + signal.SIGTERM)


def test_resuming_a_finished_run_changes_no_result(digits, stopped):
    before = snapshot(stopped)
    run("mnist_ddp", *flags(digits, stopped, "--max-steps", 5, "--resume"))
    for name in (*FILES, "metrics.jsonl"):
        assert (stopped / name).read_bytes() == before[name], name


def test_a_changed_setting_is_announced(digits, stopped):
    output = run("mnist_ddp", *flags(digits, stopped, "--resume", "--lr", 0.5, "--sync-bn")).stdout
    assert "--lr was 0.02, and is now 0.5" in output
    assert "--sync-bn was false, and is now true" in output


def test_a_ruinous_last_step_does_not_replace_the_checkpoint(digits, stopped):
    before = (stopped / "checkpoint.safetensors").read_bytes()
    result = run("mnist_ddp", *flags(digits, stopped, "--resume", "--max-steps", 6, "--lr", 1e38), status=1)
    assert "held-out loss is not finite at step 6; the checkpoint of step 5 stays" in result.stderr
    assert (stopped / "checkpoint.safetensors").read_bytes() == before


@pytest.mark.parametrize("reader", ["gone", "asleep"])
def test_training_does_not_depend_on_the_reader_of_its_output(tmp_path, reader):
    command = ["--device", "cpu", "--h", 8, "--epochs", 10**9, "--log-every", 2, "--out", tmp_path]
    job = start("toy_ddp", *command)
    if reader == "gone":
        job.stdout.close()
    # By then the progress lines have filled the pipe several times over.
    wait_until(lambda: logged_bytes(tmp_path) > 400_000)
    job.terminate()
    wait_until(lambda: (tmp_path / "model.safetensors").exists())
    if reader == "asleep":
        job.stdout.read()
    assert job.wait(timeout=60) == 128 + signal.SIGTERM


def test_a_signal_cuts_an_evaluation_short_and_the_resumed_run_repeats_it(tmp_path):
    data = write_digits(tmp_path / "data", train=10, test=10000)
    command = flags(data, tmp_path / "run", "--model", "cnn", "--nproc", 1, "--epochs", 1, "--resume")
    job = start("mnist_ddp", *command)
    next(line for line in job.stdout if "mean loss" in line)
    job.terminate()
    finish(job, 128 + signal.SIGTERM)
    assert not events(tmp_path / "run", "eval")
    assert "after step 1" in run("mnist_ddp", *command).stdout
    assert [event["total"] for event in events(tmp_path / "run", "eval")] == [10000]


# The held-out pictures are dealt to the ranks in turn, so ant/0.png is rank 0's and ant/1.png is rank 1's.
@pytest.mark.parametrize(
    ("damaged", "more"),
    [
        ("0.png", ["--nproc", 1]),
        ("0.png", ["--nproc", 2]),
        ("1.png", ["--nproc", 3]),
        ("1.png", ["--nproc", 2, "--max-steps", 2]),
        ("1.png", ["--nproc", 2, "--device", "sim", "--backend", "shm"]),
    ],
)
def test_an_error_in_an_evaluation_loses_no_step(tmp_path, damaged, more):
    program("image_ddp")  # a build without it decodes no pictures
    data, out = tmp_path / "data", tmp_path / "run"
    write_classes(data / "train")
    picture = write_classes(data / "val", count=2, width=9) / "ant" / damaged
    # The pictures are streamed, so damage past a header is found only by the evaluation.
    recipe = ["--cache-mb", 0, "--batch-size", 2, "--epochs", 2, "--resume", *more]
    run("mnist_ddp", *flags(data, tmp_path / "unbroken", *recipe))

    whole = picture.read_bytes()
    picture.write_bytes(whole[:-60])
    result = run("mnist_ddp", *flags(data, out, *recipe), status=2)
    assert result.stderr.count(str(picture)) == 1
    step = events(tmp_path / "unbroken", "eval")[0]["step"]
    assert f"saved after step {step}." in result.stdout

    picture.write_bytes(whole)
    assert f"after step {step}\n" in run("mnist_ddp", *flags(data, out, *recipe)).stdout
    assert_same_run(out, tmp_path / "unbroken")
