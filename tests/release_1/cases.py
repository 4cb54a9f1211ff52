"""What make.py had release 1 do, and what the tests ask of today's code."""

import hashlib

import numpy as np
import torch
from PIL import Image

import pba

_TINY = ["photos", "--model", "networks:tiny", "--device", "cpu", "--threads", "1"]
SEARCH = ["search", *_TINY, "--population", "4", "--epochs", "24", "--interval", "3"]
SEARCH += ["--forbid", "rotate", "invert"]
TRAIN = ["train", *_TINY, "--schedule", "search", "--epochs", "40"]
COMPARE = ["compare", *_TINY, "--schedule", "search", "--epochs", "3", "--seeds", "2"]
COMPARE += ["--concurrency", "1"]
MODELS = ["compact", "compact-narrow", "wrn-16-2", "shake-shake-32", "pyramidnet-272"]

_SLOTS = pba.Policy.from_vector([5, 7] * 30).slots
BUSY = pba.Policy(
    zoom=0.3, slots=_SLOTS, trivial=0.3, shift=0.2, mirror=True, turn=True, cutout=0.35
)
STAGED = pba.Schedule(6, [(0, pba.Policy.named("standard")), (2, BUSY)])


def noise(*shape):
    """From a hash, so that no library's random stream takes part."""
    raw = hashlib.shake_128(repr(shape).encode()).digest(int(np.prod(shape)))
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8).view(shape) // 2 + 40


def augmented(device="cpu"):
    """The pixels of seeded policies, by name."""
    batch, grey = noise(24, 3, 13, 13).to(device), noise(12, 1, 9, 21).to(device)
    pixels = {
        name: pba.Augment(name, seed=3)(batch[:8])
        for name in ("standard", "trivial", "trivial-unflipped", "trivial-zoom")
    }
    pixels["busy"] = pba.Augment(BUSY, seed=2**40)(batch)
    pixels["grey"] = pba.Augment(BUSY, fill=30)(grey)
    pixels["padded"] = pba.Augment(BUSY)(grey, torch.tensor([[9, 9], [4, 21], [7, 2]] * 4))
    pixels["flattened"] = pba.Augment(STAGED, flatten=True)(batch[:12])
    pixels["normalised"] = pba.Augment(BUSY, mean=(0.5, 0.4, 0.3), std=0.25)(batch[:2])
    staged = pba.Augment(STAGED, seed=5)
    staged.set_epoch(7, epochs=12)
    pixels["second-call"] = [staged(batch[:4]) for _ in range(2)][1]
    array = noise(11, 14, 3).numpy()
    mixed = [batch[0], grey[0], array, grey[1, 0], Image.fromarray(array)]
    for number, image in enumerate(pba.Augment(BUSY, seed=1)(mixed)):
        pixels[f"list-{number}"] = image
    return {
        name: np.asarray(image.cpu() if isinstance(image, torch.Tensor) else image)
        for name, image in pixels.items()
    }


def weight_layout(model):
    """A saved model loads only into a network with these names and shapes."""
    layout = [(name, tuple(tensor.shape)) for name, tensor in model.state_dict().items()]
    return hashlib.sha256(repr(layout).encode()).hexdigest()[:16]
