"""Measures each band's range on training images, past hot pixels and holes."""

from dataclasses import replace

import numpy as np

from pba.core.threads import read_ahead
from pba.data.pixels.bands import Bands
from pba.data.pixels.levels import white_level
from pba.data.pixels.reading import decoded, reading, threads_for
from pba.data.pixels.resize import Resize
from pba.formats.sources import Source

_FEWEST_IMAGES, _MOST_IMAGES = 8, 256
_MOST_VALUES = 2e8  # that are read in all
_PAIRS = 256  # of neighbouring pixels, from each image
_SATURATED = (32_767, 65_535)
_MOST_ODD = 0.02  # of an image's pixels, that may be hot
_FARTHEST = 8  # times as far out as most images reach, is where a few others count
_MARGIN = 0.1  # of the range, for images that were not measured
_NEIGHBOURS = np.array([(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]).T


def measured(bands: Bands, source: Source, rows: np.ndarray, sizes: np.ndarray) -> Bands:
    """`rows` are those of the training images, which have these sizes."""
    affordable = _MOST_VALUES / (bands.channels * sizes.prod(1, dtype=float).mean())
    count = min(len(rows), int(np.clip(affordable, _FEWEST_IMAGES, _MOST_IMAGES)))
    chosen = rows[np.linspace(0, len(rows) - 1, count).astype(int)].tolist()

    def measure(row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with reading(source, row, is_resumable=False):
            values = bands.values(decoded(source, row, Resize(levels=bands)))
        values = _without_saturated(values)
        return -_top(-values), _top(values), _pairs(values)

    found = read_ahead(measure, chosen, threads_for(source, None, sizes), chunk=1)
    lows, highs, pairs = map(np.array, zip(*found, strict=True))
    low, high = _shared_range(lows.astype(float), highs.astype(float))
    white = white_level(float(high.max()), bands.dtype == "float32")
    low, high = _with_margins(low, high, bands.dtype)
    bands = replace(bands, white=white, low=tuple(low.tolist()), high=tuple(high.tolist()))
    shares = np.nan_to_num(bands.to_shares(np.concatenate(pairs, 1)).clip(0, 1))
    return replace(bands, shown=_shown(shares))


def _without_saturated(values: np.ndarray) -> np.ndarray:
    """The most that 16 bits hold is no measurement, if all else lies far below it."""
    peak = np.fmax.reduce(values, None)
    if peak in _SATURATED and not ((values < peak) & (values > peak / 2)).any():
        return np.where(values == peak, np.nan, values)
    return values


def _top(values: np.ndarray) -> np.ndarray:
    """For each band, the highest value that two neighbours reach too, as in any real object."""
    bands, height, width = values.shape
    framed = np.full((bands, height + 2, width + 2), -np.inf, values.dtype)
    np.fmax(values, -np.inf, out=framed[:, 1:-1, 1:-1])
    flat = framed[:, 1:-1, 1:-1].reshape(bands, -1)
    count = 1 + int(_MOST_ODD * height * width)
    places = np.argpartition(flat, -count, 1)[:, -count:]
    highest = np.take_along_axis(flat, places, 1)
    ys, xs = np.divmod(places[..., None], width)
    around = framed[np.arange(bands)[:, None, None], ys + _NEIGHBOURS[0], xs + _NEIGHBOURS[1]]
    supported = np.minimum(highest, np.sort(around, 2)[..., -2])
    return np.maximum(supported.max(1), highest.min(1))


def _pairs(values: np.ndarray) -> np.ndarray:
    """(bands, _PAIRS, 2): pixels from all over the image, each with the one to its right."""
    _, height, width = values.shape
    ys, xs = np.random.default_rng(0).integers((height, width), size=(_PAIRS, 2)).T
    return np.stack([values[:, ys, xs], values[:, ys, (xs + 1) % width]], 2)


def _shared_range(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (images, bands) of each. An image without any data has infinite ones."""
    ranges = []
    for own_lows, own_highs in zip(lows.T, highs.T, strict=True):
        has_data = np.isfinite(own_lows) & np.isfinite(own_highs)
        own = np.array([own_lows, own_highs])[:, has_data] if has_data.any() else np.zeros((2, 1))
        usual_low = np.quantile(own[0], 0.1, method="nearest")
        usual_high = np.quantile(own[1], 0.9, method="nearest")
        reach = _FARTHEST * (usual_high - usual_low) or np.inf
        ranges.append((max(own.min(), usual_high - reach), min(own.max(), usual_low + reach)))
    low, high = np.array(ranges).T
    return low, high


def _with_margins(low: np.ndarray, high: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """8 bits keep their range, and so do floats that make good use of 0 to 1."""
    if dtype == "uint8":
        return np.zeros_like(low), np.full_like(high, 255)
    if dtype == "float32" and low.min() >= 0 and high.max() <= 1 and (high - low).min() >= 0.5:
        return np.zeros_like(low), np.ones_like(high)
    margin = _MARGIN * np.where(high > low, high - low, np.maximum(1, np.abs(high)))
    return np.where(low >= 0, (low - margin).clip(min=0), low - margin), high + margin


def _shown(pairs: np.ndarray) -> tuple[tuple[int, float, float], ...]:
    """Of many bands, three that show structure and not noise, and that are unlike each other."""
    count = len(pairs)
    places = [min(place, count - 1) for place in range(3)]
    if count > 4:
        centred = pairs - pairs.mean((1, 2), keepdims=True)
        lengths = np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)
        left, right = np.moveaxis(centred / lengths, 2, 0)
        structure = (left * right).sum(1).clip(min=1e-3)
        likeness = np.abs(left @ left.T)
        places = []
        for _ in range(3):
            worth = structure * (1.001 - likeness[places].max(0, initial=0))
            worth[places] = -1
            places.append(int(worth.argmax()))
        places.sort(reverse=True)  # bands mostly run from blue to red and beyond
    shown = []
    for place in places:
        black, white = np.quantile(pairs[place], [0.005, 0.995]).tolist()
        shown.append((place, black, white) if white - black > 0.01 else (place, 0.0, 1.0))
    return tuple(shown)
