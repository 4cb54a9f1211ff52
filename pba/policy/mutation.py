"""Where a population starts, and how a copied policy changes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from random import Random

from pba.policy.operations import LEVELS, OPERATIONS
from pba.policy.policy import NAMED_POLICIES, VECTOR_LENGTH, Policy, Slot

PAPER_START = NAMED_POLICIES["standard"].with_slots_of(Policy.from_vector([0] * VECTOR_LENGTH))

# Lowest value, highest value and step of each field that the wide search moves.
_RANGES = {
    "trivial": (0, 1, 0.2),
    "shift": (0, 0.25, 1 / 32),
    "cutout": (0, 0.625, 1 / 8),
    "zoom": (0.1, 1, 0.1),
}
_FLIP_CHANCE = 0.15
_GEOMETRY = (("Rotate", 0.3, 4), ("ShearX", 0.3, 6), ("ShearY", 0.2, 4))
# Level 5 leaves the image alone, so these take one slot on either side of it.
_TONE = tuple(
    (name, 0.2, level) for name in ("Brightness", "Contrast", "Color") for level in (3, 7)
)
_HISTOGRAM = (("AutoContrast", 0.3, 0), ("Equalize", 0.2, 0), ("Sharpness", 0.2, 8))


def perturb(value: int, top: int, rng: Random) -> int:
    """Ho et al., Algorithm 2: redraw with chance 0.2, or else move up or down by 0 to 3."""
    if rng.random() < 0.2:
        return rng.randint(0, top)
    return min(top, max(0, value + rng.choice((-1, 1)) * rng.randint(0, 3)))


def mutate_paper(policy: Policy, rng: Random) -> Policy:
    tops = [10, LEVELS - 1] * (VECTOR_LENGTH // 2)
    vector = [perturb(v, top, rng) for v, top in zip(policy.to_vector(), tops, strict=True)]
    return policy.with_slots_of(Policy.from_vector(vector))


def wide_starters(rng: Random) -> Iterator[Policy]:
    """Each recipe under each kind of flip, with the most generally useful first. Endless."""
    recipes = [
        Policy(slots=_slots(*_TONE, *_HISTOGRAM)),
        Policy(trivial=0.4, slots=_slots(*_GEOMETRY, *_TONE, *_HISTOGRAM)),
        Policy(),
    ]
    for number in count():
        for flips in (1, 0, 2):
            drawn = Policy(
                slots=tuple(_random_slot(name, rng) for name in OPERATIONS if rng.random() < 0.5),
                cutout=0.25 * (number % 2),
                zoom=1 if number % 2 else 0.7,
            )
            recipe = recipes[number] if number < len(recipes) else drawn
            yield replace(recipe, shift=1 / 8, mirror=flips > 0, turn=flips > 1)


def mutate_wide(policy: Policy, rng: Random) -> Policy:
    """A few large changes, whose effect a ranking can see. Sixty small ones average out."""
    for move in rng.sample([_rescale, _switch_operations, _move_field, _move_field], 2):
        policy = move(policy, rng)
    return replace(
        policy,
        mirror=policy.mirror ^ (rng.random() < _FLIP_CHANCE),
        turn=policy.turn ^ (rng.random() < _FLIP_CHANCE),
    )


def _rescale(policy: Policy, rng: Random) -> Policy:
    """Make the whole policy weaker or stronger."""
    if rng.random() < 0.5:
        halved = [s._replace(probability=round(s.probability * 10) // 2 / 10) for s in policy.slots]
        policy = replace(policy, slots=tuple(slot for slot in halved if slot.probability))
        return _stepped(_stepped(_stepped(policy, "trivial", -2), "cutout", -2), "zoom", 2)
    raised = (s._replace(probability=min(1, round(s.probability + 0.2, 1))) for s in policy.slots)
    return _stepped(replace(policy, slots=tuple(raised)), "trivial", 1)


def _switch_operations(policy: Policy, rng: Random) -> Policy:
    """Switch three operations: off if they were on, and on if they were off."""
    switched = rng.sample(list(OPERATIONS), 3)
    active = {slot.operation for slot in policy.slots if slot.probability}
    kept = [slot for slot in policy.slots if slot.operation not in switched]
    added = [_random_slot(name, rng) for name in switched if name not in active]
    return replace(policy, slots=(*kept, *added))


def _move_field(policy: Policy, rng: Random) -> Policy:
    return _stepped(policy, rng.choice(list(_RANGES)), rng.choice((-2, -1, 1, 2)))


def _stepped(policy: Policy, name: str, steps: int) -> Policy:
    low, high, step = _RANGES[name]
    value = min(high, max(low, getattr(policy, name) + steps * step))
    return Policy.from_dict({**policy.to_dict(), name: round(value, 5)})


def _random_slot(name: str, rng: Random) -> Slot:
    return Slot(name, rng.randint(2, 6) / 10, rng.randrange(LEVELS))


def _slots(*rows: tuple[str, float, int]) -> tuple[Slot, ...]:
    return tuple(Slot(*row) for row in rows)
