"""What make.py had release 2 do, and what the tests ask of today's code."""

import numpy as np
import torch
from release_1.cases import noise

import pba

_ALONE = ["--device", "cpu", "--threads", "1"]
_TINY = ["photos", "--model", "networks:tiny", *_ALONE]
# Without --population, which then meant 16.
SEARCH = ["search", *_TINY, "--epochs", "20", "--forbid", "invert", "--concurrency", "1"]
TRAIN = ["train", *_TINY, "--schedule", "search", "--epochs", "40"]
COMPARE = ["compare", *_TINY, "--schedule", "search", "--epochs", "3", "--seeds", "1"]
COMPARE += ["--concurrency", "1"]
# For each of the other tasks: its data, and a network with few weights.
TASKS = {
    "segmentation": ("segmentation", "networks:tiny_for_masks"),
    "multilabel": ("multilabel/labels.csv", "networks:tiny"),
    "regression": ("regression/labels.csv", "networks:tiny"),
    "text": ("text/labels.csv", "networks:tiny_for_text"),
}
MODELS = {
    "unet": "segmentation",
    "unet-narrow": "segmentation",
    "ctc": "text",
    "ctc-narrow": "text",
}

COLOURS = pba.Policy(
    contrast=0.4, brightness=0.3, saturation=0.6, hue=0.1, channel_order=0.3, grey=0.2, tint=0.2,
    invert=0.3, blur=0.8, noise=0.05, share=0.8,
)  # fmt: skip
SHAPES = pba.Policy(
    zoom=0.5, shear=0.2, scale=0.3, shrink=0.2, rotate=40, reflect=True, shift=0.15, mirror=True,
    turn=True, cutout=0.2, trivial=0.3,
)  # fmt: skip
STAGED = pba.Schedule(6, [(0, COLOURS), (2, SHAPES)])


def training_of(task):
    data, model = TASKS[task]
    return ["train", data, "--model", model, *_ALONE, "--schedule", "colour", "--epochs", "8"]


def outputs_of(run):
    model = pba.load_model(run)
    with torch.no_grad():
        return model(noise(2, 3, *model.image_size)).numpy()


def augmented(device="cpu"):
    """The pixels and targets of seeded policies, by name."""
    batch = noise(12, 3, 13, 13).to(device)
    found = {
        name: pba.Augment(name, seed=3)(batch[:6])
        for name in ("colour", "mild", "mild-unflipped", "words")
    }
    found["colours"] = pba.Augment(COLOURS, seed=1)(batch)
    masks = noise(12, 13, 13).to(device) % 4
    found["shapes"], found["masks"] = pba.Augment(SHAPES, mask_fill=255)(batch, masks=masks)
    boxes = torch.tensor([[[2.0, 3, 9, 11]]] * 12)
    points = torch.tensor([[[4.0, 7]]] * 12)
    moved = pba.Augment(SHAPES, seed=2)(batch, boxes=boxes, keypoints=points)
    found["unreflected"], found["boxes"], found["points"] = moved
    return {name: np.asarray(value.cpu()) for name, value in found.items()}
