"""Keeps what the user has forbidden out of a policy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pba.core.errors import PBAError
from pba.core.wording import in_a_row, suggest
from pba.policy.knobs import KNOBS, RGB_KNOBS
from pba.policy.operations import OPERATIONS
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule


def forbidden_names(words: Iterable[str], own: Iterable[str] = ()) -> tuple[str, ...]:
    """A knob and the operations that do the same go together, under the operations' names.

    So case matters only for `cutout`, the final box, and `Cutout`, the operation. `own` are the
    names of the user's operations.
    """
    known = (*KNOBS, *OPERATIONS, *dict.fromkeys(own))
    names: set[str] = set()
    for word in words:
        plain = word.lower().replace("-", "_")
        matches = [word] if word in known else [n for n in known if n.lower() == plain]
        if not matches and plain != "none":
            raise PBAError(f"--forbid does not know {word!r}. {suggest(word, known)}")
        for name in matches:
            if name in KNOBS and KNOBS[name].operations:
                names.update(KNOBS[name].operations)
            else:
                names.add(name)
    return tuple(sorted(names))


NEED_RGB = forbidden_names(RGB_KNOBS)


def lack_of_rgb(schedule: Schedule, images: str, policy_name: str | None) -> str:
    """Says what a named policy goes without on such images. Any other schedule is refused."""
    needs = in_a_row(schedule.rgb_needs)
    if policy_name:
        return f"On {images}, `{policy_name}` goes without {needs}."
    raise PBAError(
        f"The schedule has {needs}, which cannot act on {images}: that needs red, green and blue. "
        f"Give --forbid {' '.join(schedule.rgb_needs)}, or take that out of the schedule."
    )


def forbidden_knobs(forbidden: Iterable[str]) -> list[str]:
    names = set(forbidden)
    return [name for name, knob in KNOBS.items() if names & {name, *knob.operations}]


def without(policy: Policy, forbidden: Sequence[str]) -> Policy:
    if not forbidden:
        return policy
    operations = [name for name in forbidden if name in OPERATIONS]
    off: dict[str, Any] = {name: KNOBS[name].off for name in forbidden_knobs(forbidden)}
    slots = []
    for slot in policy.slots:
        if slot.operation in operations:
            slot = slot._replace(probability=0, level=0)
        slots.append(slot)
    excludes = (*policy.trivial_excludes, *operations)
    uses = tuple(use for use in policy.operations if use.name not in forbidden)
    return replace(policy, slots=tuple(slots), trivial_excludes=excludes, operations=uses, **off)


def schedule_without(schedule: Schedule, forbidden: Sequence[str]) -> Schedule:
    changes = ((start, without(policy, forbidden)) for start, policy in schedule.stages)
    return Schedule.from_changes(schedule.epochs, changes, schedule.source)
