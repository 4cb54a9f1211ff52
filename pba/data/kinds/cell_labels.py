"""Labels of the whole image, as cells of a table hold them: a class, tags, numbers or a text.

Each is one row of the catalog's targets, which no augmentation changes.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from pba.augment.engine.backends import apply_plan
from pba.augment.engine.backends.interface import Inputs
from pba.augment.interop.own_operations import OwnOperation
from pba.augment.interop.pipelines import Pipeline, Sample
from pba.augment.module import Augment
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.data.kinds.kind import (
    LabelKind,
    Labelled,
    Sizing,
    Store,
    Targets,
    unknown_classes,
)
from pba.data.kinds.label_transform import LabelTransform
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.formats.index import SPLITS, TRAIN, Index, Skipped
from pba.formats.labels import NO_LABEL
from pba.tasks.choice import built_in_task, task_meant
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace


@dataclass(frozen=True)
class _CellStore:
    targets: np.ndarray
    nbytes: int = 0  # too few to count, so they always stay on the device

    def as_one_array(self) -> np.ndarray:
        return self.targets

    def batches(self, groups: Iterable[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
        return (self.targets[indices] for indices in groups)


class _Unchanged(LabelTransform):
    def by_engine(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        return apply_plan(inputs).images, labels

    def by_augment(
        self, augment: Augment, images: list[Tensor], shapes: list[Any]
    ) -> tuple[list[Tensor], list[Any]]:
        return augment(images), shapes

    def by_pipeline(self, pipeline: Pipeline, image: Tensor, label: Tensor) -> Tensor:
        return pipeline(Sample(image)).image

    def check_operation(self, operation: OwnOperation) -> None:
        """Any operation will do."""


class Cells(LabelKind):
    SIZING = Sizing(square_below=1.8, quantile=0.9)

    @classmethod
    def task_of(cls, config: DataConfig, index: Index) -> type[ComposedTask]:
        return built_in_task(config.task) or task_meant(index.labels)

    @classmethod
    def read(
        cls, task: type[ComposedTask], config: DataConfig, index: Index, facts: np.ndarray
    ) -> Targets:
        labels = index.labels
        readable = facts["size"][:, 0] > 0
        reading = task.LABELS.read(labels, readable & (index.splits == TRAIN))
        found = Targets(task(reading.labels), reading.targets, reading.known, cls())
        if labels.columns not in ([], ["label"]):
            found.notes.append(
                f"Columns of labels: {listing(list(map(repr, labels.columns)), 20)}."
            )
        left_out = readable & ~found.known
        is_one_class = task.WANTED.classes and len(labels.columns) <= 1
        has_unknown_class = left_out & (labels.numbers != NO_LABEL) & is_one_class
        for row in np.flatnonzero(left_out & ~has_unknown_class).tolist():
            found.skipped.append(Skipped(index.source.name(row), "it has no label"))
        for split, name in enumerate(SPLITS):
            in_split = readable & (index.splits == split)
            names = labels.used(has_unknown_class & in_split)
            share = (has_unknown_class & in_split).sum() / max(1, in_split.sum())
            found.warnings += unknown_classes(name, names, found.task.names, share, config)
        return found

    def error_margin(self, images: int) -> float | None:
        return 100 / math.sqrt(images) if images else None

    @property
    def transform(self) -> LabelTransform:
        return _Unchanged()

    def store(self, images: Labelled, resize: Resize, cache: Cache, threads: int | None) -> Store:
        return _CellStore(images.targets)

    def blank(self, targets: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
        return targets[[0] * count]

    def for_dataset(self, labels: LabelSpace, target: np.ndarray, row: int, resize: Resize) -> Any:
        return labels.for_dataset(target)
