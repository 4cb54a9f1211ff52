"""What a lens, a stain or a codec did to an image. These run in torch, before any back end.

Each takes images or volumes, as uint8 or as floats from 0 to 1, a level for each image, and six
uniform draws from 0 to 1 for each.
"""

import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine.plan import more_draws
from pba.images.conversion import through_8_bits
from pba.images.devices import upload

Effect = Callable[[Tensor, np.ndarray, np.ndarray], Tensor]

# Ruifrok and Johnston 2001: the optical densities of haematoxylin, eosin and DAB.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_WEIGHT_STEPS = 16  # a filter's weights are whole numbers, so that its sums are exact
WORST_QUALITY = 5


def gamma(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    exponents = (1 + levels) ** (2 * draws[:, 0] - 1)
    if images.is_floating_point():
        return images.clamp(min=0) ** _for_each(exponents, images)
    tables = (255 * (np.arange(256) / 255) ** exponents[:, None]).round().astype(np.uint8)
    return upload(tables, images.device).gather(1, images.flatten(1).long()).view(images.shape)


def defocus(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    radii = (levels * draws[:, 0] * min(images.shape[-2:]))[:, None, None]
    ys, xs = _offsets(radii.max())
    return _filtered(images, radii + 1 - np.hypot(xs, ys))


def motion_blur(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    reaches = (levels * draws[:, 0] * min(images.shape[-2:]) / 2)[:, None, None]
    angles = np.pi * draws[:, 1, None, None]
    ys, xs = _offsets(reaches.max() + 1)
    along = np.abs(xs * np.cos(angles) + ys * np.sin(angles))
    across = np.abs(ys * np.cos(angles) - xs * np.sin(angles))
    return _filtered(images, (reaches + 1 - along).clip(0, 1) * (1 - across).clip(0, 1))


def band_gain(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    gains = 1 + levels[:, None] * (2 * more_draws(draws[:, 0], images.shape[1]) - 1)
    return _like(images * _for_each(gains, images), images)


def jpeg(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    if images.is_floating_point():
        return through_8_bits(lambda pixels: jpeg(pixels, levels, draws), images)
    qualities = 100 - (100 - WORST_QUALITY) * levels * draws[:, 0]
    pixels = images.permute(0, 2, 3, 1).cpu().numpy().copy()
    for image, quality in zip(pixels, qualities.round().astype(int).tolist(), strict=True):
        file = io.BytesIO()
        Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).save(
            file, "JPEG", quality=quality
        )
        image[:] = np.atleast_3d(np.asarray(Image.open(file)))
    return upload(pixels, images.device).permute(0, 3, 1, 2)


def stain(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    """Tellez et al. 2018: each stain's amount gets a factor and an offset."""
    if images.shape[1] != 3:
        return images
    changes = levels[:, None] * (2 * draws - 1)
    mixing = np.linalg.inv(_STAINS) * (1 + changes[:, None, :3]) @ _STAINS
    offsets = changes[:, 3:] / 2 @ _STAINS
    white = 1 if images.is_floating_point() else 255
    densities = -(images.clamp(min=white / 255) / white).log()
    changed = upload(offsets.astype(np.float32), images.device)[:, :, None, None]
    for channel in range(3):  # not as a matrix product, which autocast would coarsen
        weights = upload(mixing[:, channel].astype(np.float32), images.device)
        changed = changed + weights[:, :, None, None] * densities[:, channel, None]
    return _like(white * (-changed).exp(), images)


EFFECTS: dict[str, Effect] = {
    effect.__name__: effect for effect in (stain, defocus, motion_blur, gamma, jpeg, band_gain)
}


def _for_each(values: np.ndarray, images: Tensor) -> Tensor:
    """Values for each image, or for each of its bands, shaped to broadcast over the images."""
    on_device = upload(values.astype(np.float32), images.device)
    return on_device.view(*values.shape, *[1] * (images.ndim - values.ndim))


def _like(values: Tensor, images: Tensor) -> Tensor:
    if not images.is_floating_point():
        values = values.round().clamp(max=255)
    return values.to(images.device, images.dtype)


def _offsets(reach: float) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(-np.ceil(reach), np.ceil(reach) + 1)
    return steps[:, None], steps


def _filtered(images: Tensor, weights: np.ndarray) -> Tensor:
    """Convolve each image with its own symmetric filter, by FFT, so that width costs nothing.

    A volume's slices each get that filter.
    """
    whole = (_WEIGHT_STEPS * weights.clip(0, 1)).round()[:, None]
    device = torch.device("cpu") if images.is_mps else images.device  # which lacks float64
    filters = upload(whole, device)
    reach = whole.shape[2] // 2
    planes = images.flatten(1, -3).to(device).double()
    framed = F.pad(planes.nan_to_num(0, 0, 0), [reach] * 4, "replicate")
    size = framed.shape[2:]
    sums = torch.fft.irfft2(torch.fft.rfft2(framed) * torch.fft.rfft2(filters, size), size)
    sums = sums[..., 2 * reach :, 2 * reach :]
    sums = sums + 0 * planes if images.is_floating_point() else sums.round()  # NaN stays NaN
    return _like(sums / filters.sum((2, 3), keepdim=True), images).reshape(images.shape)
