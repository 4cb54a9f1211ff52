"""Small image folders for tests."""

import zlib

import numpy as np
from PIL import Image


def picture(name, size=(16, 16)):
    """Noise that is unique to `name`, on a colour that tells its folder."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    tint = np.random.default_rng(zlib.crc32(name.split("/")[-2:][0].encode())).integers(128, size=3)
    return Image.fromarray((rng.integers(128, size=(*size, 3)) + tint).astype(np.uint8))


def make_folder(root, counts, size=(16, 16)):
    """`counts` maps a relative folder to its number of images. `size` may be a function."""
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            name = f"{folder}/{number}.png"
            picture(name, size(number) if callable(size) else size).save(root / name)
    return root


def splits(train=8, val=4, test=4, classes="ab", names=("train", "val", "test")):
    return {
        f"{split}/{label}": count
        for split, count in zip(names, (train, val, test), strict=True)
        for label in classes
        if count
    }


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
