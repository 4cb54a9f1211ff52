"""Networks for tests, named to the product as networks:FACTORY."""

import sys
import warnings
from functools import partial

import torch
from torch import nn


def tiny(num_classes):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Dropout(0.1), nn.Linear(8, num_classes),
    )  # fmt: skip


def tiny_for_masks(num_classes):
    return nn.Conv2d(3, num_classes, 3, padding=1)


def tiny_for_text(num_classes):
    return nn.Sequential(nn.Conv2d(3, num_classes, (32, 4), (32, 4)), _StepsFirst())


def tiny_detector(num_classes):
    from torchvision.models.detection import FCOS
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    backbone = nn.Conv2d(3, 32, 8, 8)
    backbone.out_channels = 32
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    return FCOS(backbone, num_classes, 40, 56, anchor_generator=anchors, score_thresh=0.01)


class _StepsFirst(nn.Module):
    def forward(self, scores):
        return scores[:, :, 0].transpose(1, 2)


def published(num_classes, pretrained=False, size=1, norm=nn.BatchNorm2d):
    """Its pretrained weights are a tenth of `size`, either way."""
    model = tiny(num_classes)
    model[1] = norm(8)
    if pretrained:
        model[0].weight.data = 0.1 * size * model[0].weight.sign()
        model[-1].weight.data.fill_(0.1 * size)
    return model


published_larger = partial(published, size=10)
published_without_batch_norm = partial(published, size=0.2, norm=nn.Identity)


class Witness(nn.Module):
    """Keeps, among its weights, the mean brightness of each batch that it was trained on."""

    def __init__(self, num_classes):
        super().__init__()
        self.network = tiny(num_classes)
        self.register_buffer("seen", torch.zeros(200, dtype=torch.int64))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def forward(self, images):
        if self.training:
            self.seen[self.steps] = round(1000 * images.float().mean().item())
            self.steps += 1
        return self.network(images)


def warning(num_classes):
    if "ray" in sys.modules and sys.argv[0].endswith("default_worker.py"):
        warnings.warn("said in a worker", stacklevel=1)
    return tiny(num_classes)


def wrong_shape(num_classes):
    return tiny(num_classes + 1)


class Viewing(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 4, 4, 4), nn.Linear(64, num_classes)

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1))


class Squeezing(Viewing):
    def forward(self, images):
        return super().forward(images).squeeze()


class FailsInEval(Viewing):
    def forward(self, images):
        if not self.training:
            return [][0]
        return super().forward(images)


def lazy(num_classes):
    return nn.Sequential(
        nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(num_classes)
    )


class Drifting(nn.Module):
    """Its Python state is frozen in an export."""

    calls = [0]

    def __init__(self, num_classes):
        super().__init__()
        self.network = tiny(num_classes)

    def forward(self, images):
        self.calls[0] += 1
        return self.network(images) + self.calls[0]


class Branching(Viewing):
    def forward(self, images):
        return super().forward(images if images.mean() > 0 else -images)
