"""Small networks that make a search affordable."""

from torch import nn


def conv(
    inputs: int, outputs: int, *, stride: int | tuple[int, int] = 1, pool: bool = False
) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)]
    if pool:
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return [*layers, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def pooled_head(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def compact(classes: int) -> nn.Module:
    """Seven convolutions that pool early: few launches and little memory traffic on a GPU."""
    layers: list[nn.Module] = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(inplace=True)]
    for inputs, outputs in ((32, 64), (64, 192), (192, 256)):
        layers += conv(inputs, outputs, pool=True) + conv(outputs, outputs)
    return nn.Sequential(*layers, *pooled_head(256, classes))


def compact_narrow(classes: int) -> nn.Module:
    """The compact network cut down for a CPU, where strides cost much less than pooling."""
    return nn.Sequential(
        *conv(3, 16, stride=2),
        *conv(16, 32, stride=2),
        *conv(32, 64),
        *conv(64, 96, stride=2),
        *conv(96, 96),
        *pooled_head(96, classes),
    )
