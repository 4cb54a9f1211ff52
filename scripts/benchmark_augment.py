"""Images per second of the public Augment call and its peers, in one process on the same images.

    python scripts/benchmark_augment.py --device cuda --data FOLDER_OF_PHOTOS

Ours and the Pillow pipeline run the same work: every probability 0.5 and level 5, then shift,
mirror, cutout and normalisation. The other peers run one TrivialAugment operation and no more.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

import pba

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pillow_ops import apply_op

POLICY = pba.Policy.named("standard").with_slots_of(pba.Policy.from_vector([5] * 60))
FILL, MEAN, STD = (125, 122, 113), (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)
OURS = "pba.Augment"
Call = Callable[[], object]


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
    ours = pba.Augment(POLICY, fill=FILL, mean=MEAN, std=STD, dtype=dtype)
    zooming = pba.Augment(replace(POLICY, zoom=0.08), fill=FILL, mean=MEAN, std=STD, dtype=dtype)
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
    from pba.models.registry import build_model
    from pba.training.job import Recipe
    from pba.training.step import GraphedStep

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    calls[OURS]()
    extra = torch.cuda.max_memory_allocated() - before - 2 * batch.nbytes
    print(f"Extra device memory: {extra / batch.nbytes:.2f} uint8 copies of the batch")

    start = time.perf_counter()
    pba.Augment(POLICY, mean=MEAN, std=STD, dtype=torch.bfloat16)(batch[..., 1:, 3:].contiguous())
    torch.cuda.synchronize()
    print(f"First call at a new size: {1000 * (time.perf_counter() - start):.1f} ms")

    size = tuple(batch.shape[2:])
    recipe = Recipe(
        model="compact", pretrained=False, image_size=size, resize="crop", epochs=1,
        batch_size=len(batch), eval_batch_size=1, optimizer="sgd", lr=0.05, weight_decay=0,
    )  # fmt: skip
    model = build_model("compact", 10, size).to(batch.device, memory_format=torch.channels_last)
    step = GraphedStep(model, recipe, batch.device, size)
    images, labels = calls[OURS](), torch.zeros(len(batch), dtype=torch.int64, device=batch.device)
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
    given = parser.parse_args()
    on_cuda = given.device.type == "cuda"
    os.environ["PBA_BACKEND"] = "triton" if on_cuda else "torch"
    torch.set_num_threads(1)  # Pillow has one core too
    torch.manual_seed(0)
    for count, side in ((128, 32), (256, 224)):
        batch = torch.randint(256, (count, 3, side, side), dtype=torch.uint8)
        if given.data:
            images = pba.ImageDataset(given.data, image_size=side)
            batch = torch.stack([images[i % len(images)][0] for i in range(count)])
        batch = batch.to(given.device)
        calls = contestants(batch, torch.bfloat16 if on_cuda else torch.float32)
        for call in calls.values():
            call()
        # Turn by turn, so that a noisy neighbour slows all alike.
        rounds = [
            {name: seconds_per_call(call, given.device, 0.4) for name, call in calls.items()}
            for _ in range(given.repeats)
        ]
        rates = {name: count / statistics.median(r[name] for r in rounds) for name in calls}
        print(f"\n| {count} x {side} px, {given.device} | images/s | ours is |\n|---|---|---|")
        for name, rate in rates.items():
            print(f"| {name} | {rate:,.0f} | {rates[OURS] / rate:.2f}x |")
        if on_cuda:
            report_on_cuda(batch, calls)


if __name__ == "__main__":
    main()
