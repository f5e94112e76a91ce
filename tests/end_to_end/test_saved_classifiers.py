"""What weights carry with them, what is assumed of those from elsewhere, and what is refused."""

import json
import re
import struct
from pathlib import Path

import pytest
from harness import idx_bytes, program, read_floats, run, write_digits
from picture_sets import ONE_RANK, predictions, refusal, trained, write_classes, write_picture

SMALL = ["--model", "mobilenet_0.5flops"]
TIMM = {
    "input_size": [3, 16, 16],
    "interpolation": "bicubic",
    "crop_pct": 0.8,
    "mean": [0.5] * 3,
    "std": [0.2] * 3,
}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    program("image_ddp")
    return write_classes(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="module")
def linear(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("linear")
    flags = ["--mean", "0.1,0.2,0.3", "--std", 0.5, "--interpolation", "bicubic"]
    trained("--data", pictures, "--epochs", 10, *flags, out=out)
    return out / "model.safetensors"


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    """It takes enough steps for its running statistics to let a picture through."""
    program("image_ddp")
    pictures = write_classes(tmp_path_factory.mktemp("more"), count=80)
    out = tmp_path_factory.mktemp("mobilenet")
    trained(
        "--data", pictures, *SMALL, "--mean", 0.25, "--lr", 0, "--batch-size", 4, program="image_ddp", out=out
    )
    return out / "model.safetensors"


def rewritten(weights, path, change=lambda metadata: {}, without=()):
    """A copy with other metadata: by default none, like PyTorch's."""
    content = Path(weights).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header, data = json.loads(content[8:start]), []
    metadata = header.pop("__metadata__")
    metadata.pop("ringlet.checksum")
    header = {name: entry for name, entry in header.items() if not name.startswith(without)}
    end = 0
    for entry in header.values():
        data.append(content[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]])
        entry["data_offsets"] = [end, end := end + len(data[-1])]
    text = json.dumps({"__metadata__": change(metadata), **header}).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(data))
    return path


def score(*flags):
    return re.search(r"Accuracy: (\d+/\d+)", run("mnist_ddp", *ONE_RANK, "--eval", *flags).stdout)[1]


def test_the_heads_rows_follow_the_saved_names(linear, tmp_path):
    write_classes(tmp_path / "set", ("Cat", "bee", "dog"))
    trained("--data", tmp_path / "set", "--init", linear, "--lr", 0, out=tmp_path)
    before, after = (read_floats(path)["fc.bias"] for path in (linear, tmp_path / "model.safetensors"))
    assert after[:2] == (before[2], before[1]) and after[2] not in before


def test_fine_tuning_keeps_the_saved_normalisation(linear, mobilenet, tmp_path):
    data = ["--data", write_classes(tmp_path, "xy", width=12, height=12)]
    steps = trained(*data, "--init", linear).preprocessing
    assert (steps["height"], steps["mean"], steps["std"]) == (8, [0.1, 0.2, 0.3], [0.5] * 3)
    assert steps["interpolation"] == "bicubic"
    steps = trained(*data, "--init", mobilenet, "--std", 2, program="image_ddp").preprocessing
    assert (steps["height"], steps["mean"], steps["std"]) == (12, [0.25] * 3, [2] * 3)


def test_a_hub_name_gives_model_preprocessing_and_a_recipe_for_fine_tuning(mobilenet, pictures, tmp_path):
    repository = tmp_path / "models--someone--net"
    weights = rewritten(mobilenet, repository / "snapshots/abc/model.safetensors", without=("classifier",))
    weights.with_name("config.json").write_text(json.dumps({"pretrained_cfg": TIMM}))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    options = {"program": "image_ddp", "env": {"HF_HUB_CACHE": tmp_path}}
    flags = ["--data", pictures, "--init", "someone/net", "--image-size", 12]
    tuned = trained(*flags, **options)
    assert [tuned.settings[name] for name in ("model", "optimizer", "lr_type")] == [
        SMALL[1],
        "adamw",
        "warmup-cosine",
    ]
    assert (tuned.preprocessing["shorter_side"], tuned.preprocessing["mean"]) == (15, [0.5] * 3)
    as_before = trained(*flags, "--lr", 0.01, **options).settings
    assert [as_before[name] for name in ("optimizer", "momentum", "lr_type")] == ["sgd", 0.9, "exp"]
    assert "only for fine-tuning" in refusal(*flags, "--eval", **options)
    assert f"it fits --model {SMALL[1]}" in refusal(*flags, "--model", "resnet18", **options)
    assert "hf download other/net" in refusal("--data", pictures, "--init", "other/net", **options)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("config.json", {"pretrained_cfg": TIMM}),
        (
            "preprocessor_config.json",
            {
                "size": {"shortest_edge": 20},
                "crop_size": 16,
                "resample": 3,
                "image_mean": 0.5,
                "image_std": 0.2,
            },
        ),
    ],
)
def test_a_configuration_beside_the_weights_means_what_the_flags_do(
    mobilenet, pictures, tmp_path, name, config
):
    weights = rewritten(mobilenet, tmp_path / "net.pth")
    flags = [
        "--image-size",
        16,
        "--crop-fraction",
        0.8,
        "--interpolation",
        "bicubic",
        "--mean",
        0.5,
        "--std",
        0.2,
    ]
    wanted = predictions("image_ddp", weights, pictures / "ant", *flags)
    assert wanted != predictions("image_ddp", weights, pictures / "ant")
    (tmp_path / name).write_text(json.dumps(config))
    assert predictions("image_ddp", tmp_path, pictures / "ant") == wanted
    (tmp_path / name).write_text(json.dumps(config).replace("0.2", "0"))
    assert name in refusal("--init", weights, "--data", pictures, program="image_ddp")


def test_a_prediction_does_not_follow_the_other_pictures(mobilenet, tmp_path):
    weights = rewritten(mobilenet, tmp_path / "net")
    paths = [write_picture(tmp_path / f"set/{side}.png", 0, width=side, height=side) for side in (12, 20, 31)]
    alone = [predictions("image_ddp", weights, path)[0] for path in paths]
    assert predictions("image_ddp", weights, tmp_path / "set") == alone
    assert predictions("image_ddp", weights, paths[0], "--image-size", 20) != alone[:1]


def test_numbered_folders_need_an_order(tmp_path):
    digits = write_digits(tmp_path / "digits", train=120, test=1, side=12)
    pixels = b"".join(bytes(255 * (at // 12 == index % 12) for at in range(144)) for index in range(120))
    (digits / "train-images-idx3-ubyte").write_bytes(idx_bytes([120, 12, 12], pixels))
    (digits / "train-labels-idx1-ubyte").write_bytes(idx_bytes([120], bytes(range(12)) * 10))
    trained("--data", digits, "--epochs", 5, "--lr", 1, out=tmp_path / "run")
    weights = rewritten(tmp_path / "run/model.safetensors", tmp_path / "outside/net")
    for label in range(12):
        (tmp_path / f"set/{label}").mkdir(parents=True)
        (tmp_path / f"set/{label}/0.pgm").write_bytes(b"P5 12 12 255\n" + pixels[144 * label :][:144])

    flags = ["--init", weights, "--data", tmp_path / "set"]
    for mode in (["--eval"], []):
        assert "Give --classes sorted" in refusal(*flags, *mode)
    assert score(*flags, "--classes", "numeric") == "12/12"
    assert score(*flags, "--classes", "sorted") == "2/12"
    (tmp_path / "names").write_bytes("\r\n".join(map(str, range(12))).encode("utf-16"))
    assert score(*flags, "--classes", tmp_path / "names") == "12/12"
    (tmp_path / "names").write_text("a\nb\n")
    assert "gives 2 classes" in refusal(*flags, "--classes", tmp_path / "names")
    weights.with_name("config.json").write_text(json.dumps({"id2label": {n: str(n) for n in range(12)}}))
    assert score(*flags) == "12/12"


def test_emnists_rows_are_turned_whatever_the_files_name(tmp_path):
    plain = write_digits(tmp_path / "plain", side=10)
    (tmp_path / "named").mkdir()
    for path in plain.iterdir():
        (tmp_path / "named" / f"emnist-digits-{path.name}").symlink_to(path)
    trained("--data", tmp_path / "named", "--epochs", 10, "--lr", 0.2, out=tmp_path)
    weights = tmp_path / "model.safetensors"
    assert score("--init", weights, "--data", plain) == "50/50"
    rows = predictions("mnist_ddp", weights, plain / "t10k-images-idx3-ubyte")
    assert bytes(int(row["class"]) for row in rows) == (plain / "t10k-labels-idx1-ubyte").read_bytes()[8:]


@pytest.mark.parametrize(
    ("key", "old", "new", "cause"),
    [
        ("preprocessing", '"height":8', '"height":16000', "has shape [3, 192]"),
        ("preprocessing", '"height":8', '"height":4294967304', "height is 4294967304"),
        ("preprocessing", '"width":8', '"width":"8"', "width must be a number"),
        ("preprocessing", '"std":[0.5,', '"std":[0,', "std is 0"),
        ("preprocessing", "bicubic", "box", "interpolation is 'box'"),
        ("classes", '"ant",', "", "names 2 classes"),
        ("classes", '"ant"', "7", "saved classes"),
        ("model", "linear", "vit", "no model 'vit'"),
        ("model", "linear", "mlp", "holds the weights of linear"),
        ("split", "0.1", "-1", "saved split"),
    ],
)
def test_a_wrong_saved_value_names_the_file(linear, pictures, tmp_path, key, old, new, cause):
    path = rewritten(linear, tmp_path / "net", lambda saved: {**saved, key: saved[key].replace(old, new)})
    message = run("mnist_ddp", *ONE_RANK, "--init", path, "--predict", pictures, status=2).stderr
    assert str(path) in message and cause in message


@pytest.mark.parametrize(("name", "model"), [("mnist_ddp", "mlp"), ("image_ddp", "resnet18")])
def test_what_cannot_fit_is_refused_at_once(tmp_path, name, model):
    flags = ["--data", write_digits(tmp_path, train=9000, side=2), "--model", model, "--image-size", 4096]
    message = refusal(*flags, "--batch-size", 9000, "--nproc", 2, program=name, timeout=20)
    assert "--image-size" in message and re.search(r"needs [\d.]+ [GT]iB", message)


def test_no_flag_is_ignored(linear, pictures):
    predicting = ["--init", linear, "--predict", pictures]
    for flags, message in [
        (["--data", pictures, "--data", linear.parent], "--data"),
        ([*predicting, "--out", linear.parent], "--out does not go with --predict"),
        ([*predicting, "--data", pictures], "--data does not go with --predict"),
        ([*predicting, "--flip"], "--flip does not go with --predict"),
        ([*predicting, "--classes", "sorted"], "names its own classes"),
        (["--data", pictures, "--classes", "sorted"], "--classes needs"),
        (["--data", pictures, "--flip", "--no-flip"], "contradict"),
        (["--data", pictures, "--mean", "1,2"], "--mean takes"),
        (["--data", pictures, "--std", "1,0,1"], "--std"),
    ]:
        assert message in run("mnist_ddp", *ONE_RANK, *flags, status=2).stderr
    flags = ["--init", linear, "--data", pictures, "--eval", "--lr", 1, "--mixup", 1]
    assert re.search("no use for --mixup", run("mnist_ddp", *ONE_RANK, *flags).stdout)
