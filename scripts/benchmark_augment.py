"""Images per second of the public Augment call and its peers, in one process on the same images.

    python scripts/benchmark_augment.py --device cuda --data FOLDER_OF_PHOTOS

On a CPU the first tables set us beside albumentations: a rotation, brightness, shift, mirror and
cutout for each image, uint8 in and out. In the last ones, ours and the Pillow pipeline run every
slot at probability 0.5 and level 5, then shift, mirror, cutout and normalisation, and the other
peers run one TrivialAugment operation and no more.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

import pba
from pba.core.threads import usable_cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pillow_ops import apply_op

POLICY = pba.Policy.named("standard").with_slots_of(pba.Policy.from_vector([5] * 60))
FILL, MEAN, STD = (125, 122, 113), (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)
OURS = "pba.Augment"
Call = Callable[[], object]
FIRST_CALL = """
import time, torch, pba
augment, start = pba.Augment("trivial"), time.perf_counter()
augment(torch.zeros(3, 32, 32, dtype=torch.uint8))
print(time.perf_counter() - start)
"""


def pillow_pipeline(images: list[Image.Image], rng: random.Random) -> torch.Tensor:
    arrays = []
    for image in images:
        side = image.width
        limit = rng.choices((0, 1, 2), (0.2, 0.3, 0.5))[0]
        slots = list(POLICY.slots)
        while limit and slots:
            name, probability, level = slots.pop(rng.randrange(len(slots)))
            if rng.random() < probability:
                centre = rng.randrange(side), rng.randrange(side)
                image = apply_op(image, name, level, sign=rng.choice((1, -1)), centre=centre)
                limit -= 1
        out = Image.new("RGB", image.size, FILL)
        out.paste(image, (rng.randint(-side // 8, side // 8), rng.randint(-side // 8, side // 8)))
        out = ImageOps.mirror(out) if rng.random() < 0.5 else out
        x, y, half = rng.randrange(side), rng.randrange(side), side // 4
        out.paste(FILL, (x - half, y - half, x + half, y + half))
        arrays.append(np.asarray(out))
    batch = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2).contiguous().float()
    mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    return batch.sub_(mean).div_(std)


def contestants(batch: torch.Tensor, dtype: torch.dtype) -> dict[str, Call]:
    ours = pba.Augment(POLICY, seed=0, fill=FILL, mean=MEAN, std=STD, dtype=dtype)
    zooming = pba.Augment(
        replace(POLICY, zoom=0.08), seed=0, fill=FILL, mean=MEAN, std=STD, dtype=dtype
    )
    side = batch.shape[2]
    sizes = torch.randint(side // 2, side + 1, (len(batch), 2)).to(batch.device)
    pil, rng, trivial = (
        [pba.to_pil(image) for image in batch],
        random.Random(0),
        v2.TrivialAugmentWide(),
    )
    calls: dict[str, Call] = {
        OURS: lambda: ours(batch),
        "pba.Augment, padded batch of mixed sizes": lambda: ours(batch, sizes),
        "pba.Augment, with zoom": lambda: zooming(batch),
        "the same pipeline in Pillow, one core": lambda: pillow_pipeline(pil, rng),
        "torchvision on PIL images, one core": lambda: [trivial(image) for image in pil],
        "torchvision, loop over tensors": lambda: torch.stack([trivial(image) for image in batch]),
        "torchvision, one draw for the batch": lambda: trivial(batch),
        "a bare cast": lambda: batch.to(dtype),
    }
    try:
        from kornia.augmentation.auto import TrivialAugment
    except ImportError:
        print("kornia is left out: install the benchmark extra.", file=sys.stderr)
    else:
        kornia = TrivialAugment()
        calls["kornia, one operation for the batch"] = torch.no_grad()(lambda: kornia(batch / 255))
    return calls


def beside_albumentations(batch: torch.Tensor) -> dict[str, tuple[Call, Call]]:
    """Our call and theirs, for each case."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2

    cv2.setNumThreads(1)

    def peer(interpolation: int, chance: float = 1) -> A.Compose:
        moves = {"rotate": (-15, 15), "translate_percent": (-0.125, 0.125)}
        steps = [
            A.Affine(**moves, interpolation=interpolation, fill=124, p=chance),
            A.RandomBrightnessContrast(0.4, 0, p=chance),
            A.HorizontalFlip(),
            A.CoarseDropout((1, 1), (0.5, 0.5), (0.5, 0.5), fill=124, p=1),
        ]
        return A.Compose(steps, seed=0)

    finish = {"mirror": True, "shift": 1 / 8, "cutout": 1 / 2}
    # Each of two slots fires for 65% of the images; the knobs here act on all of them.
    slots = pba.Augment(
        pba.Policy(slots=[("Rotate", 1, 5), ("Brightness", 1, 7)], **finish), seed=0
    )
    knobs = pba.Augment(pba.Policy(rotate=15, brightness=0.4, share=1, **finish), seed=0)
    nearest, as_often, bilinear = peer(0), peer(0, 0.65), peer(1)
    masks = batch[:, 0] // 32
    arrays = list(batch.permute(0, 2, 3, 1).contiguous().numpy())
    pairs = list(zip(arrays, masks.numpy(), strict=True))

    def theirs_with_masks() -> object:
        return [bilinear(image=image, mask=mask) for image, mask in pairs]

    def theirs(transform: A.Compose) -> Call:
        return lambda: [transform(image=image) for image in arrays]

    return {
        "a batch, nearest": (lambda: slots(batch), theirs(nearest)),
        "the same, theirs also on 65% of the images": (lambda: slots(batch), theirs(as_often)),
        "a batch, bilinear, with masks": (lambda: knobs(batch, masks=masks), theirs_with_masks),
        "one image a call, nearest": (lambda: [slots(image) for image in arrays], theirs(nearest)),
        "one image a call, bilinear, with its mask": (
            lambda: [knobs(image, masks=mask) for image, mask in pairs],
            theirs_with_masks,
        ),
    }


def rates_of(calls: dict, batch: torch.Tensor, repeats: int) -> dict:
    for call in calls.values():
        call()
    # Turn by turn, so that a noisy neighbour slows all alike.
    rounds = [
        {name: seconds_per_call(call, batch.device, 0.4) for name, call in calls.items()}
        for _ in range(repeats)
    ]
    return {name: len(batch) / statistics.median(r[name] for r in rounds) for name in calls}


def report_albumentations(batch: torch.Tensor, repeats: int) -> None:
    cases = beside_albumentations(batch)
    calls = {(name, side): pair[side] for name, pair in cases.items() for side in (0, 1)}
    rates = rates_of(calls, batch, repeats)
    print(f"\n| {batch.shape[2]} px | ours | albumentations | ours is |\n|---|---|---|---|")
    for name in cases:
        ours, theirs = rates[name, 0], rates[name, 1]
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x |")


def report_on_cpu(batch: torch.Tensor, repeats: int) -> None:
    augment, cores = pba.Augment(POLICY, seed=0), usable_cores()

    def on(threads: int) -> None:
        torch.set_num_threads(threads)
        augment(batch)

    rates = rates_of({cores: lambda: on(cores), 1: lambda: on(1)}, batch, repeats)
    print(f"\n{cores} threads against one: {rates[cores] / rates[1]:.2f}x")

    mixed = [torch.zeros(3, 4000, 6000, dtype=torch.uint8), *batch[:31, :, :32, :32]]
    calls = {"list": lambda: augment(mixed), "alone": lambda: [augment(each) for each in mixed]}
    rates = rates_of(calls, batch, repeats)
    ratio = rates["alone"] / rates["list"]
    print(f"A list of one 6000 x 4000 image and 31 small: {ratio:.2f}x the time of one by one")

    with tempfile.TemporaryDirectory() as folder:
        for start in ("first", "next"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "PBA_BACKEND": ""}
            seconds = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            print(f"The first call of the {start} process: {float(seconds):.2f} s")


def seconds_per_call(call: Call, device: torch.device, window: float) -> float:
    """A mean over a window, since a peer that draws once a batch varies a hundredfold."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < window:
        call()
        calls += 1
        if calls % 50 == 0:
            wait()
    wait()
    return (time.perf_counter() - start) / calls


def report_on_cuda(batch: torch.Tensor, calls: dict[str, Call]) -> None:
    from pba.data.catalog import build_catalog
    from pba.models.registry import build_model
    from pba.training.job import plan_job
    from pba.training.step import GraphedStep

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    calls[OURS]()
    extra = torch.cuda.max_memory_allocated() - before - 2 * batch.nbytes
    print(f"Extra device memory: {extra / batch.nbytes:.2f} uint8 copies of the batch")

    start = time.perf_counter()
    pba.Augment(POLICY, seed=0, mean=MEAN, std=STD, dtype=torch.bfloat16)(
        batch[..., 1:, 3:].contiguous()
    )
    torch.cuda.synchronize()
    print(f"First call at a new size: {1000 * (time.perf_counter() - start):.1f} ms")

    size = tuple(batch.shape[2:])
    data = [(image, number % 10) for number, image in enumerate(batch.cpu())]
    config = pba.TrainConfig(data=data, model="compact", image_size=size, batch_size=len(batch))
    job = plan_job(config, build_catalog(config), str(batch.device), threads=1)
    model = build_model("compact", 10, size).to(batch.device, memory_format=torch.channels_last)
    step = GraphedStep(model, job)
    images, labels = calls[OURS](), torch.zeros(len(batch), dtype=torch.int32, device=batch.device)
    alone = seconds_per_call(lambda: step(images, labels, 0), batch.device, 1)
    both = seconds_per_call(lambda: step(calls[OURS](), labels, 0), batch.device, 1)
    print(f"Augmentation's share of a compact network's step: {1 - alone / both:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--data", help="a folder of images; noise by default")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", choices=("albumentations", "others"))
    given = parser.parse_args()
    on_cuda = given.device.type == "cuda"
    os.environ["PBA_BACKEND"] = "triton" if on_cuda else "cpu"
    torch.set_num_threads(1)  # Pillow has one core too
    torch.manual_seed(0)
    shapes = [(128, 32), (256, 224)]
    for count, side in reversed(shapes) if on_cuda else shapes:
        batch = torch.randint(256, (count, 3, side, side), dtype=torch.uint8)
        if given.data:
            images = pba.ImageDataset(given.data, image_size=side)
            batch = torch.stack([images[i % len(images)][0] for i in range(count)])
        batch = batch.to(given.device)
        if not on_cuda and given.only != "others":
            report_albumentations(batch, given.repeats)
        if given.only == "albumentations":
            continue
        calls = contestants(batch, torch.bfloat16 if on_cuda else torch.float32)
        rates = rates_of(calls, batch, given.repeats)
        print(f"\n| {count} x {side} px, {given.device} | images/s | ours is |\n|---|---|---|")
        for name, rate in rates.items():
            print(f"| {name} | {rate:,.0f} | {rates[OURS] / rate:.2f}x |")
        if on_cuda:
            report_on_cuda(batch, calls)
    if not on_cuda and not given.only:
        report_on_cpu(batch, given.repeats)


if __name__ == "__main__":
    main()
