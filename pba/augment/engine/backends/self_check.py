"""Runs a back end beside the reference on a tiny batch that takes every path of a kernel."""

import numpy as np
import torch

from pba.augment.engine.backends import reference
from pba.augment.engine.backends.interface import Apply, Inputs, dense
from pba.augment.engine.plan import Column, sample_plan
from pba.augment.engine.stream import Plan, Window
from pba.augment.engine.transforms import all_transforms
from pba.policy.knobs import KNOBS
from pba.policy.operations import Primitive
from pba.policy.policy import Policy

_SIDE = 35  # more pixels than a kernel takes at once, and an odd number


def every_path(count: int, rng: np.random.Generator, is_elastic: bool = False) -> np.ndarray:
    """A plan in which every knob is on, and the primitives take turns."""
    knobs: dict[str, float] = {}
    for name, knob in KNOBS.items():
        if isinstance(knob.off, bool):
            knobs[name] = True
        else:
            knobs[name] = (2 * knob.off + knob.most) / 3
    del knobs["borrow"]  # to a back end, one more colour matrix
    knobs["elastic"] *= is_elastic
    rows = sample_plan(Policy.from_dict(knobs), count, rng)
    primitives = all_transforms().rows[:, 0]
    for number, row in enumerate(rows):
        for nth in range(2):
            wanted = (number + nth * (1 + number // len(Primitive))) % len(Primitive)
            row[Column.TRANSFORM + nth] = rng.choice(np.flatnonzero(primitives == wanted))
    rows[:, Column.REFLECT] = rng.integers(2, size=count)
    return rows


def check(apply: Apply, like: Inputs) -> None:
    """The batch is of the kind of `like`, so the code that is checked is the code that will run."""
    rng = np.random.default_rng(0)
    count = len(Primitive)
    shape = (count, like.images.shape[1], _SIDE, _SIDE)
    images = torch.from_numpy(rng.integers(20, 220, shape, np.uint8))
    _, channels_last = dense(like.images)
    if channels_last:
        images = images.contiguous(memory_format=torch.channels_last)
    rows = every_path(count, rng, like.window.plan.is_elastic)
    tiny = like._replace(images=images, window=Window(Plan(rows)))
    if like.sizes is not None:
        sizes = torch.from_numpy(rng.integers(_SIDE // 2, _SIDE + 1, (count, 2)))
        tiny = tiny._replace(sizes=sizes.to(like.sizes.dtype))
    if like.masks is not None:
        tiny = tiny._replace(masks=images[:, :1].to(like.masks.dtype))

    device = like.images.device
    masks = None if tiny.masks is None else tiny.masks.to(device)
    found = apply(tiny._replace(images=images.to(device), masks=masks))
    for ours, theirs in zip(found, reference.apply(tiny), strict=True):
        if theirs is not None and (ours is None or not torch.equal(ours.cpu(), theirs)):
            raise RuntimeError("its pixels differ from the reference's")
