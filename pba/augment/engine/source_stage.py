"""The stage before the back ends: source effects and the user's operations, on chosen images."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.plan import Column, Mixture
from pba.augment.engine.source_effects import EFFECTS, Effect
from pba.images.devices import upload
from pba.images.padding import top_left

_DRAWS = 6


class Operation(Protocol):
    """An operation of the user's."""

    def as_effect(self, images: Tensor, strengths: np.ndarray, draws: np.ndarray) -> Tensor: ...


class DrawnEffect(NamedTuple):
    """An effect, with its level and its draws for each row of a plan."""

    effect: Effect
    levels: np.ndarray  # 0 where it does not act
    draws: np.ndarray

    def part(self, rows: slice | np.ndarray) -> "DrawnEffect":
        return DrawnEffect(self.effect, self.levels[rows], self.draws[rows])


def sample_effects(
    mixture: Mixture,
    plan: np.ndarray,
    operations: Mapping[str, Operation],
    rng: np.random.Generator,
) -> list[DrawnEffect]:
    """Draw each effect that a policy uses. The others draw nothing, and so cost nothing."""
    policies = [policy for policy, _ in mixture]
    followed = plan[:, Column.POLICY].astype(int)
    own_names = dict.fromkeys(use.name for policy in policies for use in policy.operations)
    effects: dict[str, Effect] = {name: operations[name].as_effect for name in own_names}
    drawn = []
    for name, effect in (effects | EFFECTS).items():
        levels = np.array([policy.level(name) for policy in policies])
        if levels.any():
            shares = np.array([policy.share_of(name) for policy in policies])
            acts = rng.random(len(plan)) < shares[followed]
            draws = rng.random((len(plan), _DRAWS))
            drawn.append(DrawnEffect(effect, acts * levels[followed], draws))
    return drawn


def apply_effects(
    images: Tensor, sizes: Tensor | None, effects: list[DrawnEffect], batch_size: int
) -> Tensor:
    """Each effect sees images of one size, without their padding, from one batch at a time.

    If none acts, the result is `images` itself.
    """
    count, _, *canvas = images.shape
    own_sizes = np.tile(canvas, (count, 1)) if sizes is None else sizes.cpu().numpy()
    result = images
    for effect, levels, draws in effects:
        acting = np.flatnonzero(levels)
        if len(acting) == count <= batch_size and sizes is None:
            result = effect(result, levels, draws)
            continue
        if len(acting) and result is images:
            result = images.clone()
        keys = np.column_stack([acting // batch_size, own_sizes[acting]])
        for key in np.unique(keys, axis=0):
            rows = acting[(keys == key).all(1)]
            place = top_left(key[1:].tolist(), upload(rows, images.device))
            result[place] = effect(result[place], levels[rows], draws[rows])
    if images.ndim == 4 and not images.is_contiguous():
        return result.contiguous(memory_format=torch.channels_last)
    return result
