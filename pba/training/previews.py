"""A few training images, before and after augmentation, for people to look at."""

import numpy as np
import torch
from PIL import Image

from pba.augment.module import Augment
from pba.data.catalog import Catalog
from pba.data.resize import Fit
from pba.images import to_pil
from pba.policy.policy import Policy

_COUNT = 8
_LARGEST = (224, 224)


class Previews:
    def __init__(self, catalog: Catalog, fit: Fit, fill: tuple[int, ...] | None = None) -> None:
        train = len(catalog.spans["train"])
        places = np.linspace(0, train - 1, min(train, _COUNT)).astype(int)
        fit = fit if fit.canvas else Fit("none", fit.size or _LARGEST, fit.white)
        self.labels = [
            catalog.classes[catalog.labels[p]] if catalog.classes else "" for p in places
        ]
        self._images = [
            torch.from_numpy(catalog.source.load(int(catalog.rows[place]), fit))[:, :height, :width]
            for place, (height, width) in zip(places, fit.sizes(catalog.sizes[places]), strict=True)
        ]
        means = torch.stack([image.float().mean((1, 2)) for image in self._images])
        self._fill = fill or means.mean(0).tolist()

    def under(self, policy: Policy, seed: int = 0) -> list[Image.Image]:
        images = Augment(policy, seed, self._fill)(self._images)
        return [to_pil(image, layout="CHW") for image in images]
