"""The pipeline that the user has today, in the place of our augmentation."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pba.augment.interop.pipelines import Pipeline, is_transform
from pba.augment.interop.probing import seeded
from pba.core.advice import user_code
from pba.core.importing import imported, name_of
from pba.data.kinds.kind import LabelKind
from pba.data.loader import Chunk


@dataclass(frozen=True)
class Rival:
    """`given` is a pipeline, a function that makes one from nothing or from (epoch, epochs), or
    the name of either as package.module:name.
    """

    given: Any
    name: str

    def at(self, epoch: int, epochs: int) -> Pipeline:
        found = self.given
        title = f"--rival {found if isinstance(found, str) else self.name}"
        with user_code(title):
            if isinstance(found, str):
                found = imported(found, "--rival")
            if inspect.isfunction(found):
                parameters = inspect.signature(found).parameters.values()
                needed = [each.name for each in parameters if each.default is each.empty]
                if [each.name for each in parameters] == ["epoch", "epochs"]:
                    found = found(epoch, epochs)
                elif not needed:
                    found = found()
        return Pipeline(found, title)


def rivals_of(given: Iterable[Any], taken: Iterable[str]) -> list[Rival]:
    """Give each pipeline a name that no other arm has."""
    names = set(taken)
    rivals = []
    for each in given:
        wanted = (
            "yours" if is_transform(each) or not name_of(each).isidentifier() else name_of(each)
        )
        name = wanted
        number = 1
        while name in names:
            number += 1
            name = f"{wanted}-{number}"
        names.add(name)
        rivals.append(Rival(each, name))
    return rivals


def through_pipeline(pipeline: Pipeline, kind: LabelKind, chunk: Chunk) -> tuple[Tensor, Tensor]:
    """Run a pipeline on each image without its padding, on the CPU, with torch's generator."""
    images = chunk.images.cpu().clone()
    labels = chunk.targets.cpu().clone()
    sizes = [images.shape[2:]] * len(images) if chunk.sizes is None else chunk.sizes.tolist()
    for image, label, (height, width) in zip(images, labels, sizes, strict=True):
        own = image[:, :height, :width]
        with seeded(int(torch.randint(1 << 31, ())), own.device):
            own[:] = kind.transform.by_pipeline(pipeline, own.clone(), label)
    return images.to(chunk.images.device), labels.to(chunk.targets.device)
