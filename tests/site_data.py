"""Pictures of shapes, and the same kind as other cameras would show them, made with Pillow."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import pba


def picture(rng, shape, colour=None):
    """A ring or a cross on a textured ground."""
    ground = rng.integers(70, 150) + rng.integers(-12, 12, 3) + rng.normal(0, 5, (32, 32, 1))
    image = Image.fromarray(ground.clip(0, 255).astype(np.uint8))
    x, y, reach = *rng.integers(12, 20, 2), rng.integers(6, 11)
    colour = colour or tuple(rng.integers(170, 230, 3))
    pen = ImageDraw.Draw(image)
    if shape == "ring":
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), outline=colour, width=4)
    else:
        pen.line((x - reach, y, x + reach, y), colour, 3)
        pen.line((x, y - reach, x, y + reach), colour, 3)
    return image


def noisy(image):
    rng = np.random.default_rng(np.asarray(image).sum())
    return Image.fromarray((image + rng.normal(0, 18, (32, 32, 3))).clip(0, 255).astype(np.uint8))


def sketched(image):
    edges = image.convert("L").filter(ImageFilter.SMOOTH).filter(ImageFilter.FIND_EDGES)
    return ImageOps.invert(edges.point(lambda level: 255 * (level > 70))).convert("RGB")


def through_a_tube(image):
    opening = Image.new("L", image.size)
    ImageDraw.Draw(opening).ellipse((0, 0, 31, 31), 255)
    black = Image.new("RGB", image.size)
    return Image.composite(image, black, opening.filter(ImageFilter.GaussianBlur(4)))


CAMERAS = {
    "same": lambda image: image,
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.2)),
    "blue": lambda image: image.convert("RGB", (0.7, 0, 0, 0, 0, 0.9, 0, 0, 0, 0, 1, 25)),
    "yellow": lambda image: image.convert("RGB", (1, 0, 0, 60, 0, 1, 0, 50, 0, 0, 0.4, 0)),
    "dark": lambda image: image.point(lambda level: level // 2),
    "negative": ImageOps.invert,
    "noisy": noisy,
    "sketched": sketched,
    "tube": through_a_tube,
}


def pictures(count, seed, camera="same", shapes=("ring", "cross")):
    rng = np.random.default_rng(seed)
    return [CAMERAS[camera](picture(rng, shapes[n % len(shapes)])) for n in range(count)]


def stacked(images):
    return torch.stack(list(map(pba.to_tensor, images)))


def saved(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        image.save(folder / f"{chr(97 + number % 26)}{number}.png")
    return folder


def labelled(folder, count, seed, camera="same"):
    for number, shape in enumerate(("ring", "cross")):
        saved(folder / shape, pictures(count, [seed, number], camera, [shape]))
    return folder


def home(folder):
    for seed, (split, count) in enumerate({"train": 50, "val": 25, "test": 10}.items()):
        labelled(folder / split, count, 100 + seed)
    return folder
