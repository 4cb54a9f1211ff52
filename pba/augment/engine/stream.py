"""An endless, seekable supply of plan rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch

from pba.augment.engine.plan import (
    Column,
    Mixture,
    blank_plan,
    is_blank,
    is_plain,
    sample_mixed_plan,
)
from pba.augment.engine.source_stage import DrawnEffect, Operation, sample_effects
from pba.images.devices import upload

BLOCK_ROWS = 4096


class Plan:
    """Rows on the host, and their copy on a device, made once for the many batches they serve."""

    def __init__(self, rows: np.ndarray, effects: Sequence[DrawnEffect] = ()) -> None:
        self.rows = rows
        self.effects = effects
        self.is_elastic = bool(rows[:, Column.ELASTIC].any())
        self._copies: dict[torch.device, torch.Tensor] = {}

    @cached_property
    def is_plain(self) -> bool:
        return is_plain(self.rows)

    @cached_property
    def is_blank(self) -> bool:
        """Whether it leaves nothing to a back end."""
        return is_blank(self.rows)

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

    def effects(self, count: int) -> list[DrawnEffect]:
        return [effect.part(slice(self.first, self.first + count)) for effect in self.plan.effects]


class Draws(Protocol):
    """Whatever supplies the plan for one batch after another."""

    def take(self, count: int) -> Window: ...


class PlanStream:
    """A plan whose row n depends on `key` and n alone, whatever the batch sizes or a resume."""

    def __init__(
        self,
        mixture: Mixture,
        key: tuple[int, ...],
        position: int = 0,
        operations: Mapping[str, Operation] | None = None,
    ) -> None:
        self._operations = operations or {}
        self.mixture = mixture
        self.key = key
        self.position = position
        self._plan = Plan(blank_plan(0))
        self._blocks = range(0)

    def take(self, count: int) -> Window:
        window = self.peek(count)
        self.position += count
        return window

    def peek(self, count: int) -> Window:
        first = self.position // BLOCK_ROWS
        last = (self.position + count - 1) // BLOCK_ROWS
        if first not in self._blocks or last not in self._blocks:
            blocks = range(first, last + 1)
            plans = [self._block(number) for number in blocks]
            self._plan = _joined(plans) if len(plans) > 1 else plans[0]
            self._blocks = blocks
        return Window(self._plan, self.position - self._blocks.start * BLOCK_ROWS)

    def _block(self, number: int) -> Plan:
        if number in self._blocks:
            window = Window(self._plan, (number - self._blocks.start) * BLOCK_ROWS)
            return Plan(window.rows(BLOCK_ROWS), window.effects(BLOCK_ROWS))
        # Text keeps the parts apart: NumPy would run (1, 0) and (1,) together.
        rng = np.random.default_rng(int.from_bytes(repr((*self.key, number)).encode(), "little"))
        rows = sample_mixed_plan(self.mixture, BLOCK_ROWS, rng)
        return Plan(rows, sample_effects(self.mixture, rows, self._operations, rng))


def _joined(plans: list[Plan]) -> Plan:
    effects = []
    for parts in zip(*(plan.effects for plan in plans), strict=True):
        functions, levels, draws = zip(*parts, strict=True)
        effects.append(DrawnEffect(functions[0], np.concatenate(levels), np.concatenate(draws)))
    return Plan(np.concatenate([plan.rows for plan in plans]), effects)
