"""Sampling: from a policy and a seed to a plan, one row of choices for each image.

Lengths in a plan are shares of the image's own size. So plans can be drawn thousands of images
ahead, before any size is known, and the host never has to ask the device for one.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np

from pba.augment.steps import NO_STEP, all_steps
from pba.policy.operations import TRIVIAL_MAGNITUDES
from pba.policy.policy import Policy, Slot

LIMIT_CHANCES = (0.2, 0.3, 0.5)  # of at most 0, 1 and 2 operations
ZOOM_ASPECT = 4 / 3
# Added before a share of a side is rounded down, so that 0.35 of 20 pixels is 7.
ROUNDING_SLACK = 1e-6

Mixture = Sequence[tuple[Policy, float]]


class Column(IntEnum):
    """A place is a uniform draw from 0 to 1 along a side; its y follows its x."""

    STEP = 0  # two columns: the numbers of the first and the second step
    BOX_PLACE = 2  # four columns: the centres of those steps, should they be boxes
    SHIFT_PLACE = 6
    CUTOUT_PLACE = 8
    ZOOM_PLACE = 10
    ZOOM_WIDTH = 12
    ZOOM_HEIGHT = 13
    SHIFT = 14
    MIRROR = 15
    FLIP = 16
    TRANSPOSE = 17
    CUTOUT = 18


PLAN_WIDTH = Column.CUTOUT + 1


def blank_plan(count: int) -> np.ndarray:
    """A plan that leaves `count` images as they are."""
    plan = np.zeros((count, PLAN_WIDTH))
    plan[:, Column.ZOOM_WIDTH] = plan[:, Column.ZOOM_HEIGHT] = 1
    return plan


def sample_plan(policy: Policy, count: int, rng: np.random.Generator) -> np.ndarray:
    plan = blank_plan(count)
    plan[:, Column.BOX_PLACE : Column.ZOOM_WIDTH] = rng.random((count, 10))
    if policy.slots:
        plan[:, :2] = _slot_steps(policy.slots, count, rng)
    if policy.trivial:
        chosen = np.flatnonzero(rng.random(count) < policy.trivial)
        plan[chosen, 0] = _trivial_steps(policy.trivial_excludes, len(chosen), rng)
        plan[chosen, 1] = NO_STEP
    if policy.zoom < 1:
        area = rng.uniform(policy.zoom, 1, count)
        # A large crop has less room to change its aspect.
        aspect = np.minimum(ZOOM_ASPECT, 1 / area) ** rng.uniform(-1, 1, count)
        plan[:, Column.ZOOM_WIDTH] = np.sqrt(area * aspect)
        plan[:, Column.ZOOM_HEIGHT] = np.sqrt(area / aspect)
    coins = rng.integers(2, size=(count, 3), dtype=np.uint8)
    plan[:, Column.MIRROR : Column.CUTOUT] = coins * (policy.mirror, policy.turn, policy.turn)
    plan[:, Column.SHIFT], plan[:, Column.CUTOUT] = policy.shift, policy.cutout
    return plan


def sample_mixed_plan(mixture: Mixture, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each image follows one of the policies, drawn by their weights."""
    if len(mixture) == 1:
        return sample_plan(mixture[0][0], count, rng)
    weights = np.array([weight for _, weight in mixture], float)
    counts = rng.multinomial(count, weights / weights.sum())
    plans = [sample_plan(p, n, rng) for (p, _), n in zip(mixture, counts, strict=True) if n]
    return rng.permutation(np.concatenate(plans))


def _slot_steps(slots: tuple[Slot, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    pairs, cumulative = _step_pairs(slots)
    steps = pairs[np.searchsorted(cumulative, rng.random(count), side="right")]
    return steps + rng.integers(2, size=steps.shape) * (steps != NO_STEP)


@lru_cache(maxsize=256)
def _step_pairs(slots: tuple[Slot, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Every (first, second) outcome with its exact chance, so an image costs one draw, not 60.

    Visiting the slots in random order is giving each a uniform time in 0 to 1. Slots i and j fire
    first and second if j fires at some time t, i before it, and no other slot k before it:
    p_i * p_j * integral of t * product(1 - p_k * t). That is a polynomial, for which
    Gauss-Legendre quadrature is exact.
    """
    p = np.array([slot.probability for slot in slots])
    nodes, weights = np.polynomial.legendre.leggauss(len(p) // 2 + 1)
    time, weights = (nodes + 1) / 2, weights / 2
    silent = 1 - p[:, None] * time
    fires = p[:, None] / silent
    two = np.einsum("it,jt,t->ij", fires, fires, weights * time * silent.prod(0))
    np.fill_diagonal(two, 0)
    one = p * np.where(np.eye(len(p), dtype=bool), 1, 1 - p).prod(1)

    # Row and column 0 stand for no step.
    chances = np.zeros((len(p) + 1, len(p) + 1))
    chances[1:, 1:] = LIMIT_CHANCES[2] * two
    chances[1:, 0] = LIMIT_CHANCES[1] * (one + two.sum(1)) + LIMIT_CHANCES[2] * one
    chances[0, 0] = 1 - chances.sum()
    steps = np.array([NO_STEP] + [all_steps().at_level[s.operation, s.level] for s in slots])
    cumulative = chances[chances > 0].cumsum()
    return steps[np.argwhere(chances > 0)], cumulative / cumulative[-1]


def _trivial_steps(excluded: tuple[str, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    # Identity is one of TrivialAugment's operations.
    firsts = [NO_STEP] + [n for name, n in all_steps().trivial.items() if name not in excluded]
    steps = rng.choice(firsts, count)
    return steps + rng.integers(2 * TRIVIAL_MAGNITUDES, size=count) * (steps != NO_STEP)
