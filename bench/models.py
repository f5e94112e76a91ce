"""PyTorch twins of Ringlet's models, with the same tensor names and shapes, so weights pass either way."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from workloads import MOBILENET_STRIDES, MOBILENET_WIDTHS


class Linear(nn.Module):
    def __init__(self, classes: int, channels: int, side: int) -> None:
        super().__init__()
        self.fc = nn.Linear(channels * side * side, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(images.flatten(1))


class Mlp(nn.Module):
    def __init__(self, classes: int, channels: int, side: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels * side * side, 512)
        self.fc2 = nn.Linear(512, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc2(self.fc1(images.flatten(1)).relu())


class Cnn(nn.Module):
    def __init__(self, classes: int, channels: int, side: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.fc1 = nn.Linear(64 * (side // 4) ** 2, 128)
        self.fc2 = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        for conv in (self.conv1, self.conv2):
            images = F.max_pool2d(conv(images).relu(), 2)
        return self.fc2(self.fc1(images.flatten(1)).relu())


def plain_conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.normal_(conv.weight, std=(2 / (kernel * kernel * outputs)) ** 0.5)
    return conv


class Fast(nn.Module):
    def __init__(self, classes: int, channels: int, side: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for conv in (plain_conv(channels, 16, 5, 2), plain_conv(16, 16, 3, 2), plain_conv(16, 32, 3)):
            self.features.extend([conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU()])
        self.fc1 = nn.Linear(32 * ((side + 3) // 4) ** 2, 64, bias=False)
        self.bn = nn.BatchNorm1d(64)
        self.fc2 = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc2(self.bn(self.fc1(self.features(images).flatten(1))).relu())


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = plain_conv(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = plain_conv(outputs, outputs, 3)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [plain_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """torchvision's, with any number of input channels."""

    def __init__(self, classes: int, channels: int) -> None:
        super().__init__()
        self.conv1 = plain_conv(channels, 64, 7, 2)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(ResidualBlock(inputs, outputs), ResidualBlock(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256), (256, 512))
        )
        self.fc = nn.Linear(512, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


class MobileNet(nn.Module):
    def __init__(self, classes: int, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()

        def normalized(conv: nn.Module) -> tuple[nn.Module, ...]:
            return conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True)

        self.conv1 = nn.Sequential(*normalized(plain_conv(channels, widths[0], 3, 2)))
        self.features = nn.Sequential()
        for inputs, outputs, stride in zip(widths[:-1], widths[1:], MOBILENET_STRIDES, strict=True):
            depthwise = plain_conv(inputs, inputs, 3, stride, groups=inputs)
            pointwise = plain_conv(inputs, outputs, 1)
            self.features.append(nn.Sequential(*normalized(depthwise), *normalized(pointwise)))
        head = nn.Linear(widths[-1], classes)
        with torch.no_grad():
            head.weight.normal_(std=0.01)
            head.bias.zero_()
        self.classifier = nn.Sequential(head)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(F.adaptive_avg_pool2d(self.features(self.conv1(images)), 1).flatten(1))


class Toy(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        sizes = [10, *[width] * (layers + 1), 5]
        self.m = nn.Sequential(*map(nn.Linear, sizes[:-1], sizes[1:]))

    def forward(self, x: Tensor) -> Tensor:
        return self.m(x)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(self.norm2(x))))


class VisionTransformer(nn.Module):
    def __init__(self, side: int, patch: int, width: int, depth: int, heads: int, classes: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, (side // patch) ** 2 + 1, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x)[:, 0])


class Stage(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        for channels in (inputs, outputs):
            self.append(nn.Conv2d(channels, outputs, 3, padding=1, bias=False))
            self.append(nn.GroupNorm(4, outputs))
            self.append(nn.SiLU())


class UNet(nn.Module):
    def __init__(self, w: int) -> None:
        super().__init__()
        self.down1, self.down2, self.bottom = Stage(3, w), Stage(w, 2 * w), Stage(2 * w, 4 * w)
        self.grow = nn.ConvTranspose2d(4 * w, 2 * w, 2, stride=2)
        self.up2, self.up1 = Stage(4 * w, w), Stage(2 * w, w)
        self.head = nn.Conv2d(w, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.down1(images)
        coarse = self.down2(F.max_pool2d(fine, 2))
        x = self.up2(torch.cat([self.grow(self.bottom(F.max_pool2d(coarse, 2))), coarse], 1))
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up1(torch.cat([x, fine], 1)))


def zoo(name: str, classes: int, side: int) -> nn.Module:
    """torchvision's model of that name, without dropout or stochastic depth."""
    import torchvision  # adds to the peak memory of workloads that do not need it

    if name == "vit":
        return torchvision.models.VisionTransformer(side, 8, 6, 3, 192, 768, num_classes=classes)
    options = {"mobilenet_v3_small": {"dropout": 0.0}, "convnext_tiny": {"stochastic_depth_prob": 0.0}}
    return torchvision.models.get_model(name, num_classes=classes, **options.get(name, {}))


def build(name: str, classes: int = 10, channels: int = 1, side: int = 28) -> nn.Module:
    """The model that `--model NAME` trains, or the example of that name."""
    if name.startswith("zoo-"):
        return zoo(name.removeprefix("zoo-"), classes, side)
    if name == "vit":
        return VisionTransformer(side, 8, 192, 6, 3, classes)
    if name == "unet":
        return UNet(32)
    if name == "resnet18":
        return ResNet18(classes, channels)
    if name in MOBILENET_WIDTHS:
        return MobileNet(classes, channels, MOBILENET_WIDTHS[name])
    return {"linear": Linear, "mlp": Mlp, "cnn": Cnn, "fast": Fast}[name](classes, channels, side)
