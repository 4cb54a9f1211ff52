"""Chooses the back end for a device, checks it on first use, and falls back if it fails."""

import os
import warnings
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import torch

from pba.augment.engine.backends.interface import Apply, Inputs, Outputs
from pba.augment.engine.source_stage import apply_effects
from pba.core.errors import PBAError
from pba.images.conversion import is_picture


class Backend(NamedTuple):
    title: str
    devices: tuple[str, ...]
    module: str  # of this package; it has `apply`
    bends: bool = True  # or it leaves elastic warps to the reference


BACKENDS = {
    "triton": Backend("The Triton kernel", ("cuda",), "triton", bends=False),
    "cpu": Backend("The Numba kernel", ("cpu",), "cpu"),
    "torch": Backend("The reference", (), "reference"),  # it serves every other device
}
REFERENCE = "torch"
NUMBA = "cpu"
CPU = torch.device("cpu")

_chosen: dict[torch.device, str] = {}


@cache
def module(name: str) -> ModuleType:
    """Import a module of this package on first use, since Numba and Triton are slow to import."""
    return import_module(f"{__name__}.{name}")


def load(name: str) -> Apply:
    return module(BACKENDS[name].module).apply


def apply_plan(inputs: Inputs) -> Outputs:
    """The back ends take 8-bit pictures. All else is done in floats."""
    device = inputs.images.device
    is_8_bit = inputs.images.dtype == torch.uint8 and is_picture(inputs.images)
    if not is_8_bit:
        return import_module("pba.augment.engine.deep").apply(inputs)
    if inputs.window.plan.effects:
        count = len(inputs.images)
        effects = inputs.window.effects(count)
        images = apply_effects(inputs.images, inputs.sizes, effects, inputs.batch_size or count)
        is_all = inputs.masks is None and inputs.colours.dtype == torch.uint8
        if is_all and images is not inputs.images and inputs.window.plan.is_blank:
            return Outputs(images, None)
        inputs = inputs._replace(images=images)
    name = name_for(device)
    if name != REFERENCE and (BACKENDS[name].bends or not inputs.window.plan.is_elastic):
        try:
            if device not in _chosen and not _forced(device):
                module("self_check").check(load(name), inputs)
                _chosen[device] = name
            return load(name)(inputs)
        except Exception as error:
            fall_back(device, error)
    return load(REFERENCE)(inputs)


def name_for(device: torch.device) -> str:
    return _forced(device) or _chosen.get(device) or _default(device)


def is_numba_checked() -> bool:
    """Whether Numba serves the CPU, and has passed its check or needs none."""
    return (os.environ.get("PBA_BACKEND") or _chosen.get(CPU)) == NUMBA


def fall_back(device: torch.device, error: Exception) -> None:
    """Leave the device to the reference from now on, if that is the remedy for `error`."""
    if _forced(device) or isinstance(error, torch.OutOfMemoryError | MemoryError):
        raise error
    warnings.warn(
        f"{BACKENDS[name_for(device)].title} failed ({type(error).__name__}: {str(error)[:200]}). "
        "Augmenting with torch instead: the same results, more slowly.",
        stacklevel=3,
    )
    _chosen[device] = REFERENCE


def _default(device: torch.device) -> str:
    for name, backend in BACKENDS.items():
        if device.type in backend.devices:
            return name
    return REFERENCE


def _forced(device: torch.device) -> str | None:
    """PBA_BACKEND forces a back end, unchecked and with no fallback, wherever it can run."""
    name = os.environ.get("PBA_BACKEND")
    if not name:
        return None
    if name not in BACKENDS:
        raise PBAError(f"PBA_BACKEND must be {', '.join(BACKENDS)} or unset, not {name!r}.")
    is_interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if is_interpreted or name in (REFERENCE, _default(device)):
        return name
    return None
