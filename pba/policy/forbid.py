"""Keeps what the user has forbidden out of a policy."""

from collections.abc import Iterable
from dataclasses import replace

from pba.errors import PBAError, suggest
from pba.policy.operations import OPERATIONS
from pba.policy.policy import Policy

_FIELDS = ("zoom", "trivial", "shift", "mirror", "turn", "cutout")


def forbidden_names(words: Iterable[str]) -> tuple[str, ...]:
    """Case matters only for `cutout`, the final box, and `Cutout`, the operation."""
    known = (*_FIELDS, *OPERATIONS)
    names = set()
    for word in words:
        matches = [word] if word in known else [n for n in known if n.lower() == word.lower()]
        if not matches:
            raise PBAError(f"--forbid does not know {word!r}. {suggest(word, known)}")
        names.update(matches)
    return tuple(sorted(names))


def without(policy: Policy, forbidden: tuple[str, ...]) -> Policy:
    if not forbidden:
        return policy
    operations = [name for name in forbidden if name in OPERATIONS]
    return replace(
        policy,
        slots=tuple(
            slot._replace(probability=0, level=0) if slot.operation in operations else slot
            for slot in policy.slots
        ),
        trivial_excludes=(*policy.trivial_excludes, *operations),
        **{name: getattr(Policy(), name) for name in forbidden if name in _FIELDS},
    )
