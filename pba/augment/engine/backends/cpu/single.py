"""One image as NumPy holds it, straight to the kernel.

At 32 px the kernel takes as long as three calls into torch, so this makes none.
"""

from ctypes import addressof, c_char

import numpy as np

from pba.augment.engine.backends.cpu.kernel import UNPADDED, augment_images, move_masks, new_scratch
from pba.augment.engine.transforms import all_transforms


def augment_single(
    image: np.ndarray, canvas: tuple[int, int, int, bool], out: np.ndarray, constants: np.ndarray,
    rows: np.ndarray, may_reflect: bool, mask: np.ndarray | None, mask_fill: int,
) -> np.ndarray | None:  # fmt: skip
    """Fill `out`, and return the moved mask. All arrays are contiguous."""
    _, height, width, _ = canvas
    transforms = all_transforms()
    plan = UNPADDED, rows, transforms.rows, may_reflect, new_scratch(height, width)
    addresses = _address(image), _address(out)
    augment_images(*addresses, canvas, out.itemsize, transforms.tables, constants, *plan)
    if mask is None:
        return None
    moved = np.empty_like(mask)
    addresses = _address(mask), _address(moved)
    move_masks(*addresses, (1, height, width), mask.itemsize, mask_fill, *plan)
    return moved


def _address(array: np.ndarray) -> int:
    if array.flags.writeable:
        return addressof(c_char.from_buffer(array.data))  # five times as fast as NumPy's own way
    return array.ctypes.data
