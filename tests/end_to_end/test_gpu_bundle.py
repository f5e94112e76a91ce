"""The bundle for a GPU machine, rehearsed on the simulator."""

import subprocess
import sys

import pytest
from harness import BUILD, ROOT, environment, program, require_double, write_digits


def script(path, *words, status=0, **options):
    settings = environment(RINGLET_BUILD=BUILD, PYTHON=sys.executable)
    done = subprocess.run([path, *words], env=settings, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_a_folder_without_mnist_is_refused(tmp_path):
    assert "--download" in script(ROOT / "scripts/gpu-bundle.sh", tmp_path, status=2).stderr


@pytest.mark.slow
def test_the_check_carries_on_past_a_failure_and_reports_it(tmp_path):
    program("backend_sim_test")
    for library in ("nccl", "cublas", "cudnn"):
        require_double(library)
    script(ROOT / "scripts/gpu-bundle.sh", write_digits(tmp_path / "my digits"), "sim")
    script("tar", "xf", BUILD / "gpu-bundle.tar.xz", cwd=tmp_path)
    (tmp_path / "gpu-bundle/doubles/libcudnn.so.9").unlink()

    script(tmp_path / "gpu-bundle/gpu-check.sh", "--only", "replay", status=1, cwd=tmp_path)
    report = (tmp_path / "gpu-report.md").read_text()
    assert "Nothing here ran on a GPU" in report
    assert "| replay: own, --nproc 1 | ok |" in report
    assert "| replay: own, --nproc 2 | ok |" in report
    assert "| replay: vendor, --nproc 1 | FAILED |" in report
    assert "libcudnn.so.9" in report
