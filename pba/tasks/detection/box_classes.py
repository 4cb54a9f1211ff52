"""Detection's label space. An image's target is a digest of its boxes, and a count by class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from pba.images.boxes import as_dict
from pba.tasks.detection.suppression import MOST_DETECTIONS, USUAL_DETECTIONS
from pba.tasks.parts.label_space import CountedLabels, Reading

_DIGEST_COLUMNS = 4
MOST_BOXES = np.iinfo(np.uint16).max  # of one image


@dataclass(frozen=True)
class BoxClasses(CountedLabels):
    category_ids: tuple[int, ...] = ()  # each class's number in the user's files
    detections: int = USUAL_DETECTIONS  # that the built-in detector gives for an image

    STORED = ("category_ids", "detections")
    ITEM = "box of"

    def counts(self, targets: np.ndarray) -> np.ndarray:
        return _counts(targets)

    def fitted(self, train: np.ndarray) -> Self:
        is_crowded = _counts(train).sum(1).max(initial=0) > USUAL_DETECTIONS
        return replace(self, detections=MOST_DETECTIONS if is_crowded else USUAL_DETECTIONS)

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
            counts = _counts(rows)
            is_crowded = (counts.sum(1) > self.detections) | (counts > USUAL_DETECTIONS).any(1)
            if is_crowded.any():
                yield (
                    f"{is_crowded.sum():,} images of {split} have more objects than can count as "
                    f"found: COCO's mAP scores {USUAL_DETECTIONS} of a class, and the built-in "
                    f"detector gives {self.detections} in all. Patches lift both limits: give "
                    "--patch-size, unless the plan has them."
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
    _counts(targets)[np.divmod(places, max(1, class_count))] = counts
    return targets


def _counts(targets: np.ndarray) -> np.ndarray:
    return targets[..., _DIGEST_COLUMNS:]
