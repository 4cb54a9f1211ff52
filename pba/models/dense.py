"""Networks that answer for each place in an image: a U-Net, and a recogniser of text."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from pba.models.compact import conv

TEXT_STRIDE = 4  # pixels of width for each step of a recogniser


class Pyramid(nn.ModuleList):
    """An encoder that, like timm's, gives its features at each halving of the size."""

    def __init__(self, widths: Sequence[int]) -> None:
        stages = [nn.Sequential(*conv(3, widths[0], stride=2))]
        for inputs, outputs in pairwise(widths):
            stages.append(nn.Sequential(*conv(inputs, outputs, stride=2), *conv(outputs, outputs)))
        super().__init__(stages)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = []
        x = images
        for stage in self:
            x = stage(x)
            features.append(x)
        return features


def features_of(encoder: nn.Module, images: Tensor) -> list[Tensor]:
    """The features of each stage, as NCHW. Some of timm's encoders put the channels last."""
    features = encoder(images)
    if isinstance(features, Tensor):
        return [features]
    if getattr(encoder, "output_fmt", None) == "NHWC":
        return [stage.permute(0, 3, 1, 2) for stage in features]
    return features


class UNet(nn.Module):
    """Ronneberger et al. 2015. Skips are added, not joined, which halves the decoder's work."""

    def __init__(self, encoder: nn.Module, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        inner = [min(width, 32 << level) for level, width in enumerate(widths)]
        self.skips = nn.ModuleList(
            nn.Identity() if width == kept else nn.Conv2d(width, kept, 1)
            for width, kept in zip(widths, inner, strict=True)
        )
        self.narrowings = nn.ModuleList(
            nn.Conv2d(deep, shallow, 1) for shallow, deep in pairwise(inner)
        )
        self.blocks = nn.ModuleList(nn.Sequential(*conv(width, width)) for width in inner[:-1])
        self.head = nn.Conv2d(inner[0], classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = features_of(self.encoder, images)
        *skips, x = (skip(feature) for skip, feature in zip(self.skips, features, strict=True))
        for level in reversed(range(len(skips))):
            x = F.interpolate(self.narrowings[level](x), skips[level].shape[2:])
            x = self.blocks[level](x + skips[level])
        return F.interpolate(self.head(x), images.shape[2:], mode="bilinear")


class Recogniser(nn.Module):
    """Gives (images, steps, outputs) for CTC. Convolutions along the line stand in for an RNN."""

    ROWS = 4

    def __init__(self, encoder: nn.Module, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.columns = nn.Sequential(
            nn.Conv2d(width, hidden, (self.ROWS, 1), bias=False), nn.BatchNorm2d(hidden), nn.ReLU()
        )
        self.context = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(
                    hidden, hidden, (1, 3), padding=(0, reach), dilation=(1, reach), bias=False
                ),
                nn.BatchNorm2d(hidden),
                nn.ReLU(),
            )
            for reach in (1, 2)
        )
        self.head = nn.Linear(hidden, outputs)

    def forward(self, images: Tensor) -> Tensor:
        x = features_of(self.encoder, images)[-1]
        steps = -(-images.shape[3] // TEXT_STRIDE)  # rounded up
        if x.shape[2:] != (self.ROWS, steps):
            # MPS pools only sizes that divide.
            x = F.adaptive_avg_pool2d(x.cpu() if x.is_mps else x, (self.ROWS, steps)).to(x.device)
        x = self.columns(x)
        for block in self.context:
            x = x + block(x)
        return self.head(x[:, :, 0].transpose(1, 2))


def unet(classes: int, widths: Sequence[int] = (32, 64, 128, 256)) -> nn.Module:
    return UNet(Pyramid(widths), widths, classes)


def ctc(outputs: int, width: int = 48) -> nn.Module:
    encoder = nn.Sequential(
        *conv(3, width, stride=2),
        *conv(width, 2 * width, stride=2),
        *conv(2 * width, 3 * width, stride=(2, 1)),
        *conv(3 * width, 3 * width),
    )
    return Recogniser(encoder, 3 * width, 6 * width, outputs)
