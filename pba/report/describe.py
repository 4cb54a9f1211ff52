"""Policies and schedules in words. A percentage is a share of the images."""

from pba.policy.chances import operation_shares
from pba.policy.knobs import KNOBS
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule


def describe_policy(policy: Policy) -> str:
    knobs = {name: value for name, value in policy.knobs().items() if name != "trivial"}
    parts = [name for name, value in knobs.items() if value is True]
    parts += [f"{name} {level:.3g} on {share:.0%}" for name, share, level in policy.operations]
    for name, value in knobs.items():
        if KNOBS[name].is_share:
            parts.append(f"{name} {value:.0%}")
        elif value is not True:
            on = f" on {policy.share:.0%}" if KNOBS[name].group else ""
            parts.append(f"{name} {value:.3g}{on}")
    if policy.trivial:
        but = f" (without {', '.join(policy.trivial_excludes)})" if policy.trivial_excludes else ""
        parts.append(f"TrivialAugment {policy.trivial:.0%}{but}")
    slotted = {slot.operation for slot in policy.slots if slot.probability and policy.trivial < 1}
    for name, share in sorted(operation_shares(policy).items(), key=lambda pair: -pair[1]):
        if name in slotted:
            levels = " or ".join(map(str, policy.levels(name)))
            at_level = f" at level {levels}" if levels else ""
            parts.append(f"{name} {share:.1%}{at_level}")
    return ", ".join(parts) or "no augmentation"


def describe_stages(schedule: Schedule) -> list[tuple[str, str]]:
    """(epochs, policy) for each stage."""
    return [
        (span_name(schedule, start, end), describe_policy(policy))
        for start, end, policy in schedule.spans()
    ]


def span_name(schedule: Schedule, start: int, end: int) -> str:
    if len(schedule.stages) == 1:
        return "all epochs"
    return f"epoch {start}" if end == start + 1 else f"epochs {start}-{end - 1}"
