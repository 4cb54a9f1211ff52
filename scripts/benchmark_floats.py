"""Float batches and volumes on one core, beside torchtransform and MONAI.

    python scripts/benchmark_floats.py

Every image gets a rotation, a scale, a shift, a flip and a gain, and in half of the rows an elastic
warp, with one linear resampling. Its mask moves along. Each figure is the median of short runs that
take turns.
"""

import argparse
from collections.abc import Callable
from statistics import median

import torch
import torchtransform as tt
from monai import transforms as mt
from timing import seconds

import pba

SHAPES = {
    "64 x 3 x 32 x 32": (64, 3, 32, 32),
    "16 x 3 x 224 x 224": (16, 3, 224, 224),
    "32 x 12 x 64 x 64": (32, 12, 64, 64),
    "8 x 1 x 32 x 48 x 32": (8, 1, 32, 48, 32),
    "2 x 1 x 96 x 96 x 96": (2, 1, 96, 96, 96),
}
Run = Callable[[], object]


def ours(images: torch.Tensor, masks: torch.Tensor, elastic: float) -> Run:
    policy = pba.Policy(
        rotate=20, scale=0.2, shift=0.1, mirror=True, brightness=0.2, elastic=elastic, share=1
    )
    augment = pba.Augment(policy, seed=0, fill=0)
    return lambda: augment(images, masks=masks)


def torchtransform(images: torch.Tensor, masks: torch.Tensor, elastic: float) -> Run:
    shifts = dict.fromkeys("xyz"[: images.ndim - 2], (-0.1, 0.1))
    steps = [tt.Rotate((-20, 20)), tt.Scale((1 / 1.2, 1.2)), tt.Translate(**shifts, relative=True)]
    if elastic:
        side = images.shape[-1]
        steps.append(tt.ElasticWarp(elastic * side / 2, spacing=side / 3))
    augment = tt.Compose(*steps, tt.HorizontalFlip(), tt.Brightness((0.8, 1.2)))
    return lambda: augment(images, tt.Mask(masks[:, None]))


def monai(images: torch.Tensor, masks: torch.Tensor, elastic: float) -> Run | None:
    if images.ndim < 5:
        return None
    moves = {
        "keys": ("image", "mask"),
        "prob": 1,
        "rotate_range": [0.35] * 3,
        "scale_range": [0.2] * 3,
        "translate_range": [0.1 * side for side in images.shape[2:]],
        "mode": ("bilinear", "nearest"),
        "padding_mode": "zeros",
        "spatial_size": images.shape[2:],
    }
    warp = mt.RandAffined(**moves, cache_grid=True)
    if elastic:
        warp = mt.Rand3DElasticd(**moves, sigma_range=(5, 7), magnitude_range=(50, 150))
    flip = mt.RandFlipd(("image", "mask"), 0.5, 2)
    augment = mt.Compose([warp, flip, mt.RandScaleIntensityd("image", 0.2, 1)])
    samples = [
        {"image": image, "mask": mask[None]} for image, mask in zip(images, masks, strict=True)
    ]
    return lambda: [augment(sample) for sample in samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    print("| Images a second | Elastic | Ours | torchtransform | MONAI |\n|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        images = torch.rand(shape, device=device)
        masks = (images[:, 0] > 0.5).to(torch.uint8)
        for elastic in (0, 0.05):
            made = (make(images, masks, elastic) for make in (ours, torchtransform, monai))
            runs = list(filter(None, made))
            turns = [[seconds(run) for run in runs] for _ in range(6)][1:]  # the first compiles
            own, *others = map(median, zip(*turns, strict=True))
            cells = [f"{len(images) / each:,.0f} ({each / own:.1f}x)" for each in others]
            cells = [name, "yes" if elastic else "no", f"{len(images) / own:,.0f}", *cells, ""][:5]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
