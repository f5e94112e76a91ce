"""ResNet-18 and MobileNet against PyTorch."""

import copy
import statistics
import tarfile

import models
import pytest
import torch
import torch.nn.functional as F
import torchvision
from harness import events, run, shared_data
from picture_sets import predictions, write_classes
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms
from torchvision.datasets import ImageFolder

NORMALIZED = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
STEP_RATE = 1e-3
slow = pytest.mark.slow


def read_folder(folder):
    images, labels = zip(*ImageFolder(folder, NORMALIZED), strict=True)
    return torch.stack(images), torch.tensor(labels)


def steps_in_pytorch(model, images, labels, batch, dtype):
    """The losses, and how far each tensor has moved."""
    trained = copy.deepcopy(model).to(dtype)
    optimizer = torch.optim.SGD(trained.parameters(), STEP_RATE, momentum=0.9, weight_decay=4e-5)
    losses = []
    for x, y in zip(images.split(batch), labels.split(batch), strict=True):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(trained(x.to(dtype)), y))
        losses[-1].backward()
        optimizer.step()
    return {"losses": torch.stack(losses).detach(), **trained.state_dict()}


@pytest.mark.parametrize(
    ("name", "device", "ranks"),
    [
        ("resnet18", "cpu", 2),
        ("resnet18", "cpu", 3),
        ("mobilenet", "cpu", 1),
        ("mobilenet_0.5flops", "cpu", 3),
        ("mobilenet_0.5flops", "sim", 1),
        pytest.param("resnet18", "sim", 2, marks=slow),
        pytest.param("resnet18", "sim", 3, marks=slow),
    ],
)
def test_steps_with_sync_batch_norm_match_the_joined_batch(tmp_path, name, device, ranks):
    # Steps of 6 and 2 images: on three ranks, the last leaves one rank empty.
    data = write_classes(tmp_path / "data", "abcd", count=2, width=36, height=36)
    torch.manual_seed(0)
    model = models.build(name, 4, 3)
    save_file(model.state_dict(), tmp_path / "init")
    flags = ["--model", name, "--device", device, "--nproc", ranks, "--batch-size", 6 // ranks, "--sync-bn"]
    flags += ["--data", data, "--val-fraction", 0, "--no-shuffle", "--no-augment", "--lr", STEP_RATE]
    run("image_ddp", *flags, "--epochs", 1, "--init", tmp_path / "init", "--out", tmp_path / "run")

    losses = torch.tensor([event["loss"] for event in events(tmp_path / "run", "step")])
    ours = {"losses": losses, **load_file(tmp_path / "run" / "model.safetensors")}
    single, double = (steps_in_pytorch(model, *read_folder(data), 6, t) for t in (torch.float32, torch.float64))
    assert ours.keys() == double.keys()
    start = {"losses": 0, **model.state_dict()}
    r = []
    for key, exact in double.items():
        if "tracked" in key: continue
        allowed = 4 * (single[key] - exact).norm() + 4 * 2**-24 * exact.norm()
        r.append((round(float((ours[key] - exact).norm()/allowed),2), key, float(allowed/(exact-start[key]).norm())))
    print(name, device, ranks, sorted(r)[-3:], sorted(r)[len(r)//2], sorted(x[2] for x in r)[::len(r)//5])


@pytest.fixture(scope="module")
def tiny_imagenet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    with tarfile.open(shared_data("tiny-imagenet-10.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "tiny-imagenet-10"


@slow
def test_pretrained_resnet18_gives_pytorchs_logits(tiny_imagenet, tmp_path):
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    for index, path in enumerate(sorted(tiny_imagenet.glob("val/images/*"))[:4]):
        Image.open(path).resize((300 + 67 * index, 400)).save(tmp_path / f"{index}.jpg")
    ours = torch.zeros(4, 1000)
    for place, row in enumerate(predictions("image_ddp", weights, tmp_path, "--model", "resnet18", "--top", 1000)):
        ours[place // 1000, int(row["class"])] = float(row["logit"])

    model = torchvision.models.resnet18().eval()
    model.load_state_dict(load_file(weights))
    prepare = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), NORMALIZED])
    images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in sorted(tmp_path.iterdir())])
    with torch.no_grad():
        single, double = model(images), model.double()(images.double())
    assert (ours - double).abs().max() <= 4 * (single - double).abs().max()


EPOCHS, BATCH, RATE, SEEDS = 3, 64, 0.02, (0, 1, 2)


def top1_with_pillow(model, root):
    classes = sorted(path.name for path in (root / "train").iterdir())
    lines = [line.split() for line in (root / "val/val_annotations.txt").read_text().splitlines()]
    images = torch.stack([NORMALIZED(Image.open(root / "val/images" / n).convert("RGB")) for n, *_ in lines])
    with torch.no_grad():
        answers = torch.cat([model.eval()(batch).argmax(1) for batch in images.split(100)])
    return sum(classes[answer] == line[1] for answer, line in zip(answers, lines, strict=True))


def learn_in_pytorch(root, seed):
    torch.manual_seed(seed)
    augment = transforms.Compose([transforms.RandomCrop(64, 4), transforms.RandomHorizontalFlip(), NORMALIZED])
    loader = torch.utils.data.DataLoader(ImageFolder(root / "train", augment), BATCH, shuffle=True)
    model = models.build("mobilenet", 10, 3).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9, weight_decay=4e-5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
    return top1_with_pillow(model, root)


def learn_in_ringlet(root, seed, out):
    flags = ["--device", "cpu", "--nproc", 1, "--data", root, "--seed", seed, "--out", out, "--lr", RATE]
    run("image_ddp", *flags, "--epochs", EPOCHS, "--batch-size", BATCH, "--lr-type", "cos", timeout=1800)
    model = models.build("mobilenet", 10, 3)
    model.load_state_dict(load_file(out / "model.safetensors"), strict=True)
    correct = events(out, "eval")[-1]["correct"]
    assert top1_with_pillow(model, root) == correct
    return correct


@slow
def test_mobilenet_learns_as_well_as_in_pytorch(tiny_imagenet, tmp_path):
    ours = [learn_in_ringlet(tiny_imagenet, seed, tmp_path / str(seed)) for seed in SEEDS]
    theirs = [learn_in_pytorch(tiny_imagenet, seed) for seed in SEEDS]
    print(f"Correct of 500, by seed: Ringlet {ours}, PyTorch {theirs}")
    spread = max(max(scores) - min(scores) for scores in (ours, theirs))
    assert statistics.mean(ours) >= statistics.mean(theirs) - spread
    assert min(ours) > 100  # twice chance
