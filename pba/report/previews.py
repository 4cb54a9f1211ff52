"""A few training images, before and after augmentation, for people to look at."""

import numpy as np
import torch
from PIL import Image

from pba.augment.module import Augment
from pba.data.catalog import Catalog
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.images import to_pil
from pba.policy.policy import Policy

_COUNT = 8
_LARGEST = (224, 224)


class Previews:
    def __init__(self, catalog: Catalog, resize: Resize, fill: tuple[int, ...] = ()) -> None:
        train = len(catalog.spans["train"])
        indices = np.linspace(0, train - 1, min(train, _COUNT)).astype(int)
        resize = resize if resize.canvas else Resize("none", resize.size or _LARGEST, resize.white)
        self.labels = [catalog.task.caption(target) for target in catalog.targets[indices]]
        self._images, sizes = [], resize.sizes(catalog.sizes[indices])
        for row, (height, width) in zip(catalog.rows[indices], sizes, strict=True):
            pixels = load(catalog.source, int(row), resize)
            self._images.append(torch.from_numpy(pixels[:, :height, :width]))
        means = torch.stack([image.float().mean((1, 2)) for image in self._images])
        self._fill = fill or means.mean(0).tolist()

    def under(self, policy: Policy, seed: int = 0) -> list[Image.Image]:
        images = Augment(policy, seed, self._fill)(self._images)
        return [to_pil(image, layout="CHW") for image in images]
