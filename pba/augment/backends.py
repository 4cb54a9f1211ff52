"""Chooses the back end: Triton on CUDA, torch elsewhere and wherever Triton fails."""

import os
import warnings

import torch
from torch import Tensor

from pba.augment import torch_backend
from pba.augment.colours import Colours
from pba.augment.stream import Window
from pba.errors import PBAError

_triton_failed = False


def apply_plan(images: Tensor, sizes: Tensor | None, window: Window, colours: Colours) -> Tensor:
    """PBA_BACKEND=triton or torch forces one, with no fallback: for tests and benchmarks."""
    global _triton_failed
    forced = os.environ.get("PBA_BACKEND", "")
    if forced not in ("", "triton", "torch"):
        raise PBAError(f"PBA_BACKEND must be triton, torch or unset, not {forced!r}.")
    if forced == "triton" or (not forced and _suits_triton(images) and not _triton_failed):
        try:
            from pba.augment import triton_backend

            return triton_backend.apply_plan(images, sizes, window, colours)
        except Exception as error:
            if forced or isinstance(error, torch.OutOfMemoryError):
                raise
            _triton_failed = True
            warnings.warn(
                f"The Triton kernel failed ({type(error).__name__}: {str(error)[:200]}). "
                "Augmenting with torch instead: the same results, more slowly.",
                stacklevel=2,
            )
    return torch_backend.apply_plan(images, sizes, window, colours)


def _suits_triton(images: Tensor) -> bool:
    return images.is_cuda
