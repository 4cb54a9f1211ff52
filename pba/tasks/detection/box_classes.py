"""Detection's label space. An image's target is a digest of its boxes, and a count by class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from pba.images.boxes import as_dict
from pba.tasks.detection.suppression import MOST_DETECTIONS
from pba.tasks.parts.label_space import CountedLabels, Reading

_DIGEST_COLUMNS = 4
_MOST_COUNTED = np.iinfo(np.uint16).max


@dataclass(frozen=True)
class BoxClasses(CountedLabels):
    category_ids: tuple[int, ...] = ()  # each class's number in the user's files
    usual_box: float = 1  # the median of the boxes' longer sides, as a share of the image's

    STORED = ("category_ids",)
    ITEM = "box of"

    def counts(self, targets: np.ndarray) -> np.ndarray:
        return _counts(targets)

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        """Renumbers the counts. The boxes themselves are renumbered as they are read."""
        numbers = self.numbers_of(other.names)
        ours = np.pad(targets[:, :_DIGEST_COLUMNS], ((0, 0), (0, len(self.names))))
        _counts(ours)[:, numbers[numbers >= 0]] = _counts(targets)[:, numbers >= 0]
        fits = self.has_labels(ours)
        return Reading(self, ours, np.full(len(targets), fits), self.lacks(other.names))

    def obstacle(self) -> str | None:
        return None if self.names else "No training image has a box. Check the label files."

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        yield from super().warnings(targets)
        for split, rows in targets.items():
            crowded = int((_counts(rows).sum(1) > MOST_DETECTIONS).sum())
            if crowded:
                yield (
                    f"{crowded:,} images of {split} have more than the {MOST_DETECTIONS} objects "
                    "that a model reports for one. Cut them into tiles."
                )

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        return {"boxes": int(_counts(targets).sum())}

    def for_own_task(self, targets: Tensor) -> list[dict[str, Tensor]]:
        return list(map(as_dict, targets))


def box_targets(
    digests: np.ndarray, owners: np.ndarray, classes: np.ndarray, class_count: int
) -> np.ndarray:
    """Builds the images' targets. `owners` and `classes` have an entry for each object."""
    targets = np.zeros((len(digests), _DIGEST_COLUMNS + class_count), np.uint16)
    targets[:, :_DIGEST_COLUMNS] = digests.view(np.uint16).reshape(-1, _DIGEST_COLUMNS)
    places, counts = np.unique(owners.astype(np.int64) * class_count + classes, return_counts=True)
    _counts(targets)[np.divmod(places, max(1, class_count))] = counts.clip(max=_MOST_COUNTED)
    return targets


def _counts(targets: np.ndarray) -> np.ndarray:
    return targets[..., _DIGEST_COLUMNS:]
