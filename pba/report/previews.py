"""A few training images, before and after augmentation, for people to look at."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from pba.augment.module import Augment
from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.threads import attempts
from pba.data.catalog import Catalog, build_catalog
from pba.data.image_kind import levels_of_some
from pba.data.inputs import BUILT_IN, list_images, open_index
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.pixels.reading import load_picture
from pba.data.pixels.resize import Resize
from pba.data.targets import kind_and_task
from pba.formats.doubts import Topic
from pba.formats.sources import Source
from pba.images.boxes import MIN_VISIBILITY
from pba.images.conversion import to_pil
from pba.policy.policy import Policy
from pba.tasks.segmentation import UNLABELLED
from pba.training.evaluator import loader_for
from pba.training.job import Job

COUNT = 8
_LARGEST = (224, 224)


def loaded(catalog: Catalog, index: int, resize: Resize) -> tuple[torch.Tensor, Any]:
    """One image without its padding, and its mask or boxes if it has any."""
    row = int(catalog.rows[index])
    height, width = resize.sizes(catalog.sizes[[index]])[0].tolist()
    image = torch.from_numpy(load_picture(catalog.source, row, resize)[:, :height, :width])
    return image, catalog.kind.shape(row, resize, (height, width))


@dataclass(frozen=True)
class Previews:
    images: list[torch.Tensor]
    kind: LabelKind
    shapes: list[Any]
    labels: list[str]
    fill: tuple[float, ...] = ()
    operations: Sequence[Any] = ()  # the user's, as they were given
    bands: int = 3  # that a training sees. With only one, noise has no colour

    @classmethod
    def of_job(cls, job: Job) -> Self:
        operations = [operation.given for operation in job.operations.values()]
        fill = () if job.resize.bands else job.fill
        if job.recipe.patch_size:
            return replace(cls._of_patches(job), fill=fill, operations=operations)
        return replace(cls.of_catalog(job.catalog, job.resize), fill=fill, operations=operations)

    @classmethod
    def _of_patches(cls, job: Job) -> Self:
        catalog = job.catalog
        chunk = next(loader_for(job, torch.device("cpu")).training(COUNT, 0, 0))
        sizes = catalog.sizes[chunk.indices[:COUNT]].clip(max=job.recipe.patch_size).tolist()
        images = []
        shapes = []
        for patch, label, (height, width) in zip(chunk.images, chunk.targets, sizes, strict=False):
            images.append(torch.tensor(catalog.levels.picture(patch[:, :height, :width].numpy())))
            shapes.append(catalog.kind.shape_in(label, (height, width)))
        return cls(images, catalog.kind, shapes, [""] * len(images), bands=catalog.levels.channels)

    @classmethod
    def of_data(cls, data: str) -> Self:
        """Previews of DATA, with its masks or boxes if reading those needs no flag."""
        config = DataConfig(data=data, val_size=0, test_size=0)
        if data in BUILT_IN:
            return cls.of_files(open_index(config).source)
        with suppress(PBAError):
            index = open_index(config, passing_over=[Topic.UNREAD_LABELS])
            kind, _ = kind_and_task(config, index)
            if kind is not Cells:
                catalog = build_catalog(config, index)
                return cls.of_catalog(catalog, Resize(levels=catalog.levels))
        return cls.of_files(list_images(data))

    @classmethod
    def of_catalog(cls, catalog: Catalog, resize: Resize) -> Self:
        train = len(catalog.spans["train"])
        indices = np.linspace(0, train - 1, min(train, COUNT)).astype(int)
        if not resize.canvas:
            resize = Resize("none", resize.size or _LARGEST, resize.levels)
        images, shapes = zip(*(loaded(catalog, index, resize) for index in indices), strict=True)
        labels = [catalog.task.labels.caption(target) for target in catalog.targets[indices]]
        return cls(list(images), catalog.kind, list(shapes), labels, bands=resize.levels.channels)

    @classmethod
    def of_files(cls, files: Source) -> Self:
        """Previews without labels. A file that cannot be read is passed over."""
        resize = Resize("none", _LARGEST)
        with suppress(PBAError):  # the first bands of each will do
            resize = replace(resize, levels=levels_of_some(DataConfig(), files, COUNT))
        rows = sorted({number * len(files) // COUNT for number in range(COUNT)})
        failures: list[PBAError] = []
        found = attempts(lambda row: load_picture(files, row, resize), rows, failures.append)
        images = [torch.from_numpy(pixels) for _, pixels in found]
        if not images:
            raise failures[0]
        shapes = [None] * len(images)
        return cls(images, Cells(), shapes, [""] * len(images), bands=resize.levels.channels)

    def under(self, policy: Policy, seed: int = 0) -> list[Image.Image]:
        channels = 1 if self.bands == 1 else 3
        augment = Augment(
            replace(policy, mosaic=0),  # each preview shows one image
            seed,
            self.fill or self._mean_colour()[:channels],
            mask_fill=UNLABELLED,
            min_visibility=MIN_VISIBILITY,
            operations=self.operations,
        )
        images = [image[:channels] for image in self.images]
        images, shapes = self.kind.transform.by_augment(augment, images, self.shapes)
        images = [image.expand(3, -1, -1) for image in images]
        return [to_pil(image, layout="CHW") for image in map(self.kind.drawn, images, shapes)]

    def _mean_colour(self) -> list[float]:
        means = torch.stack([image.float().mean((1, 2)) for image in self.images])
        return means.mean(0).tolist()
