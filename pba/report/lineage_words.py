"""What happened to a member between two rounds, in words."""

from pba.evolution.history import Outcome, Round
from pba.policy.knobs import KNOBS
from pba.policy.policy import Policy
from pba.report.describe import describe_policy


def story_of(rounds: list[Round], member: int, score: str, metric: str) -> str | None:
    """How the member came into the last round, unless it simply went on. `score` is the name of
    what the members are ranked by.
    """
    if len(rounds) < 2:
        return None
    before, last = rounds[-2:]
    outcome = last.members[member]
    own = before.members[member]
    when = f"After epoch {last.start}, member {member}"

    def standing(each: Outcome) -> str:
        if each.scores:
            return f"validation {score} {each.score(metric):.4g}"
        return "idle" if each.is_idle else "failed"

    if before.is_trunk:
        return f"{when} branched from the trunk, with {describe_policy(outcome.policy)}."
    if outcome.is_idle and not own.is_idle:
        best = before.members[before.ranking(metric)[0]]
        return f"{when} ({standing(own)}) stopped. The best had {standing(best)}."
    if outcome.parent == member:
        return None
    donor = before.members[outcome.parent]
    return (
        f"{when} ({standing(own)}) copied member {outcome.parent} ({standing(donor)}), and changed "
        f"{describe_change(donor.policy, outcome.policy)}."
    )


def describe_change(before: Policy, after: Policy) -> str:
    names = [*KNOBS, *dict.fromkeys(use.name for use in before.operations + after.operations)]
    parts = [
        f"{name} from {_level(before, name)} to {_level(after, name)}"
        for name in names
        if before.level(name) != after.level(name)
    ]
    slots = before.numbered_slots()
    for (name, copy), slot in after.numbered_slots().items():
        old = slots.get((name, copy))
        if old and old != slot:
            parts.append(
                f"{name} {copy + 1} from {old.probability:.0%} at level {old.level} "
                f"to {slot.probability:.0%} at level {slot.level}"
            )
    return ", ".join(parts) or "nothing"


def _level(policy: Policy, name: str) -> str:
    level = policy.level(name)
    if isinstance(level, bool):
        return "on" if level else "off"
    return f"{level:.3g}"
