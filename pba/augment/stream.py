"""An endless, seekable supply of plan rows."""

from typing import NamedTuple, Protocol

import numpy as np
import torch

from pba.augment.plan import Mixture, sample_mixed_plan
from pba.images.devices import upload

BLOCK_ROWS = 4096


class Plan:
    """Rows on the host, and their copy on a device, made once for the many batches they serve."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self._copies: dict[torch.device, torch.Tensor] = {}

    def on(self, device: torch.device) -> torch.Tensor:
        if device not in self._copies:
            self._copies[device] = upload(self.rows, device)
        return self._copies[device]


class Window(NamedTuple):
    """The rows of `plan` from `first` on belong to the batch at hand."""

    plan: Plan
    first: int = 0

    def rows(self, count: int) -> np.ndarray:
        return self.plan.rows[self.first : self.first + count]


class Draws(Protocol):
    """Whatever supplies the plan for one batch after another."""

    def take(self, count: int) -> Window: ...


class PlanStream:
    """Row n depends on `key` and n alone, so neither batch sizes nor a resume change a draw."""

    def __init__(self, mixture: Mixture, key: tuple[int, ...], position: int = 0) -> None:
        self.mixture = mixture
        self.key = key
        self.position = position
        self._plan = Plan(np.empty((0, 0)))
        self._blocks = range(0)

    def take(self, count: int) -> Window:
        first = self.position // BLOCK_ROWS
        last = (self.position + count - 1) // BLOCK_ROWS
        if first not in self._blocks or last not in self._blocks:
            blocks = range(first, last + 1)
            rows = [self._block(number) for number in blocks]
            self._plan = Plan(np.concatenate(rows) if len(rows) > 1 else rows[0])
            self._blocks = blocks
        window = Window(self._plan, self.position - self._blocks.start * BLOCK_ROWS)
        self.position += count
        return window

    def _block(self, number: int) -> np.ndarray:
        if number in self._blocks:
            start = (number - self._blocks.start) * BLOCK_ROWS
            return self._plan.rows[start : start + BLOCK_ROWS]
        # Text keeps the parts apart: NumPy would run (1, 0) and (1,) together.
        seed = int.from_bytes(repr((*self.key, number)).encode(), "little")
        return sample_mixed_plan(self.mixture, BLOCK_ROWS, np.random.default_rng(seed))
