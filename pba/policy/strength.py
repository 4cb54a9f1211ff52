"""How strong a policy is, and the same policy made gentler or stronger."""

from dataclasses import replace
from typing import Any

from pba.policy.knobs import SEARCHED_KNOBS, knob_named
from pba.policy.policy import Policy

_CLEAN_SHIFT = 1 / 8
_LEAST_SHIFT_TO_CUT = 1 / 24
_MOST_CROPPED = 0.08


def strength(policy: Policy) -> float:
    """The sum of the knobs' strengths, each from 0 to 1. It serves only to order policies."""
    of_knobs = sum(knob.strength(getattr(policy, name)) for name, knob in SEARCHED_KNOBS.items())
    return of_knobs + sum(use.share * use.strength for use in policy.operations)


def scaled_value(name: str, value: float, factor: float) -> float:
    """A knob's value, `factor` times as far from off, within its range."""
    knob = knob_named(name)
    scaled = knob.off + factor * (value - knob.off)
    if knob.most < knob.off:  # zoom counts down
        return round(max(scaled, _MOST_CROPPED), 4)
    return round(min(scaled, knob.most), 4)


def scaled(policy: Policy, factor: float) -> Policy:
    """The policy, `factor` times as strong. Knobs that are all or nothing stay as they are."""
    values: dict[str, Any] = {
        name: scaled_value(name, getattr(policy, name), factor)
        for name, knob in SEARCHED_KNOBS.items()
        if not knob.is_all_or_nothing
    }
    values["operations"] = [
        (name, scaled_value(name, share, factor), scaled_value(name, level, factor))
        for name, share, level in policy.operations
    ]
    return replace(policy, **values)


def clean(policy: Policy) -> Policy:
    """The part of a policy that leaves every pixel as it was: flips and small shifts."""
    return Policy(
        mirror=policy.mirror,
        turn=policy.turn,
        shift=min(policy.shift, _CLEAN_SHIFT),
        reflect=policy.reflect,
        trivial_excludes=policy.trivial_excludes,
    )


def with_smaller_shift(policy: Policy) -> Policy:
    if policy.shift < _LEAST_SHIFT_TO_CUT:
        return policy
    return replace(policy, shift=round(policy.shift / 4, 4))


def is_clean(policy: Policy) -> bool:
    return policy == clean(policy)
