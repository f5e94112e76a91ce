"""Writes a workload's model as Ringlet's --model takes it: export.py WORKLOAD FILE.pt2"""

import sys

import models
import torch
from workloads import WORKLOADS


def export(name: str, path: str) -> None:
    channels, side, classes = WORKLOADS[name].images
    model = models.build(WORKLOADS[name].model, classes, channels, side).train()
    example, any_batch = (torch.zeros(2, channels, side, side),), ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(torch.export.export(model, example, dynamic_shapes=any_batch), path)


if __name__ == "__main__":
    export(*sys.argv[1:])
