"""What knobs do, as one matrix for each image. A product of these is a chain of knobs.

A geometric matrix is 2 x 2, and takes (x, y) to where it lands, from the centre and with y down.
A colour matrix is 5 x 5, and acts on (red, green, blue, 1, the image's mean grey).
"""

from itertools import permutations

import numpy as np

# Pillow's L = (19595 R + 38470 G + 7471 B + 32768) >> 16.
LUMA = (19595, 38470, 7471)

_TO_GREY = np.tile(LUMA, (3, 1)) / 65536
_ORDERS = np.eye(3)[list(permutations(range(3)))]


def _matrices(*rows: tuple[np.ndarray | float, ...]) -> np.ndarray:
    entries = np.broadcast_arrays(*(entry for row in rows for entry in row))
    return np.stack(entries, -1).reshape(-1, len(rows), len(rows))


def rotation(degrees: np.ndarray) -> np.ndarray:
    """Anticlockwise rotations."""
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    return _matrices((cos, sin), (-sin, cos))


def tilting(about_x: np.ndarray, about_y: np.ndarray) -> np.ndarray:
    """3 x 3 rotations of a volume about the two axes that lie in its slices, in degrees."""
    turns = np.tile(np.eye(3), (2, len(about_x), 1, 1))
    turns[0, :, 1:, 1:] = rotation(about_x)
    turns[1, :, ::2, ::2] = rotation(about_y)
    return turns[0] @ turns[1]


def scaling(x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    return _matrices((x, 0), (0, x if y is None else y))


def shearing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Shear along x and then along y, which keeps areas and can never flatten the image."""
    return _matrices((1, x), (y, 1 + x * y))


def _colour(mixing: np.ndarray, offset: float = 0, of_mean: np.ndarray | float = 0) -> np.ndarray:
    matrix = np.zeros((*mixing.shape[:-2], 5, 5))
    matrix[..., :3, :3] = mixing
    matrix[..., :3, 3] = offset
    matrix[..., :3, 4] = of_mean
    matrix[..., 3, 3] = matrix[..., 4, 4] = 1
    return matrix


def contrast(factor: np.ndarray) -> np.ndarray:
    return _colour(factor[:, None, None] * np.eye(3), of_mean=1 - factor[:, None])


def brightness(factor: np.ndarray) -> np.ndarray:
    return _colour(factor[:, None, None] * np.eye(3))


def saturation(factor: np.ndarray) -> np.ndarray:
    return _colour(_TO_GREY + factor[:, None, None] * (np.eye(3) - _TO_GREY))


def hue(turns: np.ndarray) -> np.ndarray:
    """A rotation about the grey axis. A third of a turn takes red to green."""
    cos = np.cos(2 * np.pi * turns)
    sin = np.sin(2 * np.pi * turns)
    shared = (1 - cos) / 3
    twist = sin / np.sqrt(3)
    own = shared + cos
    ahead = shared + twist
    behind = shared - twist
    return _colour(_matrices((own, behind, ahead), (ahead, own, behind), (behind, ahead, own)))


def channel_order(number: np.ndarray) -> np.ndarray:
    """Permutations of the channels, by their numbers from 0 to 5. Number 0 changes nothing."""
    return _colour(_ORDERS[number])


def white_balance(red: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Scale red and blue. An image of one channel takes green's row, and so stays as it is."""
    return _colour(_matrices((red, 0, 0), (0, 1, 0), (0, 0, blue)))


def recolouring(mixing: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Mix the channels about the colour `before`, which becomes `after`."""
    matrix = _colour(mixing)
    matrix[:, :3, 3] = after - mixing @ before
    # The mean grey follows, as it does for an image whose mean colour is a shade of `before`.
    luma = _TO_GREY[0]
    gain = mixing.sum(2) @ luma
    matrix[:, 4, 3] = after @ luma - gain * (before @ luma)
    matrix[:, 4, 4] = gain
    return matrix


GREY = _colour(_TO_GREY)
INVERT = _colour(-np.eye(3), offset=255)
