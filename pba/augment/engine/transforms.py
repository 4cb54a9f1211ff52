"""Every operation at every strength and sign, computed once. A plan names them by number."""

from functools import cache
from typing import NamedTuple

import numpy as np

from pba.policy.operations import (
    LEVELS,
    OPERATIONS,
    TRIVIAL_MAGNITUDES,
    Affine,
    Primitive,
    Transform,
)

NO_TRANSFORM = 0
TRANSFORM_WIDTH = 1 + len(Affine._fields)


class Transforms(NamedTuple):
    rows: np.ndarray  # (transforms, TRANSFORM_WIDTH): the primitive, then its values
    affines: np.ndarray  # the Affine of each transform, which for most moves nothing
    tables: np.ndarray  # (transforms, 256), for the transforms that are lookup tables
    at_level: dict[tuple[str, int], int]  # the transform of sign +1; that of sign -1 follows it
    trivial: dict[str, int]  # the first of 2 * TRIVIAL_MAGNITUDES transforms, signs alternating


@cache
def all_transforms() -> Transforms:
    transforms = [Transform(Primitive.NONE)]
    at_level = {}
    trivial = {}
    for name, operation in OPERATIONS.items():
        for level in range(LEVELS):
            at_level[name, level] = len(transforms)
            transforms += [operation.at_level(level, sign) for sign in (1, -1)]
        if operation.trivial:
            trivial[name] = len(transforms)
            for magnitude in np.linspace(0, 1, TRIVIAL_MAGNITUDES):
                transforms += [operation.trivial(sign * magnitude) for sign in (1, -1)]
    rows = np.zeros((len(transforms), TRANSFORM_WIDTH))
    tables = np.zeros((len(transforms), 256), np.uint8)
    for number, transform in enumerate(transforms):
        rows[number, : 1 + len(transform.values)] = transform.primitive, *transform.values
        if transform.table is not None:
            tables[number] = transform.table
    affines = np.where(rows[:, :1] == Primitive.AFFINE, rows[:, 1:], Affine())
    return Transforms(rows, affines, tables, at_level, trivial)
