"""DataParallel's gradients on real ranks: frozen, unused and tied parameters, accumulation, subgroups."""

import pytest
from harness import require_double, run


@pytest.mark.parametrize(
    ("device", "backend", "ranks"),
    [("cpu", "shm", 2), ("cpu", "shm", 3), ("cpu", "gloo", 3), ("sim", "nccl", 3)],
)
def test_gradients_are_those_of_one_model_on_all_batches(device, backend, ranks):
    if backend == "nccl":
        require_double("nccl")
    result = run("reducer_check", "--device", device, "--backend", backend, "--nproc", ranks)
    assert "all gradients agree" in result.stdout
    assert result.stdout.count("after launch: 6\n") == ranks


def test_unequal_models_are_named():
    result = run("reducer_check", "--device", "cpu", "--nproc", 2, "--unequal-models", status=2)
    assert "rank 1 has trainable weight [3, 4] where rank 0 has trainable weight [2, 4]" in result.stderr
