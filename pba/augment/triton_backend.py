"""Applies a plan with a single launch of the Triton kernel."""

from functools import cache

import torch
from torch import Tensor

from pba.augment.colours import Colours, constants
from pba.augment.kernels import augment_kernel
from pba.augment.steps import all_steps
from pba.augment.stream import Window
from pba.images import upload

BLOCK = 1024
# Fused multiply-adds would round differently from Pillow.
LAUNCH_OPTIONS = {"num_warps": 16, "num_stages": 1, "enable_fp_fusion": False}


@cache
def _steps_on(device: torch.device) -> tuple[Tensor, Tensor]:
    return upload(all_steps().rows, device), upload(all_steps().tables, device)


def apply_plan(images: Tensor, sizes: Tensor | None, window: Window, colours: Colours) -> Tensor:
    count, channels, height, width = images.shape
    device = images.device
    if images.is_cuda and device.index != torch.cuda.current_device():
        with torch.cuda.device(device):  # Triton launches on the current device
            return apply_plan(images, sizes, window, colours)
    channels_last = not images.is_contiguous()
    if channels_last:
        images = images.contiguous(memory_format=torch.channels_last)
    if sizes is not None:
        sizes = upload(sizes.numpy(), device) if sizes.is_cpu else sizes.to(device)
    out = torch.empty_like(images, dtype=colours.dtype)
    augment_kernel[(count,)](
        images,
        images if sizes is None else sizes.contiguous(),
        out,
        images.new_empty(count * channels * (2 * height * width + 256)),
        window.plan.on(device),
        *_steps_on(device),
        constants(colours, channels, device),
        window.first,
        height,
        width,
        CHANNELS=channels,
        CHANNELS_LAST=channels_last,
        PADDED=sizes is not None,
        NORMALISE=colours.dtype != torch.uint8,
        BLOCK=BLOCK,
        **LAUNCH_OPTIONS,
    )
    return out
