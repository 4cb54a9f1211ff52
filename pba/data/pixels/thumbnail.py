"""The tiny grey picture by which an image is known again after it was saved anew."""

import math

import numpy as np
from PIL import Image

SIDE = 12
# A JPEG that is decoded any smaller has its last, partial block stretched too far.
LEAST_DECODED_SIDE = 128
_HEAVY_NOISE = 5  # grey levels; a camera's is mostly less
_MOST_GROWTH = 1.7  # at half the size, noise is as strong as before, and a texture stronger


def thumbnail_of(image: Image.Image) -> np.ndarray:
    small = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
    return np.asarray(small).ravel()


def noise_in_thumbnail(image: Image.Image) -> float:
    """The deviation that heavy noise leaves in the thumbnail, or 0 if the image has none."""
    width, height = (min(side, LEAST_DECODED_SIDE) // 4 * 4 for side in image.size)
    if not width or not height:
        return 0
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    grey = np.asarray(image.crop((left, top, left + width, top + height)).convert("L"), np.int16)
    noise = _finest_detail(grey)
    if noise < _HEAVY_NOISE:
        return 0
    pairs = grey[::2] + grey[1::2]
    if _finest_detail(pairs[:, ::2] + pairs[:, 1::2]) / 2 > _MOST_GROWTH * noise:
        return 0
    return noise * min(1, 2 / 3 * SIDE / math.sqrt(image.width * image.height))


def _finest_detail(grey: np.ndarray) -> float:
    """Donoho and Johnstone's estimate of noise, without areas that are clipped and so have none."""
    across = grey[:, ::2] - grey[:, 1::2]
    diagonal = np.abs(across[::2] - across[1::2])
    unclipped = diagonal[diagonal > 0]
    return float(np.median(unclipped)) / 2 / 0.6745 if 3 * unclipped.size > diagonal.size else 0
