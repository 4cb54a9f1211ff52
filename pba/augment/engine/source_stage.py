"""The stage before the back ends: source effects and the user's operations, on chosen images."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pba.augment.engine.plan import Column, Mixture
from pba.augment.engine.source_effects import EFFECTS, Effect
from pba.augment.interop.own_operations import OwnOperation
from pba.images.devices import upload

_DRAWS = 6


class Extra(NamedTuple):
    """Its arrays have an entry for each row of a plan."""

    effect: Effect
    levels: np.ndarray  # 0 where it does not act
    draws: np.ndarray

    def part(self, rows: slice) -> "Extra":
        return Extra(self.effect, self.levels[rows], self.draws[rows])


def sample_extras(
    mixture: Mixture, plan: np.ndarray, operations: Mapping[str, OwnOperation],
    rng: np.random.Generator,
) -> list[Extra]:  # fmt: skip
    """One for each that a policy uses. The others draw nothing, and so cost nothing."""
    policies = [policy for policy, _ in mixture]
    followed = plan[:, Column.POLICY].astype(int)
    own_names = dict.fromkeys(use.name for policy in policies for use in policy.operations)
    effects: dict[str, Effect] = {name: operations[name].as_effect for name in own_names}
    extras = []
    for name, effect in (effects | EFFECTS).items():
        levels = np.array([policy.level(name) for policy in policies])
        if levels.any():
            shares = np.array([policy.share_of(name) for policy in policies])
            acts = rng.random(len(plan)) < shares[followed]
            extras.append(Extra(effect, acts * levels[followed], rng.random((len(plan), _DRAWS))))
    return extras


def with_extras(images: Tensor, sizes: Tensor | None, extras: list[Extra], batch: int) -> Tensor:
    """An effect sees images of one size, without their padding, from one `batch` at a time."""
    count, _, *canvas = images.shape
    own_sizes = np.tile(canvas, (count, 1)) if sizes is None else sizes.cpu().numpy()
    result = images.clone()
    for effect, levels, draws in extras:
        acting = np.flatnonzero(levels)
        keys = np.column_stack([acting // batch, own_sizes[acting]])
        for key in np.unique(keys, axis=0):
            rows = acting[(keys == key).all(1)]
            _, height, width = key.tolist()
            place = (upload(rows, images.device), slice(None), slice(height), slice(width))
            result[place] = effect(result[place], levels[rows], draws[rows])
    return result
