"""A centre-point detector: every cell of a grid proposes one box, with a score for each class."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.models.compact import conv
from pba.models.dense import Pyramid, features_of

CELL = 8  # pixels
_FIRST_SCORE = 0.02  # so that the many empty cells do not swamp the first steps


class Proposals(NamedTuple):
    boxes: Tensor  # (images, cells, 4): XYXY in pixels
    logits: Tensor  # (images, cells, classes)
    centres: Tensor  # (cells, 2): XY in pixels


class Detector(nn.Module):
    """The encoder's coarse stages are added onto its finer ones, down to the size of a cell."""

    def __init__(
        self,
        encoder: nn.Module,
        widths: Sequence[int],
        strides: Sequence[int],
        width: int,
        classes: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.stages = [number for number, stride in enumerate(strides) if stride >= CELL]
        self.skips = nn.ModuleList(
            nn.Sequential(nn.Conv2d(widths[stage], width, 1, bias=False), nn.BatchNorm2d(width))
            for stage in self.stages
        )
        self.blocks = nn.ModuleList(nn.Sequential(*conv(width, width)) for _ in self.stages[1:])
        self.head = nn.Conv2d(width, 4 + classes, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[4:], math.log(_FIRST_SCORE))

    def forward(self, images: Tensor) -> Proposals:
        features = features_of(self.encoder, images)
        *finer, x = (skip(features[n]) for skip, n in zip(self.skips, self.stages, strict=True))
        for skip, block in zip(reversed(finer), self.blocks, strict=True):
            x = block(skip + F.interpolate(x, skip.shape[2:]))
        height, width = images.shape[2:]
        grid = ((height + CELL - 1) // CELL, (width + CELL - 1) // CELL)
        if x.shape[2:] != grid:  # as a transformer's patches may be
            x = F.interpolate(x, grid, mode="bilinear")
        outputs = self.head(x).flatten(2).transpose(1, 2).float()
        centres = _centres(*grid, images.device)
        # A small box need not hold the centre of its cell, so a side may lie beyond it.
        reach = CELL * (2 * F.softplus(outputs[..., :4]) - 0.5)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return Proposals(boxes, outputs[..., 4:], centres)


def _centres(rows: int, columns: int, device: torch.device) -> Tensor:
    ys = torch.arange(rows, device=device)[:, None].expand(rows, columns)
    xs = torch.arange(columns, device=device).expand(rows, columns)
    return (torch.stack([xs, ys], 2).flatten(0, 1) + 0.5) * CELL


def detector(
    classes: int, widths: Sequence[int] = (32, 64, 128, 192, 256), width: int = 128
) -> nn.Module:
    strides = [2 << level for level in range(len(widths))]
    return Detector(Pyramid(widths), widths, strides, width, classes)
