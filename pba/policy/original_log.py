"""The policy logs of the original PBA (github.com/arcelien/pba)."""

import ast
import json
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.policy.policy import Policy, whole_number

# Python's parser needs hundreds of bytes of memory for each byte of a literal.
_MAX_LINE_LENGTH = 100_000
_ROW_SHAPE = "[trial, donor, trial's epoch, donor's epoch, old policy, new policy]"


class _Row(NamedTuple):
    trial: str
    donor: str
    donor_epoch: int
    old: Policy
    new: Policy


def read_original_log(text: str, epochs: int, base: Policy) -> list[tuple[int, Policy]]:
    """Return (start epoch, policy) pairs, each policy being `base` with the logged slots."""
    rows: list[_Row] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = _parse_row(line.strip())
        except PBAError as error:
            raise PBAError(f"line {number}: {error}") from None
        if rows and rows[-1].trial != row.donor:
            rows.clear()  # what came before belongs to weights that were overwritten
        rows.append(row)

    stages = [(0, rows[0].old)]
    for row in rows:
        if row.donor_epoch >= epochs:
            raise PBAError(
                f"the log has a change at epoch {row.donor_epoch}, so its search ran for more "
                f"than {epochs} epochs. Give its length with --schedule-epochs or epochs=."
            )
        while stages and stages[-1][0] >= row.donor_epoch:
            stages.pop()  # the copy went back to weights from before that stage
        stages.append((row.donor_epoch, row.new))
    return [(start, base.with_slots_of(policy)) for start, policy in stages]


def _parse_row(line: str) -> _Row:
    row = _parse_literal(line) if len(line) <= _MAX_LINE_LENGTH else None
    if not isinstance(row, list | tuple) or len(row) != 6:
        raise PBAError(f"expected a row of a policy log: {_ROW_SHAPE}.")
    trial, donor, _, donor_epoch, old, new = row
    donor_epoch = whole_number("The donor's epoch", donor_epoch, 0, 10**9)
    return _Row(str(trial), str(donor), donor_epoch, _parse_policy(old), _parse_policy(new))


def _parse_literal(line: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(line)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _parse_policy(value: Any) -> Policy:
    if isinstance(value, dict):
        if "hp_policy" not in value:
            raise PBAError("a policy given as a dict needs the key 'hp_policy'.")
        value = value["hp_policy"]
    return Policy.from_vector(value)
