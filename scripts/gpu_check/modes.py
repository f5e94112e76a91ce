"""The ways in which PyTorch is timed, the surest first."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    autocast: bool = False  # to bf16; otherwise all is fp32, with TF32 off
    compiled: bool = False
    captured: bool = False  # the whole step, with the optimizer


MODES = {
    "eager": Mode(),
    "eager, autocast": Mode(autocast=True),
    "torch.compile with CUDA graphs": Mode(compiled=True),
    "torch.compile with CUDA graphs, autocast": Mode(autocast=True, compiled=True),
    "eager in one CUDA graph": Mode(captured=True),
}
