"""The report's confusion matrix and mistakes against those that PyTorch computes from the saved weights."""

import gzip
import io
from pathlib import Path

import models
import pytest
import torch
from harness import run, shared_data, write_digits
from PIL import Image
from report_page import png_of, read_page, shown_matrix
from safetensors.torch import load_file


def read_test_set(folder: Path, side: int) -> tuple[torch.Tensor, torch.Tensor]:
    def content(name: str, skip: int) -> torch.Tensor:
        (path,) = folder.glob(f"t10k-{name}*")
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return torch.frombuffer(bytearray(data), dtype=torch.uint8)[skip:]

    return content("images", 16).reshape(-1, 1, side, side), content("labels", 8).long()


def assert_page_is_pytorchs(folder: Path, weights: Path, name: str, data: Path, side: int) -> None:
    images, labels = read_test_set(data, side)
    model = models.build(name, side=side)
    model.load_state_dict(load_file(weights), strict=True)
    with torch.no_grad():
        probabilities, guesses = model.double().eval()(images.double() / 255).softmax(1).max(1)
    page = read_page(folder)
    matrix = torch.bincount(10 * labels + guesses, minlength=100).reshape(10, 10).tolist()
    assert shown_matrix(page) == matrix
    assert page.data()["cells"] == [[t, g, n] for t, row in enumerate(matrix) for g, n in enumerate(row) if n]

    surest = [int(i) for i in probabilities.argsort(descending=True) if guesses[i] != labels[i]][:24]
    assert len(surest) == 24
    assert page.data()["mistakes"] == [
        [labels[i], guesses[i], i, pytest.approx(float(probabilities[i]), rel=1e-5)] for i in surest
    ]
    for sample, figure in zip(surest, page.all("figure"), strict=True):
        assert Image.open(io.BytesIO(png_of(figure.one("img")))).tobytes() == images[sample].numpy().tobytes()
        assert [label.text() for label in figure.all("label")] == [f"{labels[sample]}", f"{guesses[sample]}"]


def test_the_default_mnist_run(tmp_path: Path) -> None:
    mnist = shared_data("mnist")
    run("mnist_ddp", "--device", "cpu", "--data", mnist, "--out", tmp_path)
    assert_page_is_pytorchs(tmp_path, tmp_path / "best.safetensors", "linear", mnist, 28)


@pytest.mark.parametrize(
    "job",
    [
        ("--device", "cpu", "--nproc", 3),
        ("--device", "cpu", "--nproc", 2, "--shards", 5),
        ("--device", "sim", "--nproc", 1),
    ],
)
def test_training_and_eval_with_ragged_batches(tmp_path: Path, job: tuple[object, ...]) -> None:
    data = write_digits(tmp_path / "data", train=40, test=106, side=12)
    flags = [*job, "--data", data, "--model", "mlp", "--batch-size", 7]
    run("mnist_ddp", *flags, "--steps", 3, "--eval-every", 1, "--out", tmp_path / "run")
    assert_page_is_pytorchs(tmp_path / "run", tmp_path / "run" / "best.safetensors", "mlp", data, 12)
    last = tmp_path / "run" / "model.safetensors"
    run("mnist_ddp", *flags, "--eval", "--init", last, "--out", tmp_path / "eval")
    assert_page_is_pytorchs(tmp_path / "eval", last, "mlp", data, 12)
