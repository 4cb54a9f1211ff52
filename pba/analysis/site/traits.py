"""Some numbers for each image that say how it looks: its colour, its detail and its layout.

They need no network, so they are the same for every task and model.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

# From red, green and blue to grey, red against green, and yellow against blue.
_OPPONENTS = torch.tensor([[0.299, 0.587, 0.114], [1, -1, 0], [0.5, 0.5, -1]])
_FLOOR = 0.002  # half a grey level, below which a logarithm would only show rounding
_SCALES = 3
_LEAST_SIDE = 2**_SCALES
_PIXELS_AT_ONCE = 2**17  # so that the work stays in the processor's cache
_TILE = 4  # pixels
_COARSE = 16  # the side at which colour is measured, which blur and noise hardly reach


def traits_of(images: Tensor) -> dict[str, Tensor]:
    """Each trait has one value for each of the uint8 NCHW images."""
    count = max(1, _PIXELS_AT_ONCE // images.shape[2:].numel())
    parts = [_traits(part) for part in images.split(count)]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _traits(images: Tensor) -> dict[str, Tensor]:
    planes = (_OPPONENTS / 255 @ images.flatten(2).float()).view(images.shape)
    coarse = F.interpolate(planes, _COARSE, mode="bilinear", antialias=True)
    return _colour(coarse.flatten(2)) | _detail(planes) | _layout(coarse)


def _colour(pixels: Tensor) -> dict[str, Tensor]:
    means = pixels.mean(2)
    centred = pixels - means[..., None]
    spreads = centred.square().mean(2).sqrt()
    lightness = 2 * centred[:, 0] / (spreads[:, :1] + _FLOOR)
    parts = {"": means}
    for part, sign in (("shadow ", -1), ("highlight ", 1)):
        parts[part] = (pixels * (sign * lightness).softmax(1)[:, None]).sum(2)
    traits = {}
    for part, colours in parts.items():
        for name, values in zip(("brightness", "red", "yellow"), colours.T, strict=True):
            traits[part + name] = values
    names = ("contrast", "red contrast", "yellow contrast")
    traits |= dict(zip(names, _log(spreads).T, strict=True))
    traits["saturation"] = pixels[:, 1].hypot(pixels[:, 2]).mean(1)
    return traits


def _detail(planes: Tensor) -> dict[str, Tensor]:
    traits = {}
    if min(planes.shape[2:]) < _LEAST_SIDE:
        planes = F.interpolate(planes, [max(side, _LEAST_SIDE) for side in planes.shape[2:]])
    fine = planes.diff(dim=3).diff(dim=2).abs()
    traits["colour grain"] = _log(fine[:, 1:].mean((1, 2, 3)))
    tiles = F.avg_pool2d(fine[:, :1], _TILE, ceil_mode=True).flatten(1)
    traits["grain"] = _log(tiles).mean(1)  # the smoothest tiles count the most
    grey = planes[:, :1]
    for scale in range(_SCALES):
        across, down, fine = _slopes(grey)
        steepness = across.hypot(down)
        edges = _log(steepness.mean((1, 2, 3)))
        traits[f"edges {scale}"] = edges
        traits[f"texture {scale}"] = _log(fine.abs().mean((1, 2, 3)))
        traits[f"sparseness {scale}"] = _log(steepness.square().mean((1, 2, 3)).sqrt()) - edges
        if scale < 2:
            traits |= _directions(across, down, steepness, scale)
            traits |= _strokes(grey, scale)
        grey = F.avg_pool2d(grey, 2, ceil_mode=True)
    return traits


def _slopes(planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The Haar wavelet of every 2 x 2 pixels: its slope across, its slope down, and its twist."""

    steps = planes.diff(dim=3)
    sums = planes[..., 1:] + planes[..., :-1]
    return steps[:, :, 1:] + steps[:, :, :-1], sums.diff(dim=2), steps.diff(dim=2)


def _directions(across: Tensor, down: Tensor, steepness: Tensor, scale: int) -> dict[str, Tensor]:
    """The moments of the edges' angle, each edge weighted by its steepness."""
    squares = steepness.square().clamp(min=1e-12)
    cosine = (across.square() - down.square()) / squares  # of twice the angle
    sine = 2 * across * down / squares
    moments = {
        "upright": cosine,
        "slant": sine,
        "square": cosine.square() - sine.square(),
        "skew": 2 * cosine * sine,
    }
    total = steepness.mean((1, 2, 3)) + _FLOOR
    return {
        f"{name} {scale}": (steepness * moment).mean((1, 2, 3)) / total
        for name, moment in moments.items()
    }


def _strokes(grey: Tensor, scale: int) -> dict[str, Tensor]:
    """What sets a drawing apart from a photo: dark lines, and a blank ground between them."""
    bend = grey[:, :, 1:-1].diff(n=2, dim=3) + grey[..., 1:-1].diff(n=2, dim=2)
    bend = bend / (bend.square().mean((1, 2, 3), keepdim=True).sqrt() + _FLOOR)
    return {
        f"dark lines {scale}": (bend * bend.abs()).mean((1, 2, 3)),
        f"blank {scale}": (1 - 10 * bend.abs()).relu().mean((1, 2, 3)),
    }


def _layout(coarse: Tensor) -> dict[str, Tensor]:
    steps = torch.linspace(-1, 1, _COARSE).square()
    distances = (steps[:, None] + steps).flatten()  # squared, from the centre
    distances = distances - distances.mean()
    pixels = coarse.flatten(2)
    grey = pixels[:, 0]
    # What differs from the rim is taken for the subject.
    rim = pixels[..., distances > distances.quantile(0.6)].mean(2, keepdim=True)
    subject = (pixels - rim).square().sum(1)
    total = subject.mean(1) + _FLOOR**2
    return {
        "bright rim": (grey * distances).mean(1) / (grey.mean(1) + _FLOOR),
        "subject reach": (subject * distances).mean(1) / total,
        "subject area": _log(subject.sqrt().mean(1)) - _log(total.sqrt()),
    }


def _log(amounts: Tensor) -> Tensor:
    return (amounts + _FLOOR).log()
