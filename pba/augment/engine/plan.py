"""Sampling: from a policy and a seed to a plan, one row of choices for each image.

Lengths in a plan are shares of the image's own size. So plans can be drawn thousands of images
ahead, before any size is known, and the host never has to ask the device for one.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache, reduce

import numpy as np

from pba.augment.engine.transforms import NO_TRANSFORM, all_transforms
from pba.policy.chances import pair_chances
from pba.policy.knobs import KNOBS
from pba.policy.operations import TRIVIAL_MAGNITUDES, Affine
from pba.policy.palette import colour_maps
from pba.policy.policy import Policy, Slot

ZOOM_ASPECT = 4 / 3
# Added before a share of a side is rounded down, so that 0.35 of 20 pixels is 7.
ROUNDING_SLACK = 1e-6
# Colour and detail are whole numbers, so that every device gives the same pixels.
COLOUR_BITS = 14
BLUR_BITS = 8
NOISE_BITS = 16
# Noise is the sum of the four bytes of a hash, which is close to Gaussian.
NOISE_MEAN = 510
NOISE_DEVIATION = ((256**2 - 1) / 3) ** 0.5
HASH_FACTORS = (0x2C1B3C6D, 0x297A2D39)  # odd, and small enough for a product to fit an int64

Mixture = Sequence[tuple[Policy, float]]


class Column(IntEnum):
    """The columns of a plan. An XY is two uniform draws from 0 to 1, for x and for y."""

    TRANSFORM = 0  # two columns: the numbers of the first and the second transform
    BOX_XY = 2  # four columns: the centres of those transforms, should they be boxes
    SHIFT_XY = 6
    CUTOUT_XY = 8
    SHIFT = 10
    MIRROR = 11
    FLIP = 12
    TRANSPOSE = 13
    CUTOUT = 14
    REFLECT = 15
    BLUR = 16  # the weight of the blurred image
    NOISE = 17  # the factor of the hash
    NOISE_SEED = 18
    WARPED = 19
    WARP = 20  # twelve columns: an Affine
    RECOLOURED = 32
    COLOUR = 33  # fifteen columns: the first three rows of a colour matrix
    ELLIPSE = 48
    MOSAIC = 49  # the seed of the image's mosaic, or 0 for none
    POLICY = 50  # which of a mixture's the image follows
    ELASTIC = 51
    ELASTIC_SEED = 52  # a uniform draw
    # What only a volume has.
    SHIFT_Z = 53
    CUTOUT_Z = 54
    DEPTH_FLIP = 55
    DEPTH_STRETCH = 56  # its factor less 1
    TILT = 57  # two columns: degrees about x, and about y


PLAN_WIDTH = Column.TILT + 2


def blank_plan(count: int) -> np.ndarray:
    """A plan that leaves `count` images as they are."""
    plan = np.zeros((count, PLAN_WIDTH))
    plan[:, Column.WARP : Column.RECOLOURED] = Affine()
    return plan


def is_plain(plan: np.ndarray) -> bool:
    """Whether it only recolours each pixel on its own, flips without transposing, and cuts out."""
    moves = [Column.SHIFT, Column.TRANSPOSE, Column.WARPED, Column.ELASTIC]
    others = [*moves, Column.BLUR, Column.NOISE]
    of_the_mean = plan[:, Column.COLOUR + 4 : Column.ELLIPSE : 5]
    return not (transforms_of(plan).any() or plan[:, others].any() or of_the_mean.any())


def is_blank(plan: np.ndarray) -> bool:
    return (
        is_plain(plan)
        and not plan[:, [Column.MIRROR, Column.FLIP, Column.CUTOUT, Column.RECOLOURED]].any()
    )


def transforms_of(plan: np.ndarray) -> np.ndarray:
    return plan[:, Column.TRANSFORM : Column.TRANSFORM + 2].astype(int)


def sample_plan(policy: Policy, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows. A seed's meaning rests on the order of the draws, so keep it."""
    plan = blank_plan(count)
    points = rng.random((count, 10))
    plan[:, Column.BOX_XY : Column.SHIFT] = points[:, :8]
    if policy.slots:
        plan[:, :2] = _slot_transforms(policy.slots, count, rng)
    if policy.trivial:
        chosen = np.flatnonzero(rng.random(count) < policy.trivial)
        plan[chosen, 0] = _trivial_transforms(policy.trivial_excludes, len(chosen), rng)
        plan[chosen, 1] = NO_TRANSFORM
    crop = _crop_sides(policy.zoom, count, rng)
    coins = rng.integers(2, size=(count, 3), dtype=np.uint8)
    plan[:, Column.MIRROR : Column.CUTOUT] = coins * (policy.mirror, policy.turn, policy.turn)
    plan[:, Column.SHIFT] = policy.shift
    plan[:, Column.CUTOUT] = policy.cutout
    plan[:, Column.REFLECT] = policy.reflect
    plan[:, Column.ELLIPSE] = policy.ellipse

    geometry = _draws(policy, "geometry", count, rng)
    colour = _draws(policy, "colour", count, rng)
    detail = _draws(policy, "detail", count, rng)
    if policy.borrow:
        colour = {"borrow": _borrowed(policy, count, rng), **colour}
    if geometry or policy.zoom < 1:
        corner = points[:, 8:] * (1 - crop)
        set_warp(plan, _chained(geometry, 2), crop, corner)
    if colour:
        set_colour(plan, _chained(colour, 5))
    if detail:
        set_detail(plan, rng.integers(1 << 31, size=count), **detail)
    if policy.mosaic:
        is_chosen = rng.random(count) < policy.mosaic
        plan[:, Column.MOSAIC] = is_chosen * rng.integers(1, 1 << 31, size=count)
    _set_depth_and_elastic(plan, policy, geometry, rng.spawn(1)[0])
    return plan


def _set_depth_and_elastic(
    plan: np.ndarray, policy: Policy, geometry: dict[str, np.ndarray], rng: np.random.Generator
) -> None:
    """These have a generator of their own, which leaves the others' draws as they are."""
    count = len(plan)
    plan[:, Column.ELASTIC_SEED : Column.DEPTH_FLIP] = rng.random((count, 3))
    if policy.elastic:
        plan[:, Column.ELASTIC] = policy.elastic * (rng.random(count) < policy.share)
    if policy.turn:
        plan[:, Column.DEPTH_FLIP] = rng.integers(2, size=count)
    if policy.scale:
        plan[:, Column.DEPTH_STRETCH] = geometry["scale"][:, 0, 0] - 1
    if policy.rotate:
        is_rotated = geometry["rotate"][:, 0, 1:] != 0
        plan[:, Column.TILT :] = is_rotated * policy.rotate * rng.uniform(-1, 1, (count, 2))


def more_draws(seeds: np.ndarray, count: int) -> np.ndarray:
    """So many uniform draws from 0 to 1 for each of these, by SplitMix64."""
    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (seeds * 2**53).astype(np.uint64)[:, None] + steps
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2**53


def sample_mixed_plan(mixture: Mixture, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each image follows one of the policies, drawn by their weights."""
    if len(mixture) == 1:
        return sample_plan(mixture[0][0], count, rng)
    weights = np.array([weight for _, weight in mixture], float)
    counts = rng.multinomial(count, weights / weights.sum())
    plans = []
    for number, (policy, _) in enumerate(mixture):
        if counts[number]:
            plans.append(sample_plan(policy, counts[number], rng))
            plans[-1][:, Column.POLICY] = number
    return rng.permutation(np.concatenate(plans))


def set_warp(plan: np.ndarray, matrices: np.ndarray, crop: np.ndarray, corner: np.ndarray) -> None:
    """Stretch a crop over the image, then apply a matrix about the centre: as one map.

    The crop's (width, height) and its corner are shares of the image's sides.
    """
    back = crop[:, :, None] * np.linalg.inv(matrices)
    of_sides = ((corner + crop / 2)[:, :, None] * np.eye(2) - back / 2).reshape(-1, 4)
    plan[:, Column.WARP : Column.WARP + 8] = np.hstack([back.reshape(-1, 4), of_sides])
    plan[:, Column.WARPED] = (back != np.eye(2)).any((1, 2))


def set_colour(plan: np.ndarray, matrices: np.ndarray) -> None:
    whole = (matrices[:, :3] * (1 << COLOUR_BITS)).round()
    plan[:, Column.COLOUR : Column.ELLIPSE] = whole.reshape(-1, 15)
    plan[:, Column.RECOLOURED] = (whole != np.eye(3, 5) * (1 << COLOUR_BITS)).any((1, 2))


def set_detail(
    plan: np.ndarray, seeds: np.ndarray, blur: np.ndarray | float = 0, noise: np.ndarray | float = 0
) -> None:
    """Write blur and noise into the plan. `noise` is a deviation on the 0 to 1 scale."""
    plan[:, Column.BLUR] = np.round(blur * (1 << BLUR_BITS))
    plan[:, Column.NOISE] = np.round(noise * 255 / NOISE_DEVIATION * (1 << NOISE_BITS))
    plan[:, Column.NOISE_SEED] = seeds


def _draws(
    policy: Policy, group: str, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A group's knobs pick the same images, so that the others stay sharp or clean."""
    draws = {}
    picked = None
    for name, value in policy.knobs().items():
        knob = KNOBS[name]
        if knob.group != group or knob.draw is None:
            continue
        if picked is None:
            picked = rng.random(count) < policy.share
        strengths = (rng.random(count) < value) if knob.is_share else value * picked
        draws[name] = knob.draw(strengths, rng)
    return draws


def _borrowed(policy: Policy, count: int, rng: np.random.Generator) -> np.ndarray:
    maps = rng.choice(colour_maps(policy.palette), count)
    acts = rng.random(count) < policy.borrow
    return np.where(acts[:, None, None], maps, np.eye(5))


def _chained(draws: dict[str, np.ndarray], side: int) -> np.ndarray:
    if not draws:
        return np.eye(side)[None]
    return reduce(np.matmul, reversed(draws.values()))


def _crop_sides(zoom: float, count: int, rng: np.random.Generator) -> np.ndarray:
    if zoom == 1:
        return np.ones((count, 2))
    area = rng.uniform(zoom, 1, count)
    # A large crop has less room to change its aspect.
    aspect = np.minimum(ZOOM_ASPECT, 1 / area) ** rng.uniform(-1, 1, count)
    return np.sqrt(np.stack([area * aspect, area / aspect], 1))


def _slot_transforms(slots: tuple[Slot, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    pairs, cumulative = _transform_pairs(slots)
    transforms = pairs[np.searchsorted(cumulative, rng.random(count), side="right")]
    sign_offsets = rng.integers(2, size=transforms.shape)
    return np.where(transforms == NO_TRANSFORM, NO_TRANSFORM, transforms + sign_offsets)


@lru_cache(maxsize=256)
def _transform_pairs(slots: tuple[Slot, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Every (first, second) outcome with its running chance: an image costs one draw, not 60."""
    chances = pair_chances(slots)
    at_level = all_transforms().at_level
    of_slots = [at_level[slot.operation, slot.level] for slot in slots]
    transforms = np.array([NO_TRANSFORM, *of_slots])
    cumulative = chances[chances > 0].cumsum()
    return transforms[np.argwhere(chances > 0)], cumulative / cumulative[-1]


def _trivial_transforms(
    excluded: tuple[str, ...], count: int, rng: np.random.Generator
) -> np.ndarray:
    firsts = [NO_TRANSFORM]  # identity is one of TrivialAugment's operations
    for name, first in all_transforms().trivial.items():
        if name not in excluded:
            firsts.append(first)
    transforms = rng.choice(firsts, count)
    offsets = rng.integers(2 * TRIVIAL_MAGNITUDES, size=count)  # a magnitude and a sign
    return np.where(transforms == NO_TRANSFORM, NO_TRANSFORM, transforms + offsets)
