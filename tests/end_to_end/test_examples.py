"""The programs in apps/examples, and their released forms in tests/released, with what 7d29592 printed."""

import re
import struct

import pytest
from harness import events, run, write_digits


def test_own_model_learns_on_two_ranks(tmp_path):
    write_digits(tmp_path / "datasets", train=2000, test=100)
    assert "Accuracy: 100/100" in run("own_model", "--device", "cpu", "--nproc", 2, cwd=tmp_path).stdout


@pytest.mark.parametrize("program", ["own_model", "released_own_model"])
def test_own_model_trains_as_it_did(tmp_path, program):
    write_digits(tmp_path / "datasets", train=70, test=1000)
    assert "Accuracy: 248/1000" in run(program, "--device", "cpu", "--nproc", 3, cwd=tmp_path).stdout


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("program", ["gan", "released_gan"])
def test_the_gan_trains_as_it_did_on_any_number_of_ranks(tmp_path, program, ranks):
    # The last step has one sample, so two of three ranks have none.
    digits, png = write_digits(tmp_path, train=37), tmp_path / "samples.png"
    flags = ("--data", digits, "--epochs", 1, "--batch-size", 12 // ranks, "--png", png)
    stdout = run(program, "--device", "cpu", "--nproc", ranks, *flags).stdout
    assert float(re.search(r"generator loss (\S+);", stdout)[1]) == pytest.approx(0.98743, rel=1e-3)
    assert struct.unpack_from(">8s8xII", png.read_bytes()) == (b"\x89PNG\r\n\x1a\n", 224, 224)


def test_the_released_toy_ddp_trains_as_it_did(tmp_path):
    flags = ("--h", 16, "--layers", 2, "--epochs", 5, "--lr", 0.1, "--out", tmp_path)
    run("released_toy_ddp", "--device", "cpu", "--nproc", 2, *flags)
    assert events(tmp_path, "step")[-1]["loss"] == pytest.approx(1.0678484, rel=1e-5)
