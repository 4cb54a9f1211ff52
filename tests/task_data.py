"""Tiny data sets for each task, whose labels can be told from the pixels."""

import csv

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SPLIT_OF = ["train"] * 4 + ["val", "test"]


def scene(number, size=(24, 32)):
    """A red and a green box on dark noise, and its mask of 0, 1 and 2."""
    rng = np.random.default_rng(number)
    mask = np.zeros(size, np.uint8)
    for value in (1, 2):
        top, left = (rng.integers(side // 2) for side in size)
        mask[top : top + size[0] // 2 - value, left : left + size[1] // 2 - value] = value
    pixels = rng.integers(60, size=(*size, 3)) + np.array([[0] * 3, [190, 0, 0], [0, 190, 0]])[mask]
    return Image.fromarray(pixels.astype(np.uint8)), mask


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)


def scenes(root, count=36, image="{split}/images/{n}.png", mask="{split}/masks/{n}.png", **options):
    spell, size = options.get("spell", lambda m: m), options.get("size", lambda n: (24, 32))
    for n in range(count):
        picture, classes = scene(n + options.get("first", 0), size(n))
        save(picture, root / image.format(split=SPLIT_OF[n % 6], n=n))
        save(spell(classes), root / mask.format(split=SPLIT_OF[n % 6], n=n))
    return root


def table(root, header, make, count=72):
    """`make(n)` gives an image and its cells."""
    root.mkdir(parents=True, exist_ok=True)
    with (root / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "split", *header])
        for n in range(count):
            image, cells = make(n)
            save(image, root / f"images/{n}.png")
            writer.writerow([f"images/{n}.png", SPLIT_OF[n % 6], *cells])
    return root / "labels.csv"


def _glowing(n, colour):
    noise = np.random.default_rng(n).integers(40, size=(16, 16, 3))
    return (noise + colour).astype(np.uint8)


def tagged(root, count=72):
    def make(n):
        flags = np.random.default_rng(n).integers(2, size=3)
        return _glowing(n, 200 * flags), flags

    return table(root, ["red", "green", "=blue"], make, count)


def measured(root):
    def make(n):
        red, blue = np.random.default_rng(n).integers(200, size=2)
        return _glowing(n, [red, 0, blue]), [1000 + red / 10, -blue / 7]

    return table(root, ["heat", "cold"], make)


def written(root):
    def make(n):
        rng = np.random.default_rng(n)
        text = "".join(rng.choice(list("ox-"), rng.integers(1, 4)))
        image = Image.fromarray(rng.integers(30, size=(32, 16 * len(text), 3), dtype=np.uint8))
        for place, letter in enumerate(text):
            ImageDraw.Draw(image).text(
                (16 * place + 2, 2), letter, "white", ImageFont.load_default(22)
            )
        return image, [text]

    return table(root, ["text"], make)


MAKERS = {"segmentation": scenes, "multilabel": tagged, "regression": measured, "text": written}
