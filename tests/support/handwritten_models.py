"""Models for 3 × 8 × 8 pictures that use what people write by hand."""

import math

import torch
import torch.nn.functional as F
from exported_checks import CLASSES
from torch import Tensor, nn

SIDE = 8


class Probe(nn.Module):
    """Feeds all of `results` to one head, so that each has a say in the logits and in the gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.head = nn.LazyLinear(CLASSES)

    def results(self, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.head(torch.cat([y.flatten(1) for y in self.results(self.stem(x))], 1))

    def built(self) -> nn.Module:
        with torch.no_grad():
            self(torch.randn(2, 3, SIDE, SIDE))
        return self


class Arithmetic(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.prelu = nn.PReLU(4)

    def results(self, x: Tensor) -> list[Tensor]:
        y, positive, steps = x.flip(2, 3), x.abs() + 0.5, torch.arange(SIDE)
        above = x > 0.1
        return [
            *(F.elu(x, 0.7), F.celu(x, 0.7), F.selu(x), F.mish(x), F.softplus(x, 2, 1), F.logsigmoid(x)),
            *(F.glu(x, 1), self.prelu(x), F.hardtanh(x), F.relu6(6 * x), F.leaky_relu(x, 0.2)),
            *(
                F.gelu(x, approximate="tanh"),
                x.softmax(1),
                x.log_softmax(-1),
                x.sign(),
                x.ceil(),
                1 / positive,
            ),
            *(torch.add(x, y, alpha=2), 1 - x, x.addcmul(y, y, value=0.5), x.lerp(y, 0.3), x % 0.7),
            *(x.div(0.3, rounding_mode="trunc"), positive**y, 2**x, x**3, x ** (steps % 3), positive.log2()),
            *(positive.log1p(), positive.rsqrt(), x.clamp(-0.2, 0.3), x.clamp(max=y), x.maximum(y)),
            *(
                torch.where(above & (y < 0) | ~above, x, y),
                x.masked_fill(above, 2),
                x.tril(1),
                x * (steps // 3),
            ),
            *(x.var(1), x.std((2, 3), correction=0), *torch.var_mean(x, 2), x.amin(1), x.logsumexp(2)),
            *(x.max(1)[0], x.min(2, True)[1].to(x.dtype) / 8, above.any(1) * y[:, 0], above.sum(1) * y[:, 0]),
            *(F.normalize(x), x.norm(1, 2), x.cumsum(2), x * torch.linspace(-1, 1, SIDE, dtype=x.dtype)),
            *(x @ y.mT, x[:, 0].bmm(y[:, 1]), torch.einsum("bcij,bdjk,bc...->b...ik", x, y, x[:, :, 0, :2])),
            x @ (torch.eye(SIDE, dtype=x.dtype) + torch.outer(steps, steps) / 64),
        ]


class Arranging(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(4, 3, padding_idx=1)

    def results(self, x: Tensor) -> list[Tensor]:
        rows, picks = x.size(0), torch.tensor([[3, -1], [0, 2]])
        across, down = torch.meshgrid(torch.arange(3), torch.arange(2), indexing="xy")
        return [
            *(x[:, picks], x[:, :, down, across], x[:, picks, :, picks].movedim(2, 0), x[..., 1::3, None]),
            *(x.gather(1, x.argmax(1, True)), self.table(x.argmin(1)), x.index_select(2, picks[1])),
            *(x.view(rows * 4, -1).view(rows, -1, 16), x.mean((2, 3), True).squeeze(), x.narrow(2, -3, 2)),
            *(x.unflatten(1, (2, -1)).movedim((1, 2), (4, 1)), x.repeat(1, 1, 2, 1), x.roll((1, -2), (2, 3))),
            *(
                x.repeat_interleave(2, 1),
                *x.tensor_split(3, 2),
                *x.split([1, 3], 1),
                torch.stack(x.unbind(1), 3),
            ),
            *(x.unfold(2, 3, 2), F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2)),
            *(F.pad(x, (1, 2, 0, -1), value=0.5), F.pad(x, (2, 1, 1, 0), "reflect"), x[:, :1].expand_as(x)),
        ]


class Layers(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.on_pictures = nn.ModuleList(
            [
                *(
                    nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2)),
                    nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
                ),
                *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(3, 2, 1, True), nn.AdaptiveMaxPool2d(3)),
                *(
                    nn.AvgPool2d(3, 2, 1, True, False),
                    nn.AvgPool2d(2, divisor_override=3),
                    nn.Upsample(scale_factor=1.5),
                ),
                *(nn.Upsample(5, mode="bilinear", align_corners=True), nn.Upsample((11, 6), mode="bicubic")),
                nn.Sequential(nn.Unfold(3, 1, 1, 2), nn.Fold(SIDE, 3, 1, 1, 2)),
                *(
                    nn.GroupNorm(2, 4),
                    nn.InstanceNorm2d(4),
                    nn.LayerNorm((SIDE, SIDE)),
                    nn.RMSNorm(SIDE, 1e-5),
                ),
                nn.BatchNorm2d(4, affine=False, momentum=0.3),
            ]
        )
        self.on_signals = nn.ModuleList(
            [nn.Conv1d(SIDE, 2, 3, 2, 1), nn.MaxPool1d(2), nn.AvgPool1d(3, 2, 1), nn.BatchNorm1d(SIDE)]
        )
        self.lstm = nn.LSTM(SIDE, 3, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(SIDE, 3)
        self.encoder = nn.TransformerEncoderLayer(SIDE, 2, 8, 0.0, batch_first=True)

    def results(self, x: Tensor) -> list[Tensor]:
        signal = x[:, 0]
        return [
            *(layer(x) for layer in self.on_pictures),
            *(layer(signal) for layer in self.on_signals),
            *(
                self.lstm(signal)[0],
                self.gru(signal.transpose(0, 1))[0].transpose(0, 1),
                self.encoder(signal),
            ),
        ]


class Writes(Probe):
    """In-place operators, tied, frozen and unused weights, and every kind of buffer."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.frozen, self.unused = (nn.Linear(SIDE, SIDE) for _ in range(4))
        self.second.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.twice = nn.BatchNorm2d(4)
        self.constant = torch.linspace(0, 1, SIDE)
        self.register_buffer("future", torch.full((SIDE, SIDE), -math.inf).triu(1))
        self.register_buffer("chosen", torch.arange(SIDE) % 3 == 0)
        self.register_buffer("scale", torch.linspace(1, 2, SIDE), persistent=False)
        self.register_buffer("warmth", torch.ones(SIDE))
        self.register_buffer("count", torch.tensor(-1.5))

    def results(self, x: Tensor) -> list[Tensor]:
        base = x * 2
        before, stale = base + 1, base.flatten(2)
        base[:, 1, ::2].add_(x[:, 0, 1::2])
        base.transpose(2, 3)[:, :, 0] = 0.5
        base[:, 2:].view(-1, 2, SIDE * SIDE)[..., 5:9] *= 3
        base.transpose(1, 2).reshape(-1, SIDE * 4, SIDE).zero_()  # a copy
        base.contiguous()[:, 3] -= 1  # no copy
        base[base > 1.5] = 0.25
        canvas = x.new_zeros(x.size(0), 2, SIDE)
        canvas[:, 1] = x[:, 0, 0]
        rounded, cooled = x + 0, x * self.count
        if self.training:
            self.count = self.count + 1
        with torch.no_grad():
            rounded.clamp_(-0.3, 0.3)
            size = x.abs().mean(1, keepdim=True)
            if self.training:
                self.warmth.mul_(0.5).add_(self.frozen.bias)
        first = self.twice(x)
        return [
            *(before, stale, base, canvas, rounded * size, cooled, first + self.twice(x * x).relu_()),
            self.frozen(self.second(self.first(x).relu_())) * self.constant * self.scale * self.warmth,
            (x + self.future).softmax(3).masked_fill(self.chosen, 0),
        ]


class Plain(nn.Module):
    """A first network, with each of the three flags that tell training from evaluation."""

    def __init__(self, channels: int = 3, classes: int = CLASSES, middle: nn.Module | None = None) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.3))
        self.middle = middle or nn.Dropout2d(0.2)
        self.head = nn.Linear(4 * (SIDE - 2) ** 2, classes)

    def forward(self, x: Tensor) -> Tensor:
        y = self.middle(self.body(x))
        y = F.scaled_dot_product_attention(y, y, y, dropout_p=0.2 if self.training else 0)
        return self.head(y.flatten(1))
