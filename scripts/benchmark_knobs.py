"""Each knob alone, beside its fastest peer among albumentations, augrs-py and variopinta.

    python scripts/benchmark_knobs.py FOLDER_OF_PHOTOS [--knobs gamma jpeg] [--side 224]

One core, uint8 in and out, and the knob acts on every image; mirror and turn on half. We get a
batch, and each peer gets the images in the way that is fastest for it.
"""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks the network for news

import albumentations
import augrs
import cv2
import numpy as np
import torch
import variopinta as V
from timing import seconds

import pba

IMAGES = 48
Call = Callable[[], object]
_HOLE = {
    "num_holes_range": (1, 1),
    "hole_height_range": (0.25, 0.25),
    "hole_width_range": (0.25, 0.25),
}
_NO_JITTER = {"brightness": (1, 1), "contrast": (1, 1), "saturation": (1, 1), "hue": (0, 0)}
LEVELS = {
    "stain": 0.2, "defocus": 0.03, "motion_blur": 0.1, "gamma": 0.5, "jpeg": 0.7, "band_gain": 0.1,
    "contrast": 0.35, "brightness": 0.35, "saturation": 0.5, "hue": 0.05, "channel_order": 1,
    "grey": 1, "tint": 0.1, "invert": 1, "zoom": 0.5, "shear": 0.1, "scale": 0.25, "shrink": 0.2,
    "rotate": 20, "blur": 1, "noise": 0.04, "shift": 1 / 8, "mirror": True, "turn": True,
    "elastic": 0.05, "cutout": 0.25, "vignetting": 0.75,
}  # fmt: skip


def jitter(knob: str) -> dict[str, tuple[float, float]]:
    centre = _NO_JITTER[knob][0]
    return _NO_JITTER | {knob: (centre - LEVELS[knob], centre + LEVELS[knob])}


def like_albumentations(knob: str, side: int) -> list[list[tuple[str, dict]]]:
    """Each way to do it, as the names and arguments of transforms. augrs-py has some of them."""
    odd = 2 * round(LEVELS["motion_blur"] * side / 2) - 1
    gains = {"multiplier": (0.9, 1.1), "per_channel": True}
    ways = {
        "stain": [("HEStain", {})],
        "defocus": [("Defocus", {"radius": (1, max(1, round(0.03 * side)))})],
        "motion_blur": [("MotionBlur", {"blur_limit": (3, max(3, odd))})],
        "vignetting": [("Illumination", {"mode": mode}) for mode in ("corner", "gaussian")],
        "gamma": [("RandomGamma", {"gamma_limit": (67, 150)})],
        "jpeg": [("ImageCompression", {"quality_range": (33, 100)})],
        "band_gain": [("MultiplicativeNoise", gains)],
        "contrast": [("ColorJitter", jitter("contrast"))],
        "brightness": [
            ("ColorJitter", jitter("brightness")),
            ("RandomBrightnessContrast", {"brightness_limit": 0, "contrast_limit": 0.35}),
        ],
        "saturation": [("ColorJitter", jitter("saturation"))],
        "hue": [("ColorJitter", jitter("hue"))],
        "channel_order": [("ChannelShuffle", {})],
        "grey": [("ToGray", {})],
        "tint": [("MultiplicativeNoise", gains), ("RGBShift", {})],
        "invert": [("InvertImg", {})],
        "zoom": [("RandomResizedCrop", {"size": (side, side), "scale": (0.5, 1)})],
        "shear": [("Affine", {"shear": (-6, 6)})],
        "scale": [("Affine", {"scale": (0.8, 1.25), "keep_ratio": True})],
        "shrink": [("Affine", {"scale": (0.8, 1)})],
        "rotate": [("Affine", {"rotate": (-20, 20)})],
        "blur": [("GaussianBlur", {"blur_limit": (3, 3)})],
        "noise": [("GaussNoise", {"std_range": (0, 0.04)})],
        "shift": [("Affine", {"translate_percent": (-1 / 8, 1 / 8), "interpolation": 0})],
        "mirror": [("HorizontalFlip", {"p": 0.5})],
        "elastic": [("ElasticTransform", {"alpha": 50, "sigma": 10, "approximate": True})],
        "cutout": [("CoarseDropout", _HOLE)],
    }
    if knob == "turn":
        return [[("VerticalFlip", {"p": 0.5}), ("Transpose", {"p": 0.5})]]
    return [[way] for way in ways[knob]]


def in_variopinta(knob: str, side: int) -> object | None:
    if knob in _NO_JITTER:
        return V.ColorJitter(**{f"{name}_range": each for name, each in jitter(knob).items()})
    still = {"degrees_range": (0, 0)}
    ways = {
        "grey": V.Grayscale(),
        "invert": V.Invert(),
        "zoom": V.RandomResizedCrop(height=side, width=side, area_range=(0.5, 1)),
        "shear": V.Affine(**still, shear_x_range=(-6, 6), shear_y_range=(-6, 6)),
        "scale": V.Affine(**still, scale_range=(0.8, 1.25)),
        "shrink": V.Affine(**still, scale_range=(0.8, 1)),
        "rotate": V.Affine(degrees_range=(-20, 20)),
        "blur": V.GaussianBlur(kernel_size=3),
        "noise": V.GaussianNoise(std_range=(0, 10)),
        "shift": V.Affine(
            **still, translate_max_fraction=(1 / 8, 1 / 8), interpolation=V.Interpolation.NEAREST
        ),
        "mirror": V.HorizontalFlip(),
        "elastic": V.GridDistortion(),
        "cutout": V.CoarseDropout(**_HOLE, p=1),
    }
    return ways.get(knob)


def peers(knob: str, images: list[np.ndarray]) -> Iterator[tuple[str, Call]]:
    side = len(images[0])
    for way in like_albumentations(knob, side):
        for library in (albumentations, augrs):
            if all(hasattr(library, name) for name, _ in way):
                steps = [getattr(library, name)(**{"p": 1} | given) for name, given in way]
                whole = library.Compose(steps, seed=0)
                yield library.__name__, lambda whole=whole: [whole(image=each) for each in images]
                if library is augrs:
                    yield "augrs", lambda whole=whole: whole.augment_batch(images, num_threads=1)
    step = in_variopinta(knob, side)
    if step:
        pipeline = V.Pipeline([step], seed=0).compile()
        yield "variopinta", lambda: [pipeline(each) for each in images]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--knobs", nargs="+", choices=LEVELS, default=list(LEVELS))
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--device", default="cpu", help="ours; the peers stay on the CPU")
    given = parser.parse_args()
    os.environ["PBA_BACKEND"] = "cpu" if given.device == "cpu" else "triton"
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    photos = pba.ImageDataset(given.photos, image_size=given.side)
    batch = torch.stack([photos[number % len(photos)][0] for number in range(IMAGES)])
    images = [np.ascontiguousarray(image) for image in batch.permute(0, 2, 3, 1).numpy()]
    batch = batch.to(given.device)
    print("| Knob | Ours, in images a second | The peers | Ours is |\n|---|---|---|---|")
    for knob in given.knobs:
        ours = pba.Augment(pba.Policy(share=1).with_level(knob, LEVELS[knob]), seed=0)
        names, calls = zip(
            ("ours", lambda ours=ours: ours(batch)), *peers(knob, images), strict=True
        )
        rounds = [list(map(seconds, calls)) for _ in range(1 + given.repeats)][1:]
        own, *others = map(statistics.median, zip(*rounds, strict=True))
        best: dict[str, float] = {}
        for taken, name in sorted(zip(others, names[1:], strict=True)):
            best.setdefault(name, taken)
        fastest = min(others)
        rates = ", ".join(f"{name} {IMAGES / taken:,.0f}" for name, taken in best.items())
        cells = f"`{knob}`", f"{IMAGES / own:,.0f}", rates
        print(f"| {' | '.join(cells)} | {fastest / own:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
