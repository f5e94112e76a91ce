"""What the GPU check does only on a GPU, as far as that is arithmetic."""

import importlib

import pytest
from harness import ROOT


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return lambda name: importlib.import_module(f"gpu_check.{name}")


@pytest.mark.parametrize("part", ["correctness", "kernels", "recipes"])
def test_on_16_cores_each_check_gets_its_claim_even_if_all_others_hang(module, part, tmp_path):
    stages = module(part).stages(module("machine").Machine("cuda", tmp_path))
    longest = [max(map(module("schedule").claim, stage.lanes(8))) for stage in stages]
    assert sum(longest) <= 60 * module("schedule").USUAL_MINUTES < 8 * 60


def test_nccl_comes_last_and_alone(module, tmp_path):
    *before, last = module("correctness").stages(module("machine").Machine("cuda", tmp_path))
    assert not last.together
    for stage, due in ((last, {True}), *((stage, {False}) for stage in before)):
        assert {"--nproc 2" in check.name or "NCCL" in check.name for check in stage.checks} == due


def test_a_step_is_compared_with_pytorchs_best_of_the_same_precision(module):
    recipes = module("recipes")
    recipe = recipes.Recipe("cnn", steps=1, target=2, seconds=1)
    ours = {("own", "fp32"): 4, ("vendor", "fp32"): 2, ("own", "bf16"): 1}
    theirs = {"eager": 6, "eager, autocast": 0.5, "torch.compile with CUDA graphs": 3}
    assert recipes.compare(recipe, ours, theirs) == (
        "MISSED",
        "1.50x eager, target 2x; in fp32, vendor is 1.50x PyTorch's best (torch.compile with CUDA graphs); "
        "in bf16, own is 0.50x PyTorch's best (eager, autocast)",
    )
    assert recipes.compare(recipe, ours, {"eager": 8})[0] == "met"
