"""The whole pipeline in Numba, one image after the other. The arithmetic is the reference's.

An image goes back and forth between two scratch copies that stay in the processor's cache. Scratch
begins with a table for each channel, and has a vector to spare on either side of a copy.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from pba.augment.engine import elastic, plan
from pba.augment.engine.backends.cpu import bending, bilinear, colour, warping
from pba.augment.engine.backends.cpu.colour import TABLE_WORDS
from pba.augment.engine.backends.cpu.packing import OPTIONS, Canvas, Frame, inline, pack, unpack
from pba.augment.engine.backends.cpu.simd import LANES
from pba.augment.engine.backends.cpu.warping import (
    IDENTITY,
    fill_box,
    map_of,
    nearest,
    share_of,
    square,
)
from pba.augment.engine.plan import Column
from pba.policy import matrices, operations
from pba.policy.operations import Primitive

UNPADDED = np.zeros((0, 2), np.int64)  # in the place of the images' sizes


class _QuickCache(FunctionCache):
    """A cache that loads without the compiler's imports, which take half of a start."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():  # on Windows, of processes that share it
            return self._load_overload(signature, context)


def entry(function: Callable[..., None]) -> Any:
    """Compile `function` on first use, and keep it beside this file or in the user's cache."""
    # Numba would miss a change in the modules whose constants and code are compiled in.
    sources = [Path(str(module.__file__)) for module in (elastic, plan, matrices, operations)]
    sources += sorted(Path(__file__).parent.glob("*.py"))
    function.__qualname__ += hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]
    compiled = njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # there is nowhere to write
        compiled._cache = _QuickCache(function)
    return compiled


@inline
def _frame(height: int, width: int) -> Frame:
    return height, width, (width + LANES - 1) // LANES * LANES


def new_scratch(height: int, width: int) -> np.ndarray:
    return np.empty(TABLE_WORDS + 2 * height * (width + LANES) + 5 * LANES, np.int32)


@inline
def _copies(scratch: np.ndarray, canvas: Frame) -> tuple[int, int, int]:
    """The addresses of the tables, and of two copies that begin on a cache line."""
    tables: Any = np.intp(scratch.ctypes.data)
    first = (tables + 4 * (TABLE_WORDS + LANES) + 63) // 64 * 64
    return tables, first, first + 4 * (canvas[0] * canvas[2] + LANES)


@inline
def _goes_from_warp_to_finish(row: np.ndarray) -> bool:
    has_transform = row[Column.TRANSFORM.value] > 0 or row[Column.TRANSFORM + 1] > 0
    return not (has_transform or row[Column.BLUR.value] > 0 or row[Column.NOISE.value] > 0)


@entry
def augment_images(
    images: int, out: int, canvas: Canvas, item_size: int, transform_tables: np.ndarray,
    constants: np.ndarray, sizes: np.ndarray, rows: np.ndarray, transforms: np.ndarray,
    may_reflect: bool, scratch: np.ndarray, fields: np.ndarray | None,
) -> None:  # fmt: skip
    """Augment one image for each of `rows`. Without `fields`, no elastic warp is compiled."""
    channels = canvas[0]
    whole = _frame(canvas[1], canvas[2])
    tables, image, spare = _copies(scratch, whole)
    fill = 0
    for channel in range(3):
        fill |= int(constants[0, channel % channels]) << 8 * channel
    for number in range(len(rows)):
        row = rows[number]
        start = number * channels * canvas[1] * canvas[2]
        frame = _frame(sizes[number, 0], sizes[number, 1]) if len(sizes) else whole
        reflects = may_reflect and row[Column.REFLECT.value] > 0
        shorter = min(frame[0], frame[1])
        if frame[0] < whole[0] or frame[1] < whole[1]:
            pack(images + start, canvas, image, whole)
            unpack(image, whole, out + start * item_size, canvas, item_size, constants)
        pack(images + start, canvas, image, frame)

        finish = warping.finish_map(row, frame)
        side = share_of(row[Column.CUTOUT.value], shorter)
        cutout = square(frame, side, row[Column.CUTOUT_XY.value], row[Column.CUTOUT_XY + 1])

        if row[Column.RECOLOURED.value]:
            colour.recolour(image, frame, row, channels)
        if row[Column.WARPED.value]:
            shown = (0, 0, frame[1], frame[0])
            hidden = warping.NO_BOX
            warp = map_of(row[Column.WARP.value :], frame)
            if not reflects and _goes_from_warp_to_finish(row):
                warp = warping.with_finish(warp, finish)
                shown = warping.covered_by(finish, frame)
                hidden = warping.NO_BOX if row[Column.ELASTIC.value] else cutout
                finish = IDENTITY
            bilinear.warp(image, spare, frame, warp, fill, reflects, shown, hidden, tables)
            warping.fill_around(spare, frame, shown, fill)
            image, spare = spare, image
        if row[Column.BLUR.value]:
            colour.blur(image, spare, frame, int(row[Column.BLUR.value]))
            image, spare = spare, image
        if row[Column.NOISE.value]:
            colour.noise(
                image,
                frame,
                int(row[Column.NOISE.value]),
                int(row[Column.NOISE_SEED.value]),
                channels,
            )
        for nth in range(2):
            transform = int(row[Column.TRANSFORM + nth])
            primitive = int(transforms[transform, 0])
            value = transforms[transform, 1]
            if primitive == Primitive.AFFINE:
                nearest(
                    image, spare, frame, map_of(transforms[transform, 1:], frame), fill, np.bool_(0)
                )
                image, spare = spare, image
            elif primitive == Primitive.BLEND_BLUR:
                colour.sharpen(image, spare, frame, value)
                image, spare = spare, image
            elif primitive == Primitive.BOX:
                at = Column.BOX_XY + 2 * nth
                box = square(frame, 2 * share_of(value, shorter), row[at], row[at + 1])
                fill_box(image, frame, box, fill)
            elif primitive == Primitive.TABLE:
                for grey in range(256):
                    scratch[grey] = transform_tables[transform, grey]
                colour.look_up(image, frame, tables, np.intp(0))
            elif primitive == Primitive.EQUALIZE or primitive == Primitive.STRETCH:
                colour.tables_from_histogram(scratch, (image - tables) // 4, frame, primitive)
                colour.look_up(image, frame, tables, np.intp(4 * 256))
            elif primitive != Primitive.NONE:
                colour.blend(image, frame, primitive, value)
        if finish != IDENTITY:
            nearest(image, spare, frame, finish, fill, reflects)
            image, spare = spare, image
        if fields is not None and row[Column.ELASTIC.value]:
            bending.bend(image, spare, frame, fields[number], fill, reflects, tables)
            image, spare = spare, image
        fill_box(image, frame, cutout, fill)
        unpack(image, frame, out + start * item_size, canvas, item_size, constants)


@entry
def move_masks(
    masks: int, out: int, shape: tuple[int, int, int], item_size: int, fill: int, sizes: np.ndarray,
    rows: np.ndarray, transforms: np.ndarray, may_reflect: bool, scratch: np.ndarray,
    fields: np.ndarray | None,
) -> None:  # fmt: skip
    """An image of indices goes through the maps, and then says where each plane's values lie."""
    planes, height, width = shape
    whole = _frame(height, width)
    _, indices, spare = _copies(scratch, whole)
    for number in range(len(rows)):
        row = rows[number]
        frame = _frame(sizes[number, 0], sizes[number, 1]) if len(sizes) else whole
        reflects = may_reflect and row[Column.REFLECT.value] > 0
        warping.trace(indices, frame, map_of(row[Column.WARP.value :], frame), width, reflects)
        for nth in range(3):
            map = warping.finish_map(row, frame)
            if nth < 2:
                transform = transforms[int(row[Column.TRANSFORM + nth])]
                map = (
                    map_of(transform[1:], frame)
                    if int(transform[0]) == Primitive.AFFINE
                    else IDENTITY
                )
            if map != IDENTITY:
                nearest(indices, spare, frame, map, np.intp(-1), reflects and nth == 2)
                indices, spare = spare, indices
        if fields is not None and row[Column.ELASTIC.value]:
            bending.bend_indices(indices, spare, frame, fields[number], reflects)
            indices, spare = spare, indices
        for plane in range(number * planes, (number + 1) * planes):
            start = plane * height * width * item_size
            warping.read_at(indices, frame, masks + start, out + start, width, item_size, fill)
