"""The programs in apps/examples."""

import re
import struct

import pytest
from harness import run, write_digits


def test_own_model_learns_on_two_ranks(tmp_path):
    write_digits(tmp_path / "datasets", train=2000, test=100)
    assert "Accuracy: 100/100" in run("own_model", "--device", "cpu", "--nproc", 2, cwd=tmp_path).stdout


def test_the_gan_takes_the_same_course_on_any_number_of_ranks(tmp_path):
    # The last step has one sample, so two of three ranks have none.
    digits = write_digits(tmp_path, train=37)
    losses = []
    for ranks in (1, 3):
        png = tmp_path / f"{ranks}.png"
        flags = ("--data", digits, "--epochs", 1, "--batch-size", 12 // ranks, "--png", png)
        stdout = run("gan", "--device", "cpu", "--nproc", ranks, *flags).stdout
        losses.append(float(re.search(r"generator loss (\S+);", stdout)[1]))
        assert struct.unpack_from(">8s8xII", png.read_bytes()) == (b"\x89PNG\r\n\x1a\n", 224, 224)
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
