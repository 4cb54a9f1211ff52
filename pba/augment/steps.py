"""Every step that any policy can draw, computed once. A plan names its steps by number."""

from functools import cache
from typing import NamedTuple

import numpy as np

from pba.policy.operations import (
    LEVELS,
    OPERATIONS,
    TRIVIAL_MAGNITUDES,
    Affine,
    Primitive,
    Step,
)

NO_STEP = 0
STEP_WIDTH = 1 + len(Affine._fields)


class Steps(NamedTuple):
    rows: np.ndarray  # (steps, STEP_WIDTH): the primitive, then its values
    affines: np.ndarray  # the Affine of each step, which for most moves nothing
    tables: np.ndarray  # (steps, 256), for the steps that are lookup tables
    at_level: dict[tuple[str, int], int]  # the step of sign +1; that of sign -1 follows it
    trivial: dict[str, int]  # the first of 2 * TRIVIAL_MAGNITUDES steps, signs alternating


@cache
def all_steps() -> Steps:
    steps = [Step(Primitive.NONE)]
    at_level, trivial = {}, {}
    for name, operation in OPERATIONS.items():
        for level in range(LEVELS):
            at_level[name, level] = len(steps)
            steps += [operation.at_level(level, sign) for sign in (1, -1)]
        if operation.trivial:
            trivial[name] = len(steps)
            magnitudes = np.linspace(0, 1, TRIVIAL_MAGNITUDES)
            steps += [operation.trivial(sign * m) for m in magnitudes for sign in (1, -1)]
    rows = np.zeros((len(steps), STEP_WIDTH))
    tables = np.zeros((len(steps), 256), np.uint8)
    for number, step in enumerate(steps):
        rows[number, : 1 + len(step.values)] = step.primitive, *step.values
        if step.table is not None:
            tables[number] = step.table
    affines = np.where(rows[:, :1] == Primitive.AFFINE, rows[:, 1:], Affine())
    return Steps(rows, affines, tables, at_level, trivial)
