"""How a network did on a split. Lower is better."""

from dataclasses import dataclass
from typing import Any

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
