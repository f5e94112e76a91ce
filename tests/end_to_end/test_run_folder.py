"""What becomes of a run when its folder moves, holds other files, is private, or was written long ago."""

import json
import shutil
import signal
import stat

import pytest
from harness import ROOT, events, finish, run, start, wait_until, write_digits

TOY = ("--device", "cpu", "--threads", 1, "--h", 4, "--layers", 0)
ENDLESS = (*TOY, "--epochs", 10**9, "--log-every", 100)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def start_endless(out, *more, **options):
    job = start("toy_ddp", *ENDLESS, "--out", out, *more, **options)
    wait_until(lambda: (out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size > 0)
    return job


@pytest.mark.parametrize("fate", ["renamed", "deleted"])
def test_a_job_never_writes_into_the_next_run_at_its_path(tmp_path, fate):
    out = tmp_path / "run"
    out.mkdir(mode=0o700)
    job = start_endless(out, "--nproc", 1)
    kept = tmp_path / ("moved" if fate == "renamed" else "run-recovered")
    if fate == "renamed":
        out.rename(kept)
    else:
        shutil.rmtree(out)
    run("toy_ddp", *TOY, "--nproc", 1, "--epochs", 3, "--out", out)
    before = snapshot(out)
    job.terminate()
    assert f"--out {kept} --resume" in finish(job, 128 + signal.SIGTERM).stdout
    assert snapshot(out) == before
    assert stat.S_IMODE(kept.stat().st_mode) == 0o700

    end = events(kept, "step")[-1]["step"] + 300
    run("toy_ddp", "--device", "cpu", "--nproc", 1, "--out", kept, "--resume", "--max-steps", end)
    assert [event["step"] for event in events(kept, "step")] == list(range(100, end + 1, 100))


def test_a_checkpoint_is_written_on_a_timer(tmp_path):
    job = start_endless(tmp_path, "--nproc", 2, "--save-minutes", 0.002)
    checkpoint = tmp_path / "checkpoint.safetensors"
    wait_until(checkpoint.exists)
    first = checkpoint.read_bytes()
    wait_until(lambda: checkpoint.read_bytes() != first)
    job.kill()
    finish(job, None)
    assert "Resuming" in run("toy_ddp", *TOY, "--out", tmp_path, "--resume", "--max-steps", 1).stdout


def test_a_hangup_that_is_ignored_stays_ignored(tmp_path):
    job = start_endless(
        tmp_path, "--nproc", 2, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    job.send_signal(signal.SIGHUP)
    job.send_signal(signal.SIGTERM)
    finish(job, 128 + signal.SIGTERM)


@pytest.mark.parametrize("more", [[], ["--resume"]])
@pytest.mark.parametrize(
    "name",
    [
        "run.json",
        "metrics.jsonl",
        "trace.json",
        "report.html",
        "checkpoint.safetensors",
        "pytorch_model.bin",
        "events.out.tfevents.1.pc",
    ],
)
def test_another_tools_files_are_left_alone(tmp_path, name, more):
    (tmp_path / name).write_text('{"program": "theirs"}\n')
    before = snapshot(tmp_path)
    assert name in run("toy_ddp", *TOY, "--nproc", 1, "--out", tmp_path, *more, status=2).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("address", ["gs://bucket/run", "s3://bucket"])
def test_an_address_is_no_folder(tmp_path, address):
    assert "is an address" in run("toy_ddp", *TOY, "--out", address, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_mode(tmp_path):
    run("toy_ddp", *TOY, "--nproc", 1, "--out", tmp_path, "--max-steps", 1)
    for path in tmp_path.iterdir():
        path.chmod(0o640)
    run("toy_ddp", *TOY, "--nproc", 1, "--out", tmp_path, "--max-steps", 2, "--resume")
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o640}


def test_a_classifier_of_format_1_goes_on_to_the_result_of_its_own_version(tmp_path):
    fixture = ROOT / "tests" / "fixtures" / "batch_norm_run_format_1"
    write_digits(tmp_path / "d", train=36, test=20, side=8)
    out = shutil.copytree(fixture, tmp_path / "run")
    # Twice, since the second resume must learn from format 2 that the run has its old, uneven last steps.
    for more in (["--max-steps", 7], []):
        result = run(
            "mnist_ddp", "--device", "cpu", "--threads", 1, "--out", out, "--resume", *more, cwd=tmp_path
        )
        assert "Notice: --" not in result.stdout
    unbroken = [json.loads(line) for line in (fixture / "unbroken.jsonl").read_text().splitlines()]
    expected = [event for event in unbroken if event["event"] == "step"] + unbroken[-2:-1]
    assert events(out, "step") + events(out, "eval")[-1:] == [
        pytest.approx(event, rel=1e-4) for event in expected
    ]
