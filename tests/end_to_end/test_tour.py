"""The tour's commands run, and its exercises can tell a solution from the starting point."""

import re
import shlex

import pytest
from harness import ROOT, run, write_digits

TOUR = (ROOT / "docs" / "tour.md").read_text()
COMMANDS = re.findall(r"^build/bin/(.*)", TOUR, re.MULTILINE)


def test_every_stop_has_a_command():
    assert len(COMMANDS) == len(re.findall(r"^## \d\. ", TOUR, re.MULTILINE)) == 7


@pytest.mark.parametrize("command", COMMANDS)
def test_a_stops_command_runs(tmp_path, command):
    write_digits(tmp_path / "datasets", train=100, test=20)
    assert re.search(r"Accuracy: \d+/20|Profile of", run(*shlex.split(command), cwd=tmp_path).stdout)


@pytest.mark.parametrize(
    ("name", "hint"), [("op", "dx should be 0.07065, not 1"), ("all_reduce", "60 floats where 30 are enough")]
)
def test_an_exercise_checks_itself(name, hint):
    assert hint in run(f"exercise_{name}", "--device", "cpu", status=1).stderr
    assert "Solved" in run(f"solution_{name}", "--device", "cpu").stdout
