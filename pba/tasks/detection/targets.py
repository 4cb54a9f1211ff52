"""The row that a catalog keeps of an image's boxes: a digest, and a count for each class."""

import numpy as np

_DIGEST_COLUMNS = 4
_MOST_COUNTED = np.iinfo(np.uint16).max


def summarised(
    digests: np.ndarray, owners: np.ndarray, classes: np.ndarray, class_count: int
) -> np.ndarray:
    """`owners` and `classes` have an entry for each object."""
    targets = np.zeros((len(digests), _DIGEST_COLUMNS + class_count), np.uint16)
    targets[:, :_DIGEST_COLUMNS] = digests.view(np.uint16).reshape(-1, _DIGEST_COLUMNS)
    places, counts = np.unique(owners.astype(np.int64) * class_count + classes, return_counts=True)
    counts_of(targets)[np.divmod(places, max(1, class_count))] = counts.clip(max=_MOST_COUNTED)
    return targets


def counts_of(targets: np.ndarray) -> np.ndarray:
    return targets[..., _DIGEST_COLUMNS:]


def with_classes(targets: np.ndarray, class_count: int) -> np.ndarray:
    """The same digests, with a count of 0 for each of so many classes."""
    return np.pad(targets[:, :_DIGEST_COLUMNS], ((0, 0), (0, class_count)))
