"""Shake-Shake (Gastaldi 2017), and PyramidNet (Han et al.) with ShakeDrop (Yamada et al.)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.models.compact import pooled_head


def _shake(x: Tensor, forward: Tensor, backward: Tensor) -> Tensor:
    """Scale `x` by one factor and its gradient by another."""
    return x * backward + (x * (forward - backward)).detach()


def _per_image(x: Tensor) -> Tensor:
    return torch.rand(len(x), 1, 1, 1, device=x.device, dtype=x.dtype)


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class _TwoPhaseShortcut(nn.Module):
    """Half of the channels sample the even pixels, the other half the odd ones."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.even = nn.Conv2d(inputs, outputs // 2, 1, stride, bias=False)
        self.odd = nn.Conv2d(inputs, outputs - outputs // 2, 1, stride, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(x)
        return self.norm(torch.cat([self.even(x), self.odd(F.pad(x, (-1, 1, -1, 1)))], 1))


class ShakeShakeBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(),
                *_conv_norm(inputs, outputs, 3, stride),
                nn.ReLU(inplace=True),
                *_conv_norm(outputs, outputs, 3),
            )
            for _ in range(2)
        )
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same else _TwoPhaseShortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        a, b = (branch(x) for branch in self.branches)
        if self.training:
            mixed = b + _shake(a - b, forward=_per_image(a), backward=_per_image(a))
        else:
            mixed = (a + b) / 2
        return self.shortcut(x) + mixed


def shake_shake(classes: int, width: int) -> nn.Module:
    """Shake-Shake 26 2x`width`d."""
    layers = _conv_norm(3, 16, 3)
    inputs = 16
    for stage in range(3):
        outputs = width << stage
        for block in range(4):
            stride = 2 if stage > 0 and block == 0 else 1
            layers.append(ShakeShakeBlock(inputs, outputs, stride))
            inputs = outputs
    return nn.Sequential(*layers, nn.ReLU(), *pooled_head(inputs, classes))


class ShakeDropBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, survival: float) -> None:
        super().__init__()
        self.survival = survival
        self.stride = stride
        self.residual = nn.Sequential(
            nn.BatchNorm2d(inputs),
            *_conv_norm(inputs, width, 1),
            nn.ReLU(inplace=True),
            *_conv_norm(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *_conv_norm(width, 4 * width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.residual(x)
        if self.training:
            # The gate stays on the device, so that the step fits in a CUDA graph.
            kept = torch.rand((), device=y.device) < self.survival
            shaken = _shake(y, forward=2 * _per_image(y) - 1, backward=_per_image(y))
            y = torch.where(kept, y, shaken)
        else:
            y = y * self.survival
        if self.stride > 1:
            x = F.avg_pool2d(x, 2, ceil_mode=True)
        return y + F.pad(x, (0, 0, 0, 0, 0, y.shape[1] - x.shape[1]))


def pyramidnet(classes: int, depth: int = 272, alpha: int = 200) -> nn.Module:
    """The bottleneck width grows evenly by `alpha` in all, while survival falls from 1 to 0.5."""
    per_stage = (depth - 2) // 9
    layers = _conv_norm(3, 16, 3)
    inputs = 16
    for block in range(3 * per_stage):
        share = (block + 1) / (3 * per_stage)
        width = round(16 + alpha * share)
        stride = 2 if block in (per_stage, 2 * per_stage) else 1
        layers.append(ShakeDropBlock(inputs, width, stride, survival=1 - share / 2))
        inputs = 4 * width
    layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, *pooled_head(inputs, classes))
