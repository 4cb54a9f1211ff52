"""Applies a plan with a single launch of the Triton kernel."""

from functools import cache

import torch
from torch import Tensor

from pba.augment.engine.backends.interface import Inputs, Outputs, dense
from pba.augment.engine.backends.triton.kernel import augment_kernel
from pba.augment.engine.colours import constants_on
from pba.augment.engine.transforms import all_transforms
from pba.images.devices import upload

BLOCK = 1024
# Fused multiply-adds would round differently from Pillow.
LAUNCH_OPTIONS = {"num_warps": 16, "num_stages": 1, "enable_fp_fusion": False}


@cache
def _transforms_on(device: torch.device) -> tuple[Tensor, Tensor]:
    return upload(all_transforms().rows, device), upload(all_transforms().tables, device)


def apply(inputs: Inputs) -> Outputs:
    device = inputs.images.device
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        with torch.cuda.device(device):  # Triton launches on the current device
            return apply(inputs)
    images, channels_last = dense(inputs.images)
    count, channels, height, width = images.shape
    sizes = inputs.sizes
    if sizes is not None:
        sizes = upload(sizes.numpy(), device) if sizes.is_cpu else sizes.to(device)
    out = torch.empty_like(images, dtype=inputs.colours.dtype)
    masks = inputs.masks
    moved = None
    if masks is not None:
        masks = masks.contiguous()
        moved = torch.empty_like(masks)
    augment_kernel[(count,)](
        images,
        images if sizes is None else sizes.contiguous(),
        images if masks is None else masks,
        out,
        out if moved is None else moved,
        images.new_empty(count * channels * (2 * height * width + 256)),
        inputs.window.plan.on(device),
        *_transforms_on(device),
        constants_on(inputs.colours, channels, device),
        inputs.window.first,
        height,
        width,
        0 if masks is None else masks.shape[1],
        inputs.mask_fill,
        int(inputs.may_reflect),
        CHANNELS=channels,
        CHANNELS_LAST=channels_last,
        PADDED=sizes is not None,
        MASKS=masks is not None,
        NORMALISE=out.dtype != torch.uint8,
        BLOCK=BLOCK,
        **LAUNCH_OPTIONS,
    )
    return Outputs(out, moved)
