"""Which classes a flip fits: mirroring leaves an A as it is, and turns b into d."""

import math
from typing import NamedTuple

import numpy as np

from pba.evolution.screening import ClassFit

# Of the images of a class that the scout gets right, the share that it still does when flipped.
_FITS = 0.8
_MISFITS = 0.5
# In standard errors. The second must hold up among many classes, since one class vetoes the flip.
_LIKELY = 2.0
_CERTAIN = 3.5
_PRIOR_IMAGES = 4  # a class with few validation images is taken to be about as hard as the rest
_FEWEST_IMAGES = 5


class Predictions(NamedTuple):
    true: np.ndarray
    found: np.ndarray

    def by_class(self, classes: int) -> list[np.ndarray]:
        """What was found for the images of each class."""
        order = np.argsort(self.true, kind="stable")
        ends = np.cumsum(np.bincount(self.true, minlength=classes))
        return np.split(self.found[order], ends[:-1])


def class_fit(names: list[str], plain: Predictions, flipped: Predictions) -> ClassFit:
    """Sorts the classes by whether a flip fits them.

    `plain` holds validation images alone. The scout never saw a flipped image, so `flipped` may
    hold training images too.
    """
    fit = ClassFit(fits=[], misfits=[], turns_into={}, is_ruinous=False)
    accuracy = float(np.mean(plain.true == plain.found))
    pairs = zip(plain.by_class(len(names)), flipped.by_class(len(names)), strict=True)
    for number, (before, after) in enumerate(pairs):
        if not len(before) or len(after) < _FEWEST_IMAGES:
            continue
        was_right = before == number
        is_right = after == number
        usual = (was_right.sum() + _PRIOR_IMAGES * accuracy) / (len(before) + _PRIOR_IMAGES)
        evidence = _standard_errors_apart(was_right, is_right)
        if is_right.mean() >= _FITS * usual and is_right.any():
            fit.fits.append(names[number])
        elif is_right.mean() < _MISFITS * was_right.mean() and evidence > _LIKELY:
            fit.misfits.append(names[number])
            if evidence > _CERTAIN:
                fit.is_ruinous = True
            commonest = np.bincount(after).argmax()
            if np.mean(after == commonest) > 0.5:
                fit.turns_into[names[number]] = names[commonest]
    return fit


def _standard_errors_apart(first: np.ndarray, second: np.ndarray) -> float:
    """The z of a test of two proportions."""
    pooled = np.concatenate([first, second]).mean()
    variance = pooled * (1 - pooled) * (1 / len(first) + 1 / len(second))
    if not variance:
        return 0
    return float(first.mean() - second.mean()) / math.sqrt(variance)
