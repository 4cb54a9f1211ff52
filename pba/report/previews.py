"""A few training images, before and after augmentation, for people to look at."""

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from pba.augment.module import Augment
from pba.data.catalog import Catalog
from pba.data.pixels.masks import load_mask
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.images.conversion import to_pil
from pba.policy.policy import Policy
from pba.tasks.segmentation import UNLABELLED

_COUNT = 8
_LARGEST = (224, 224)


class Previews:
    def __init__(self, catalog: Catalog, resize: Resize, fill: tuple[int, ...] = ()) -> None:
        train = len(catalog.spans["train"])
        indices = np.linspace(0, train - 1, min(train, _COUNT)).astype(int)
        resize = resize if resize.canvas else Resize("none", resize.size or _LARGEST, resize.white)
        self.labels = [catalog.task.caption(target) for target in catalog.targets[indices]]
        self._images, sizes = [], resize.sizes(catalog.sizes[indices])
        self._masks: list[torch.Tensor] = []
        for row, (height, width) in zip(catalog.rows[indices], sizes, strict=True):
            pixels = load(catalog.source, int(row), resize)
            self._images.append(torch.from_numpy(pixels[:, :height, :width]))
            if masks := catalog.masks:
                mask = load_mask(masks.code, masks.source, int(row), resize)
                self._masks.append(torch.from_numpy(mask[0, :height, :width]))
        means = torch.stack([image.float().mean((1, 2)) for image in self._images])
        self._fill = fill or means.mean(0).tolist()

    def under(self, policy: Policy, seed: int = 0) -> list[Image.Image]:
        augment = Augment(policy, seed, self._fill, mask_fill=UNLABELLED)
        if self._masks:
            images = list(map(overlaid, *augment(self._images, masks=self._masks)))
        else:
            images = augment(self._images)
        return [to_pil(image, layout="CHW") for image in images]


def overlaid(image: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Each class tints its pixels, but for the first, which is mostly the background."""
    tints = torch.tensor(colormaps["tab20"]((np.arange(256) * 7 + 11) % 20, bytes=True)[:, :3])
    tinted = (0.55 * image + 0.45 * tints[mask.long()].permute(2, 0, 1)).to(torch.uint8)
    return torch.where((mask == 0) | (mask == UNLABELLED), image, tinted)
