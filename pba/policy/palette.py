"""A palette: the colour statistics by which the knob `borrow` gives images another site's colours.

Each row has the means of red, green and blue, their deviations, and the correlations of red with
green, red with blue, and green with blue. The first row is the training images'. Each further row
is one look of the site.
"""

from functools import lru_cache

import numpy as np

from pba.policy import matrices

Palette = tuple[tuple[float, ...], ...]
ROW_LENGTH = 9
_PAIRS = np.triu_indices(3, 1)
_LEAST_VARIANCE = 9  # so that a direction in which colours hardly vary is not blown up


def row_of(pixels: np.ndarray) -> tuple[float, ...]:
    """The statistics of (n, 3) pixels from 0 to 255."""
    covariance = np.cov(pixels.T, bias=True)
    deviations = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(deviations, deviations).clip(min=1e-9)
    parts = pixels.mean(0).round(1), deviations.round(1), correlations[_PAIRS].round(4)
    return tuple(np.concatenate(parts).tolist())


@lru_cache(maxsize=16)
def colour_maps(palette: Palette) -> np.ndarray:
    """For each look, the colour matrix that gives the training images its statistics.

    Of all such matrices it changes colours the least (Pitié and Kokaram 2007). All images get the
    same one, so one that is redder than the others stays so.
    """
    rows = np.array(palette)
    means = rows[:, :3]
    correlations = np.tile(np.eye(3), (len(rows), 1, 1))
    correlations[:, *_PAIRS] = correlations[:, *_PAIRS[::-1]] = rows[:, 6:]
    covariances = correlations * rows[:, 3:6, None] * rows[:, None, 3:6]
    roots = _root(covariances, _LEAST_VARIANCE)
    home = roots[0]
    inverse = np.linalg.inv(home)
    mixing = inverse @ _root(home @ roots[1:] @ roots[1:] @ home) @ inverse
    return matrices.recolouring(mixing, means[0], means[1:])


def _root(covariances: np.ndarray, added: float = 0) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariances)
    return vectors * np.sqrt(values.clip(min=0) + added)[..., None, :] @ vectors.swapaxes(-1, -2)
