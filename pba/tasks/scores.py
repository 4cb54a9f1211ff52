"""How a network did on a split. Lower is better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# What a task measured on each image of a split, in the catalog's order. Only that task reads it.
Evaluation = dict[str, np.ndarray]

# The score that each --metric goes by.
METRICS = {"accuracy": "error", "balanced-accuracy": "balanced_error", "loss": "loss"}


@dataclass(frozen=True)
class Scores:
    loss: float
    error: float
    balanced_error: float

    def by(self, metric: str) -> float:
        return getattr(self, METRICS[metric])

    def named(self, split: str) -> dict[str, Any]:
        """As a summary names them."""
        return {f"{split}_{name}": value for name, value in vars(self).items()}


def jackknife(
    error: Callable[[Evaluation], float], evaluation: Evaluation, blocks: np.ndarray
) -> np.ndarray:
    """Tukey's pseudo-values, which let any error be treated as a mean over images.

    Each image gets the value of its block, found by how the error moves when that is left out.
    """
    whole = error(evaluation)
    sizes = np.bincount(blocks)
    pulls = np.zeros(len(sizes))
    for block in np.flatnonzero((sizes > 0) & (sizes < len(blocks))):
        rest = error({key: rows[blocks != block] for key, rows in evaluation.items()})
        pulls[block] = (len(blocks) / sizes[block] - 1) * (whole - rest)
    return whole + pulls[blocks] - pulls[blocks].mean()
