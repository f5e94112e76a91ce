"""ResNet-18 and MobileNet against PyTorch."""

import copy
import functools
import math
import statistics
import tarfile

import models
import pytest
import torch
import torch.nn.functional as F
import torchvision
from closeness import assert_as_close_as_pytorch
from harness import events, run, shared_data
from picture_sets import predictions, write_classes
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms
from torchvision.datasets import ImageFolder

NORMALIZED = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
# Eight images would make steps of 6 and 2, which BatchNorm evens out. Three ranks get unequal shares of 4.
GLOBAL_BATCH, STEP_RATE = 6, 0.01
slow = pytest.mark.slow


class Kinks(torch.overrides.TorchFunctionMode):
    """Finds how close a pass comes to a point where ReLU or max pooling changes its choice.

    There, rounding decides a whole term of the gradient, in PyTorch too, and no comparison means anything.
    With `clear`, the BatchNorm bias before each ReLU moves so that zero lies in a gap between its inputs.
    """

    def __init__(self, clear=False):
        super().__init__()
        self.clear, self.margin, self.bias = clear, math.inf, None

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        if function is F.batch_norm:
            self.bias = kwargs["bias"]
        elif function in (F.relu, torch.Tensor.relu_):
            if self.clear:
                self.move_into_gaps(args[0])
            self.margin = min(self.margin, args[0].abs().min().item())
        elif function.__name__ == "max_pool2d":
            first, second = F.unfold(args[0].flatten(0, 1)[:, None], 3, 1, 1, 2).topk(2, 1)[0].unbind(1)
            self.margin = min(self.margin, (first - second)[first > 0].min().item())
        return function(*args, **(kwargs or {}))

    def move_into_gaps(self, x):
        ends = torch.tensor([-0.1, 0.1]).expand(x.size(1), 2)
        values = torch.cat([x.transpose(0, 1).flatten(1).clamp(-0.1, 0.1), ends], 1).sort()[0]
        widest = values.diff().argmax(1, keepdim=True)
        middle = (values.gather(1, widest) + values.gather(1, widest + 1)) / 2
        self.bias -= middle[:, 0]
        x -= middle[:, :, None]


def steps_in_pytorch(model, batches, dtype):
    """Each step's losses, image by image, and the last weights."""
    trained = copy.deepcopy(model).to(dtype)
    optimizer = torch.optim.SGD(trained.parameters(), STEP_RATE, momentum=0.9, weight_decay=4e-5)
    losses = []
    for images, labels in batches:
        optimizer.zero_grad()
        losses.append(F.cross_entropy(trained(images.to(dtype)), labels, reduction="none"))
        losses[-1].mean().backward()
        optimizer.step()
    return losses, trained.state_dict()


@pytest.fixture(scope="module")
def make_case(tmp_path_factory):
    """For a model's name: a folder with its first weights and data, and PyTorch's two results."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp("case")
        write_classes(folder / "data", "abcd", count=2, width=36, height=36)
        batches = list(torch.utils.data.DataLoader(ImageFolder(folder / "data", NORMALIZED), 4))
        # MobileNet magnifies rounding so much that only its first step can be kept clear of the kinks.
        batches = batches if name == "resnet18" else batches[:1]
        for seed in range(20):
            torch.manual_seed(seed)
            model = models.build(name, 4, 3)
            with torch.no_grad(), Kinks(clear=True):
                model(batches[0][0])
            with Kinks() as kinks:
                double = steps_in_pytorch(model, batches, torch.float64)
            if kinks.margin > 5e-6:
                save_file(model.state_dict(), folder / "init")
                return folder, steps_in_pytorch(model, batches, torch.float32), double
        pytest.fail("every seed comes too close to a kink")

    return make


@pytest.mark.parametrize(
    ("name", "device", "ranks"),
    [
        ("resnet18", "cpu", 2),
        ("resnet18", "cpu", 3),
        pytest.param("resnet18", "sim", 2, marks=slow),
        pytest.param("resnet18", "sim", 3, marks=slow),
        ("mobilenet", "cpu", 1),
        ("mobilenet_0.5flops", "cpu", 3),
        ("mobilenet_0.5flops", "sim", 2),
    ],
)
def test_steps_with_sync_batch_norm_match_the_joined_batch(make_case, tmp_path, name, device, ranks):
    folder, (single_losses, single), (double_losses, double) = make_case(name)
    flags = ["--model", name, "--device", device, "--nproc", ranks, "--batch-size", GLOBAL_BATCH // ranks]
    flags += ["--data", folder / "data", "--val-fraction", 0, "--no-shuffle", "--no-augment", "--sync-bn"]
    flags += ["--init", folder / "init", "--lr", STEP_RATE, "--max-steps", len(double_losses)]
    run("image_ddp", *flags, "--out", tmp_path, timeout=900)

    # In one mean PyTorch's errors can cancel by luck, so its errors on the single images are the measure.
    for step, rounded, exact in zip(events(tmp_path, "step"), single_losses, double_losses, strict=True):
        assert abs(step["loss"] - exact.mean()) <= 4 * (rounded - exact).abs().mean()
    assert_as_close_as_pytorch(load_file(tmp_path / "model.safetensors"), single, double)


@pytest.fixture(scope="module")
def tiny_imagenet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    with tarfile.open(shared_data("tiny-imagenet-10.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "tiny-imagenet-10"


PRETRAINED = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module")
def weights():
    from huggingface_hub import hf_hub_download

    hf_hub_download(PRETRAINED, "config.json")
    return hf_hub_download(PRETRAINED, "model.safetensors")


@slow
@pytest.mark.usefixtures("weights")
def test_fine_tuning_with_no_flags_passes_70_percent(tiny_imagenet, tmp_path):
    run("image_ddp", "--data", tiny_imagenet, "--init", PRETRAINED, "--out", tmp_path, timeout=3600)
    assert events(tmp_path, "eval")[-1]["correct"] > 350


@slow
def test_pretrained_resnet18_gives_pytorchs_logits(weights, tiny_imagenet, tmp_path):
    for index, path in enumerate(sorted(tiny_imagenet.glob("val/images/*"))[:4]):
        Image.open(path).resize((300 + 67 * index, 400)).save(tmp_path / f"{index}.jpg")
    ours = torch.zeros(4, 1000)
    for place, row in enumerate(predictions("image_ddp", PRETRAINED, tmp_path, "--top", 1000)):
        ours[place // 1000, int(row["class"])] = float(row["logit"])

    model = torchvision.models.resnet18().eval()
    model.load_state_dict(load_file(weights))
    resize = transforms.Resize(235, transforms.InterpolationMode.BICUBIC)  # as its config.json says
    prepare = transforms.Compose([resize, transforms.CenterCrop(224), NORMALIZED])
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
    augment = transforms.Compose(
        [transforms.RandomCrop(64, 4), transforms.RandomHorizontalFlip(), NORMALIZED]
    )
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
