"""Runs a plan that a test wrote out, on a named back end."""

from multiprocessing import get_all_start_methods

import numpy as np
import pytest
import torch
from PIL import Image

from pba.augment.engine.backends import load
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.colours import Colours
from pba.augment.engine.stream import Plan, Window

FILL = (125, 122, 113)
REFERENCE, NUMBA = ("torch", "cpu"), ("cpu", "cpu")
START_METHODS = [name for name in ("fork", "spawn") if name in get_all_start_methods()]
TRITON = ("triton", "cuda" if torch.cuda.is_available() else "cpu")
BACKENDS = [
    pytest.param(REFERENCE, id="torch"),
    pytest.param(NUMBA, id="cpu"),
    pytest.param(TRITON, id="triton"),
    pytest.param(("torch", "cuda"), id="torch-cuda", marks=pytest.mark.gpu),
]


def inputs_of(images, rows, sizes=None, fill=FILL, **normalisation):
    return Inputs(images, Window(Plan(rows)), Colours.checked(fill, **normalisation), sizes)


def run(backend, images, rows, sizes=None, **colours):
    name, device = backend
    return load(name)(inputs_of(images.to(device), rows, sizes, **colours)).images.cpu()


def run_with_masks(backend, images, masks, rows, sizes=None, **options):
    name, device = backend
    inputs = inputs_of(images.to(device), rows, sizes)._replace(masks=masks.to(device), **options)
    return [tensor.cpu() for tensor in load(name)(inputs)]


def noise(height, width, mode="RGB"):
    pixels = np.random.default_rng(height * width).beta(2, 3, (height, width, 3)) * 230 + 9
    return Image.fromarray(pixels.astype(np.uint8)).convert(mode)
