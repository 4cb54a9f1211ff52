"""Scores on parts of the validation set, called blocks. How they disagree shows the noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

BLOCKS = 32
_LARGEST_GAP = 1.98  # which is a ratio of 199


class Gap(NamedTuple):
    """How much higher one score is than another, as a share of their mean: 0.1 is about 10%.

    Unlike a ratio, it also serves scores that are 0 or negative.
    """

    value: float
    error: float  # its standard error
    blocks: int

    def interval(self, tail: float = 0.05) -> tuple[float, float]:
        """The truth lies beyond either end with the chance `tail`."""
        if self.blocks < 2:
            return -_LARGEST_GAP, _LARGEST_GAP
        margin = float(stdtrit(self.blocks - 1, 1 - tail)) * self.error
        return self.value - margin, self.value + margin


def block_means(values: np.ndarray, blocks: np.ndarray) -> list[float]:
    """Each block's mean of its images' values, scaled so that the overall mean is kept."""
    sums = np.bincount(blocks, values)
    return [float(f"{value * len(sums) / len(blocks):.6g}") for value in sums]


def standard_error(values: np.ndarray) -> float:
    if len(values) < 2:
        return math.inf
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def gap_between(ours: Sequence[float], theirs: Sequence[float], hidden_error: float = 0) -> Gap:
    """Paired block by block, so that it does not matter how hard a block is.

    `hidden_error` is any standard error of the difference that the blocks do not show.
    """
    scale = float(abs(np.mean(ours)) + abs(np.mean(theirs))) / 2 or 1
    gaps = np.subtract(ours, theirs) / scale
    error = math.hypot(standard_error(gaps), hidden_error / scale)
    return Gap(float(gaps.mean()), error, len(gaps))


def as_change(gap: float) -> float:
    """The same gap as a share of the other score: 1 is twice as high."""
    gap = min(max(gap, -_LARGEST_GAP), _LARGEST_GAP)
    return round((2 + gap) / (2 - gap) - 1, 4)
