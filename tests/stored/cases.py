"""What the releases were asked to store. The archives name this module: its names must stay."""

import hashlib
import json
import math
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

import pba

# Release 3 recorded another site by its absolute path. In its archive, this stands for the folder.
MADE_IN = "/project"

_ALONE = ["--device", "cpu", "--threads", "1"]
_TINY = ["photos", "--model", "networks:tiny", *_ALONE]
_SERIAL = ["--concurrency", "1"]
_OPERATION = ["--operation", "stored.cases:dust"]
_TRAIN = ["train", *_TINY, "--schedule", "search", "--epochs", "40"]
_COMPARE = ["compare", *_TINY, "--schedule", "search", "--epochs", "3", *_SERIAL]


def _training(data, model, schedule="colour"):
    return ["train", data, "--model", model, *_ALONE, "--schedule", schedule, "--epochs", "8"]


# For each release, the command that wrote each finished run folder.
FINISHED = {
    1: {
        "search": [
            *["search", *_TINY, "--population", "4", "--epochs", "24", "--interval", "3"],
            *["--forbid", "rotate", "invert"],
        ],
        "train": _TRAIN,
        "compare": [*_COMPARE, "--seeds", "2"],
    },
    2: {
        # Without --population, which then meant 16.
        "search": ["search", *_TINY, "--epochs", "20", "--forbid", "invert", *_SERIAL],
        "train": _TRAIN,
        "compare": [*_COMPARE, "--seeds", "1"],
    },
    3: {
        "screen": ["screen", *_TINY, "--epochs", "200", "--batch-size", "8", *_OPERATION],
        "search": [
            *["search", *_TINY, "--epochs", "24", "--batch-size", "4", "--forbid", "invert"],
            *_SERIAL,
        ],
        "train": _TRAIN,
        "compare": [*_COMPARE, "--seeds", "1"],
        "search-site": ["search", *_TINY, "--val-data", "elsewhere", "--epochs", "8", *_SERIAL],
        "train-site": ["train", *_TINY, "--schedule", "search-site", "--epochs", "8"],
        "train-operation": [*_training("photos", "networks:tiny", "by-hand.json"), *_OPERATION],
        "train-segmentation": _training("segmentation", "networks:tiny_for_masks"),
        "train-multilabel": _training("multilabel/labels.csv", "networks:tiny"),
        "train-regression": _training("regression/labels.csv", "networks:tiny"),
        "train-text": _training("text/labels.csv", "networks:tiny_for_text"),
        "train-detection": _training("detection", "stored.cases:detector", "yolo"),
        "train-own-task": [
            *["train", "photos", "--task", "stored.cases:Sorting", *_ALONE],
            *["--schedule", "mild", "--epochs", "8"],
        ],
    },
}

_BUSY = pba.Policy(
    zoom=0.3,
    slots=pba.Policy.from_vector([5, 7] * 30).slots,
    trivial=0.3,
    shift=0.2,
    mirror=True,
    turn=True,
    cutout=0.35,
)
_COLOURS = pba.Policy(
    contrast=0.4,
    brightness=0.3,
    saturation=0.6,
    hue=0.1,
    channel_order=0.3,
    grey=0.2,
    tint=0.2,
    invert=0.3,
    blur=0.8,
    noise=0.05,
    share=0.8,
)
_SHAPES = pba.Policy(
    zoom=0.5,
    shear=0.2,
    scale=0.3,
    shrink=0.2,
    rotate=40,
    reflect=True,
    shift=0.15,
    mirror=True,
    turn=True,
    cutout=0.2,
    trivial=0.3,
)
_SOURCES = pba.Policy(stain=0.2, defocus=0.05, motion_blur=0.1, gamma=0.5, jpeg=0.7, share=0.9)
_BOXES = pba.Policy(rotate=30, ellipse=True, shift=0.4, mosaic=0.5)
_DUSTY = pba.Policy(mirror=True, stain=0.1, operations=[("dust", 0.75, 0.5)])

# For each release, the schedule of its augment.pickle.
STAGED = {
    1: pba.Schedule(6, [(0, pba.Policy.named("standard")), (2, _BUSY)]),
    2: pba.Schedule(6, [(0, _COLOURS), (2, _SHAPES)]),
    3: pba.Schedule(6, [(0, _SHAPES), (2, _SOURCES), (5, _COLOURS)]),
}
# The seed and the run's epochs of each pickled Augment. Releases 1 and 2 kept only the first.
PICKLES = {"augment": (9, 6), "augment-operation": (4, 12), "augment-options": (5, 6)}
# Release 3 saved each under its name.
BY_HAND = {
    "by-hand.json": pba.Schedule(4, [(0, _DUSTY), (3, _SOURCES)]),
    "for-boxes.json": pba.Schedule(10, [(0, _BOXES), (9, pba.Policy(mirror=True))]),
}


def dust(images, strength):
    specks = torch.rand(images.shape, device=images.device) < 0.05 * strength
    return images.masked_fill(specks, 0)


def detector(num_classes):
    from torchvision.models.detection.anchor_utils import AnchorGenerator
    from torchvision.models.detection.fcos import FCOS, FCOSHead

    backbone = nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    return FCOS(
        backbone,
        num_classes,
        min_size=32,
        max_size=32,
        anchor_generator=AnchorGenerator(((8,),), ((1.0,),)),
        head=FCOSHead(4, 1, num_classes, num_convs=0),
        score_thresh=0.01,
    )


class Sorting(pba.Task):
    def model(self):
        return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 3))

    def loss(self, model, images, targets):
        return F.cross_entropy(model(images), targets)

    def score(self, model, images, targets):
        return model(images).argmax(1) != targets


def noise(*shape):
    """Bytes from a hash, so that no library's random stream takes part."""
    raw = hashlib.shake_128(repr(shape).encode()).digest(math.prod(shape))
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8).view(shape) // 2 + 40


def new_augment(release, name, seed):
    if name == "augment":
        return pba.Augment(STAGED[release], seed, fill=7)
    if name == "augment-operation":
        return pba.Augment(BY_HAND["by-hand.json"], seed, operations=[dust])
    return pba.Augment(
        pba.Policy(rotate=30, shift=0.4, contrast=0.3),
        seed,
        mean=(0.5, 0.4, 0.3),
        std=(0.2, 0.25, 0.3),
        dtype=torch.float16,
        mask_fill=255,
        min_visibility=0.6,
        bbox_format="coco",
    )


def augment_of(release, name):
    """The module that the release kept in NAME.pickle: one batch into its fourth epoch."""
    seed, epochs = PICKLES[name]
    augment = new_augment(release, name, seed)
    augment.set_epoch(3, epochs=epochs)
    augment(noise(4, 3, 8, 8))
    return augment


def own_code_of(run):
    """Names the run's own model or task again, as its user must."""
    path = Path(run) / "model.safetensors" if Path(run).is_dir() else run
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["pba"])
    if ":" not in card["model"] or card["model"].startswith("timm:"):
        return {}
    return {"task" if card.get("task") == "own" else "model": card["model"]}


def outputs_of(run):
    model = pba.load_model(run, **own_code_of(run))
    with torch.no_grad():
        return model(noise(2, 3, *(model.image_size or (16, 16)))).numpy()


def write_model(path, header, shapes):
    """A model file with made-up weights, for a network that is too large to keep."""
    weights = {}
    for name, shape in shapes.items():
        values = (noise(math.prod(shape)).view(shape) - 103.5) / 64  # from -1 to 1
        if name.endswith("num_batches_tracked"):
            weights[name] = torch.tensor(0)
        elif len(shape) > 1:
            weights[name] = values * math.sqrt(3 / math.prod(shape[1:]))
        elif name.endswith(("weight", "running_var")):
            weights[name] = 1 + values / 4
        else:
            weights[name] = values / 8
    save_file(weights, path, {"pba": header})
