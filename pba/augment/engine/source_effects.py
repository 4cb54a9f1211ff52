"""What a lens, a stain or a codec did to an image. These run before any back end.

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

from pba.augment.engine.plan import COLOUR_BITS, more_draws
from pba.images.conversion import through_8_bits, to_pil, to_tensor
from pba.images.devices import upload

Effect = Callable[[Tensor, np.ndarray, np.ndarray], Tensor]

# Ruifrok and Johnston 2001: the optical densities of haematoxylin, eosin and DAB.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_WEIGHT_STEPS = 16  # a filter's weights are whole numbers, so that its sums are exact
_FULL_LIGHT = 1 << COLOUR_BITS
WORST_QUALITY = 5
_GREYS = np.arange(256)
_LOGARITHMS = np.r_[-np.inf, np.log(_GREYS[1:] / 255)].astype(np.float32)
_VALUES_AT_ONCE = {"cpu": 1 << 18}
_FFT_STEP = 16  # cuFFT makes a plan for each size


def gamma(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    exponents = (1 + levels) ** (2 * draws[:, 0] - 1)
    if images.is_floating_point():
        return images.clamp(min=0) ** _for_each(exponents, images)
    return _looked_up(
        images, 255 * np.exp(_LOGARITHMS * exponents[:, None, None].astype(np.float32))
    )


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


def vignetting(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    """The light falls with the square of the distance from the centre, so by row plus by column."""
    ys, xs = (np.arange(side) - (side - 1) / 2 for side in images.shape[-2:])
    squares = np.r_[ys, xs] ** 2 / (ys[0] ** 2 + xs[0] ** 2 or 1)
    losses = (_FULL_LIGHT * (levels * draws[:, 0])[:, None] * squares).round().astype(np.int32)
    found = _by_numba("dimmed", images, losses)
    return _in_slices(_dimmed, images, losses) if found is None else found


def _dimmed(images: Tensor, losses: np.ndarray) -> Tensor:
    height, width = images.shape[-2:]
    of_rows, of_columns = upload(losses, images.device).split([height, width], 1)
    light = (_FULL_LIGHT - of_rows[:, :, None] - of_columns[:, None]).clamp_(min=0)
    light = light.view(len(images), *[1] * (images.ndim - 3), height, width)
    if images.is_floating_point():
        return _like(images * (light / _FULL_LIGHT), images)
    return ((images * light + _FULL_LIGHT // 2) >> COLOUR_BITS).to(images.dtype)


def band_gain(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    gains = 1 + levels[:, None] * (2 * more_draws(draws[:, 0], images.shape[1]) - 1)
    if images.is_floating_point():
        return images * _for_each(gains, images)
    return _looked_up(images, _GREYS * gains[..., None])


def jpeg(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    if images.is_floating_point():
        return through_8_bits(lambda pixels: jpeg(pixels, levels, draws), images)
    qualities = (100 - (100 - WORST_QUALITY) * levels * draws[:, 0]).round().astype(int)
    pixels = images.cpu()
    found = _by_numba("compressed", pixels, qualities)
    if found is None:
        found = torch.stack(list(map(_saved_and_opened, pixels, qualities.tolist())))
    return upload(found.numpy(), images.device)


def _saved_and_opened(image: Tensor, quality: int) -> Tensor:
    file = io.BytesIO()
    to_pil(image, layout="CHW").save(file, "JPEG", quality=quality)
    return to_tensor(Image.open(file))


def stain(images: Tensor, levels: np.ndarray, draws: np.ndarray) -> Tensor:
    """Tellez et al. 2018: each stain's amount gets a factor and an offset."""
    if images.shape[1] != 3:
        return images
    changes = levels[:, None] * (2 * draws - 1)
    mixing = np.linalg.inv(_STAINS) * (1 + changes[:, None, :3]) @ _STAINS
    offsets = changes[:, 3:] / 2 @ _STAINS
    return _in_slices(_restained, images, mixing.astype(np.float32), offsets.astype(np.float32))


def _restained(images: Tensor, mixing: np.ndarray, offsets: np.ndarray) -> Tensor:
    white = 1 if images.is_floating_point() else 255
    densities = (images.clamp(min=white / 255) / white).log_().neg_()
    changed = upload(offsets, images.device)[:, :, None, None]
    for channel in range(3):  # not as a matrix product, which autocast would coarsen
        weights = upload(np.ascontiguousarray(mixing[:, channel]), images.device)
        changed = changed + weights[:, :, None, None] * densities[:, channel, None]
    return _like(changed.neg_().exp_().mul_(white), images)


EFFECTS: dict[str, Effect] = {
    effect.__name__: effect
    for effect in (stain, defocus, motion_blur, vignetting, gamma, jpeg, band_gain)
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


def _in_slices(function: Callable[..., Tensor], images: Tensor, *others: np.ndarray) -> Tensor:
    """Bounds the temporaries. Each of the `others` has a row for each image."""
    count = max(1, _VALUES_AT_ONCE.get(images.device.type, 1 << 22) // images[0].numel())
    parts = (slice(start, start + count) for start in range(0, len(images), count))
    return torch.cat([function(images[at], *(each[at] for each in others)) for at in parts])


def _by_numba(function: str, images: Tensor, settings: np.ndarray) -> Tensor | None:
    """None leaves it to torch, which gives the same pixels."""
    from pba.augment.engine import backends  # which imports this

    if images.dtype != torch.uint8 or backends.name_for(images.device) != backends.NUMBA:
        return None
    try:
        return getattr(backends.module("cpu"), function)(images, settings)
    except Exception as error:
        backends.fall_back(images.device, error)
    return None


def _looked_up(images: Tensor, values: np.ndarray) -> Tensor:
    """`values` are (N, 1 or C, 256): what each grey level becomes."""
    tables = np.empty((*images.shape[:2], 256), np.uint8)
    tables[:] = values.round().clip(max=255)
    found = _by_numba("looked_up", images, tables)
    return _in_slices(_gathered, images, tables) if found is None else found


def _gathered(images: Tensor, tables: np.ndarray) -> Tensor:
    return upload(tables, images.device).gather(2, images.flatten(2).long()).view(images.shape)


def _filtered(images: Tensor, weights: np.ndarray) -> Tensor:
    """Convolve each image with its own symmetric filter. A volume's slices each get that."""
    whole = (_WEIGHT_STEPS * weights.clip(0, 1)).round()
    fits = 255 * whole.sum((1, 2)).max() < 2**31
    found = _by_numba("convolved", images, whole) if fits else None
    return _in_slices(_by_fft, images, whole[:, None]) if found is None else found


def _by_fft(images: Tensor, weights: np.ndarray) -> Tensor:
    """In float64, in which the sums of 8 bits round back to what they are exactly."""
    device = torch.device("cpu") if images.is_mps else images.device  # which lacks float64
    filters = upload(weights, device)
    reach = weights.shape[2] // 2
    planes = images.flatten(1, -3).to(device).double()
    framed = F.pad(planes.nan_to_num(0, 0, 0), [reach] * 4, "replicate")
    size = [-(-side // _FFT_STEP) * _FFT_STEP for side in framed.shape[2:]]
    sums = torch.fft.irfft2(torch.fft.rfft2(framed, size) * torch.fft.rfft2(filters, size), size)
    sums = sums[..., 2 * reach : framed.shape[2], 2 * reach : framed.shape[3]]
    sums = sums + 0 * planes if images.is_floating_point() else sums.round()  # NaN stays NaN
    return _like(sums / filters.sum((2, 3), keepdim=True), images).reshape(images.shape)
