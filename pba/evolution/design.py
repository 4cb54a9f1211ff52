"""An orthogonal design of experiments, and the effects that its results show.

Each factor is on in half of the members, and each pair of factors in a quarter. So the whole
population measures every factor, with the others averaged out.
"""

import math
from collections.abc import Sequence
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard
from scipy.special import stdtrit

# The columns of Sylvester's Hadamard matrix that carry factors, by its order. The rest measure
# noise, but for column 3: that is the product of the first two factors, the flips, which interact.
_COLUMNS = {2: [1], 4: [1, 2], 8: [1, 2, 4, 7], 16: [1, 2, 4, 7, 8, 11, 13, 14, 9, 10, 12, 15]}
_LEAST_TO_TAME = 12


def design(members: int, kinds: Sequence[object], rng: Random) -> np.ndarray:
    """1 for on and -1 for off, a row for each member. Few members carry fewer factors.

    Factors of one of the `kinds` stand in for each other. Members beyond a power of two take the
    opposites of the first rows.
    """
    order = max(n for n in _COLUMNS if n <= members)
    square = hadamard(order)[:, _COLUMNS[order][: len(kinds)]]
    # Which end of a column means "on" is free. Choose so that no member has all of a kind, or none:
    # one that overfits for lack of any would blur every effect.
    signs = np.array(list(product((1, -1), repeat=square.shape[1])), int)
    kinds = kinds[: square.shape[1]]
    groups = [np.array([kind == each for each in kinds]) for kind in dict.fromkeys(kinds)]
    unevenness = ((square @ signs.T) ** 4).sum(0)
    unevenness += 100 * sum(((square * group @ signs.T) ** 4).sum(0) for group in groups)
    square = square * signs[rng.choice(np.flatnonzero(unevenness == unevenness.min()).tolist())]
    return np.concatenate([square, -square])[np.arange(members) % (2 * order)]


class Estimate(NamedTuple):
    """A difference in the logarithm of the score, so 0.1 is about 10% worse."""

    value: float
    error: float  # its standard error
    margin: float  # half of an interval that holds the truth at least 9 times in 10

    @property
    def z(self) -> float:
        return self.value / self.error


class Fit:
    """`blocks` has a row for each member: its score on each of a few parts of the validation set.

    Two noises blur an effect. That of the images shows in how the parts disagree. That of a whole
    training, and of factors that interact, shows in what the factors leave unexplained.
    """

    def __init__(self, rows: np.ndarray, blocks: np.ndarray, by_ratio: bool = True) -> None:
        """Factors multiply a score, or else, if not `by_ratio`, add to it."""
        model = np.column_stack([rows, np.ones(len(rows))])
        self._by_ratio = by_ratio and blocks.mean(1).min() > 0
        blocks = _tamed(blocks) if self._by_ratio else blocks
        solver, scores = np.linalg.pinv(model), self._relative(blocks).mean(1)
        self._freedom = len(rows) - int(np.linalg.matrix_rank(model))
        self._unexplained = ((scores - model @ solver @ scores) ** 2).sum() / max(1, self._freedom)
        # Where members failed, what is left may not tell one factor from another.
        is_known = np.isclose(np.diag(solver @ model), 1)
        self.effects = {
            factor: self.contrast(2 * solver[factor], blocks)
            for factor in range(rows.shape[1])
            if is_known[factor]
        }

    def contrast(
        self, weights: np.ndarray, blocks: np.ndarray, are_twins: bool = False
    ) -> Estimate:
        """Twins are one training until its learning rate is low, so only the images blur them."""
        by_block = weights @ self._relative(blocks)
        value, count = float(by_block.mean()), len(by_block)
        images = math.sqrt(by_block.var(ddof=1) / count) if count > 1 else 0
        # With nothing left over to measure noise by, all of the contrast may be noise.
        total = self.noise() * float(np.linalg.norm(weights)) if self._freedom else abs(value)
        total = 0 if are_twins and count > 1 else total
        error = max(images, total, 1e-9)
        # The second alone is right 92 times in 100, but from so few values it can be far too small.
        margin = max(
            float(stdtrit(max(1, count - 1), 0.99)) * images,
            float(stdtrit(max(1, self._freedom), 0.96)) * total,
        )
        if self._by_ratio or not value:
            return Estimate(value, error, margin)
        # Two sides that lie `value` apart around a mean of 1 have this ratio.
        stretch = 2 * math.atanh(np.clip(value / 2, -0.999, 0.999)) / value
        return Estimate(value * stretch, error * stretch, margin * stretch)

    def noise(self) -> float:
        """The standard deviation of one member's score."""
        return math.sqrt(self._unexplained)

    def _relative(self, blocks: np.ndarray) -> np.ndarray:
        means = blocks.mean(1, keepdims=True)
        if not self._by_ratio:
            return blocks / (np.abs(means).mean() or 1)
        # A row's mean becomes the logarithm of its mean, and its deviations become relative.
        means = np.maximum(means, 1e-12)
        return np.log(means) + blocks / means - 1


def _tamed(blocks: np.ndarray) -> np.ndarray:
    """Winsorised: one member that went astray must not move every effect."""
    if len(blocks) < _LEAST_TO_TAME:
        return blocks
    scores = np.log(blocks.mean(1, keepdims=True))
    low, high = np.quantile(scores, [0.25, 0.75])
    return blocks * np.exp(np.minimum(0, high + (high - low) - scores))
