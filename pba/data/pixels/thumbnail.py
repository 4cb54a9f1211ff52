"""The tiny grey picture by which an image is known again after it was saved anew."""

import numpy as np
from PIL import Image

SIDE = 12
# A JPEG that is decoded any smaller has its last, partial block stretched too far.
LEAST_DECODED_SIDE = 128


def thumbnail_of(image: Image.Image) -> np.ndarray:
    small = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
    return np.asarray(small).ravel()
