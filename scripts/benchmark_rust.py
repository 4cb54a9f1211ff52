"""Images per second of `Augment` beside augrs-py, the fastest peer on a CPU, and on two threads.

    python scripts/benchmark_rust.py FOLDER_OF_PHOTOS

Every image gets a bilinear rotation, brightness, a shift, a mirror and a cutout, uint8 in and out.
"""

import argparse
import hashlib
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import augrs
import numpy as np
import torch

import pba

Call = Callable[[], object]

IMAGES = 48
POLICY = pba.Policy(rotate=15, brightness=0.4, share=1, mirror=True, shift=1 / 8, cutout=1 / 2)
WINDOW = 0.1  # seconds


def peer(**options: object) -> augrs.Compose:
    half = (0.5, 0.5)
    steps = [
        augrs.Affine(rotate=(-15, 15), translate_percent=(-1 / 8, 1 / 8), fill=124, p=1),
        augrs.RandomBrightnessContrast(0.4, 0, p=1),
        augrs.HorizontalFlip(),
        augrs.CoarseDropout(
            num_holes_range=(1, 1), hole_height_range=half, hole_width_range=half, fill=124, p=1
        ),
    ]
    return augrs.Compose(steps, seed=0, **options)


def cases(batch: torch.Tensor) -> dict[str, tuple[Call, Call]]:
    """Our call and theirs."""
    ours = pba.Augment(POLICY, seed=0)
    theirs = peer()
    with_boxes = peer(bbox_params=augrs.BboxParams(format="pascal_voc", label_fields=["labels"]))
    images = list(batch.permute(0, 2, 3, 1).contiguous().numpy())
    mask = images[0][..., 0] // 32
    boxes = np.array([[0.1, 0.2, 0.6, 0.7]] * 4, np.float32) * batch.shape[2]

    def each(call: Callable[[np.ndarray], object]) -> Call:
        def all_of_them() -> None:
            for image in images:
                call(image)

        return all_of_them

    their_boxes = each(lambda image: with_boxes(image=image, bboxes=boxes, labels=[0] * 4))
    return {
        "A batch": (lambda: ours(batch), lambda: theirs.augment_batch(images, num_threads=1)),
        "One image a call": (each(ours), each(lambda image: theirs(image=image))),
        "with its mask": (
            each(lambda image: ours(image, masks=mask)),
            each(lambda image: theirs(image=image, mask=mask)),
        ),
        "with four boxes": (each(lambda image: ours(image, boxes=boxes)), their_boxes),
        "the same, called as albumentations is": (
            each(lambda image: ours(image=image, bboxes=boxes, labels=[0] * 4)),
            their_boxes,
        ),
    }


def seconds(call: Call) -> float:
    start = time.perf_counter()
    count = 0
    while time.perf_counter() - start < WINDOW:
        call()
        count += 1
    return (time.perf_counter() - start) / count


def race(one: Call, other: Call, repeats: int) -> tuple[float, float]:
    """The median seconds of each, timed in turn so that a noisy neighbour slows both alike."""
    one()
    other()
    rounds = [(seconds(one), seconds(other)) for _ in range(repeats)]
    first, second = map(statistics.median, zip(*rounds, strict=True))
    return first, second


def report_threads(batch: torch.Tensor, repeats: int) -> None:
    augment = pba.Augment(POLICY, seed=0)

    def on(threads: int) -> None:
        torch.set_num_threads(threads)
        augment(batch)

    one, two = race(lambda: on(1), lambda: on(2), repeats)
    print(f"Two threads against one, on a batch at {batch.shape[2]} px: {one / two:.2f}x")

    halves = [bytes(batch.numel() // 2)] * 2
    with ThreadPoolExecutor(2) as pool:
        one, two = race(
            lambda: list(map(hashlib.sha256, halves)),
            lambda: list(pool.map(hashlib.sha256, halves)),
            repeats,
        )
    print(f"A bare loop that hashes as many bytes: {one / two:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--repeats", type=int, default=11)
    given = parser.parse_args()
    os.environ["PBA_BACKEND"] = "cpu"
    torch.set_num_threads(1)

    batches = {}
    for side in (32, 224, 512):
        photos = pba.ImageDataset(given.photos, image_size=side)
        batches[side] = torch.stack([photos[n % len(photos)][0] for n in range(IMAGES)])
    rows: dict[str, list[str]] = {}
    for batch in batches.values():
        for name, calls in cases(batch).items():
            ours, theirs = race(*calls, given.repeats)
            rows.setdefault(name, []).append(f"{IMAGES / ours:,.0f} ({theirs / ours:.1f}x)")
    print("| | " + " | ".join(f"{side} px" for side in batches) + " |")
    for name, cells in rows.items():
        print(f"| {name} | " + " | ".join(cells) + " |")
    report_threads(batches[224], given.repeats)


if __name__ == "__main__":
    main()
