"""One class for each image. A target is the class's number."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pba.errors import listing
from pba.tasks.task import Evaluation, Task

_TINY_CLASS = 2
_STRONG_IMBALANCE = 10
_SHARPNESSES = np.geomspace(0.3, 3, 21).tolist()


def _balancing(labels: np.ndarray) -> np.ndarray:
    """Weights of mean 1, by which every class counts alike."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


class Classification(Task):
    @classmethod
    def of_training(cls, labels: list[str], numbers: np.ndarray) -> Self:
        """The classes are those that the training images have."""
        return cls([labels[number] for number in np.unique(numbers) if number >= 0])

    def targets(self, labels: list[str], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Without any classes, every image is kept, with the target -1."""
        known = {name: number for number, name in enumerate(self.names)}
        targets = np.array([*(known.get(label, -1) for label in labels), -1], np.int32)[numbers]
        return targets, (targets >= 0) | (not labels)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def output_shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets.long())

    def measure(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        def losses(sharpness: float) -> Tensor:
            return F.cross_entropy(outputs * sharpness, targets.long(), reduction="none")

        return {
            "labels": targets,
            "wrong": outputs.argmax(1) != targets,
            "losses": losses(1),
            "tempered": torch.stack([losses(sharpness) for sharpness in _SHARPNESSES], 1),
        }

    def image_scores(self, evaluation: Evaluation, score: str) -> np.ndarray:
        labels, wrong = evaluation["labels"], evaluation["wrong"]
        if score != "balanced_error":
            return evaluation["losses"] if score == "loss" else wrong
        return wrong * _balancing(labels)

    def smooth_scores(self, evaluation: Evaluation, metric: str) -> np.ndarray:
        """The loss at its best temperature, since augmentation also shifts mere confidence."""
        if metric == "loss":
            return evaluation["losses"]
        losses = evaluation["tempered"].astype(float)
        if metric == "balanced-accuracy":
            losses *= _balancing(evaluation["labels"])[:, None]
        return losses[:, losses.mean(0).argmin()]

    def caption(self, target: np.ndarray) -> str:
        return self.names[target] if self.names else ""

    def obstacle(self) -> str | None:
        if len(self.names) >= 2:
            return None
        found = f"only the class {self.names[0]!r}" if self.names else "no labels"
        return (
            f"The data has {found}. A search needs at least two classes, one folder each, to "
            "measure what helps. To augment images without labels, use `pba apply`."
        )

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        def named(found: np.ndarray) -> str:
            return listing([repr(self.names[number]) for number in np.flatnonzero(found)])

        counts = {split: np.bincount(t, minlength=len(self.names)) for split, t in targets.items()}
        train = counts["train"]
        if (train <= _TINY_CLASS).any():
            yield f"Classes with only one or two training images: {named(train <= _TINY_CLASS)}."
        if train.max() >= _STRONG_IMBALANCE * train.min():
            yield (
                f"The classes are imbalanced: {train.min():,} to {train.max():,} training images "
                "each. Consider --metric balanced-accuracy."
            )
        for split in ("val", "test"):
            if counts[split].any() and not counts[split].all():
                yield f"{split} has no image of {named(counts[split] == 0)}."
