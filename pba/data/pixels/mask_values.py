"""Reads every mask once, and deduces from the values in them what the classes are."""

import hashlib
import io
from collections import Counter
from typing import NamedTuple

import numpy as np

from pba.data.index.entries import Skipped
from pba.data.index.sources import Files, Source
from pba.data.pixels.cache import Cache
from pba.data.pixels.decode import UnreadableImage
from pba.data.pixels.masks import GREY, MaskCode, StoredMask, channels, distances, read_mask
from pba.data.pixels.reading import threads_for
from pba.data.pixels.scan import stamps_of
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.system.console import progress
from pba.system.threads import read_ahead
from pba.tasks.segmentation import UNLABELLED

# A row of `MaskScan.tally` counts the pixels of one value.
IS_TRAINED, KIND, VALUE, COLOUR, PIXELS, INNER = range(6)
PLAIN, PALETTE, RGB = range(3)
_MOST_VALUES = 1024  # that are counted in one mask
_CLASS_NUMBERS = 64  # up to here, values are class numbers and not grey levels
_EDGE_BLUR = 40  # how far compression and smoothing move a value from its class's
_LEAST_INNER = 2e-4  # the share of all pixels that a class of a soft mask must fill


class MaskScan(NamedTuple):
    digests: np.ndarray
    sizes: np.ndarray  # 0 where a mask cannot be read
    tally: np.ndarray
    is_lossy: bool
    skipped: list[Skipped]


def scan_masks(source: Source, trained: np.ndarray, threads: int | None, cache: Cache) -> MaskScan:
    rows = range(len(source))
    entry = None
    if isinstance(source, Files):
        stamps = stamps_of(source)
        entry = "masks-" + hashlib.sha256(stamps.tobytes() + trained.tobytes()).hexdigest()[:24]
        stored = cache.read(entry)
        if stored is not None and len(stored):
            found = np.load(io.BytesIO(stored.data))
            return MaskScan(
                found["digests"], found["sizes"], found["tally"], bool(found["lossy"]), []
            )

    def attempt(row: int) -> Skipped | tuple[int, tuple[int, ...], bool, np.ndarray]:
        try:
            mask = read_mask(source, row)
        except UnreadableImage as error:
            return Skipped(source.name(row), str(error))
        return mask.digest, mask.values.shape, mask.is_lossy, _tally(mask, trained[row])

    digests = np.zeros(len(rows), np.uint64)
    sizes = np.zeros((len(rows), 2), np.int32)
    pixels = Counter[tuple]()
    inner = Counter[tuple]()
    skipped = []
    is_lossy = False
    with progress("Checking masks", len(rows)) as update:
        for row, result in enumerate(read_ahead(attempt, rows, threads_for(source, threads))):
            update(row)
            if isinstance(result, Skipped):
                skipped.append(result)
                continue
            digests[row], sizes[row], lossy, counts = result
            if lossy and trained[row]:
                is_lossy = True
            for *key, count, inner_count in counts.tolist():
                pixels[tuple(key)] += count
                inner[tuple(key)] += inner_count
    tally = np.array([(*key, pixels[key], inner[key]) for key in sorted(pixels)]).reshape(-1, 6)
    if entry and not skipped:
        file = io.BytesIO()
        np.savez(file, digests=digests, sizes=sizes, tally=tally, lossy=is_lossy)
        content = np.frombuffer(file.getvalue(), np.uint8)
        # A part of this entry would be of no use.
        cache.read_or_build(
            entry, len(content), lambda room: [content] if room >= len(content) else []
        )
    return MaskScan(digests, sizes, tally.astype(np.int64), is_lossy, skipped)


def _tally(mask: StoredMask, is_trained: bool) -> np.ndarray:
    """A row for each of the mask's most frequent values."""
    values, places, pixels = np.unique(mask.values, return_inverse=True, return_counts=True)
    places = places.reshape(mask.values.shape)
    inner = np.bincount(places[_is_inner(mask.values)], minlength=len(values))
    if mask.is_colour:
        kind = RGB
    elif mask.palette is not None:
        kind = PALETTE
    else:
        kind = PLAIN
    columns = np.broadcast_arrays(is_trained, kind, values, mask.colours(values), pixels, inner)
    most_frequent = np.argsort(-pixels, kind="stable")[:_MOST_VALUES]
    return np.stack(columns, 1)[most_frequent]


def deduce_code(scan: MaskScan, unlabelled: str | None) -> tuple[MaskCode, str, list[str]]:
    """The code of the training masks, a sentence on what was assumed, and warnings."""
    train = scan.tally[scan.tally[:, IS_TRAINED] == 1]
    kinds = set(train[:, KIND].tolist())
    is_colour = _are_colours(train, kinds)
    column = COLOUR if is_colour else VALUE
    values, places = np.unique(train[:, column], return_inverse=True)
    pixels = np.bincount(places, train[:, PIXELS], len(values))
    inner = np.bincount(places, train[:, INNER], len(values))

    are_numbers = not is_colour and _are_class_numbers(values[values != UNLABELLED], kinds)
    # Soft edges add many values that fill no area.
    edges = inner < pixels / 100
    is_soft = scan.is_lossy or (not are_numbers and edges.sum() > max(4, len(values) / 2))
    if is_soft:
        values = _peaks(values, inner, is_colour)
        if is_colour and _are_greys(values):
            values = values >> 8 & 255  # the green channel
            is_colour = False
    found = values.tolist()
    if unlabelled is None:
        ignored = [value for value in found if value < 0]
        if are_numbers and not is_soft and (len(found) > 2 or UNLABELLED not in found):
            ignored.append(UNLABELLED)
    elif unlabelled == "none":
        ignored = []
    else:
        ignored = [_value(unlabelled, is_colour)]
    classes = tuple(value for value in found if value not in ignored)
    if len(classes) > UNLABELLED:
        raise PBAError(
            f"The masks hold {len(classes):,} different values, and the limit is {UNLABELLED} "
            "classes. Each pixel must name its class; save masks as PNG, resized without smoothing."
        )
    code = MaskCode(classes, is_colour, tuple(ignored), is_soft)
    warnings = []
    unknown = np.setdiff1d(scan.tally[:, column], [*classes, *ignored]).tolist()
    if unknown and not is_soft:
        spelled = listing([code.spell(value) for value in unknown])
        warnings.append(f"Masks outside train also hold {spelled}, which counts as unlabelled.")
    return code, _note(code, found, unlabelled), warnings


def _are_colours(tally: np.ndarray, kinds: set[int]) -> bool:
    """Whether a pixel's colour names its class, and not its stored value."""
    if RGB in kinds:
        return True
    if PALETTE not in kinds:
        return False
    # Some programs give each file a palette of its own, and then only the colours count.
    pairs = np.unique(tally[:, [VALUE, COLOUR]], axis=0)
    palettes_agree = len(pairs) == len(np.unique(tally[:, VALUE]))
    return not (palettes_agree and kinds == {PALETTE})


def _are_greys(colours: np.ndarray) -> bool:
    return np.ptp(channels(colours), axis=1).max(initial=0) < _EDGE_BLUR / 2


def _note(code: MaskCode, found: list[int], unlabelled: str | None) -> str:
    note = f"The masks hold the classes {listing(code.names(), 12)}."
    if code.is_soft:
        note += " Their edges are soft, so each pixel takes the nearest of them."
    ignored = [code.spell(value) for value in code.ignored if value in found]
    if ignored:
        note += f" {listing(ignored)} is taken for unlabelled"
        return note + ("." if unlabelled else "; if it is a class, give --unlabelled none.")
    if UNLABELLED in code.classes and not code.is_colour and not unlabelled:
        what = "the object" if len(code.classes) == 2 else "a class"
        note += f" 255 is taken for {what}; if it means unlabelled, give --unlabelled 255."
    return note


def _are_class_numbers(values: np.ndarray, kinds: set[int]) -> bool:
    if kinds == {PALETTE} or values.max(initial=0) < _CLASS_NUMBERS:
        return True
    return bool(values.max() < min(250, 2 * len(values)))


def _is_inner(values: np.ndarray) -> np.ndarray:
    """Whether each pixel is like all four of its neighbours."""
    framed = np.pad(values, 1, "edge")
    sides = framed[:-2, 1:-1], framed[2:, 1:-1], framed[1:-1, :-2], framed[1:-1, 2:]
    return np.logical_and.reduce([side == values for side in sides])


def _peaks(values: np.ndarray, inner: np.ndarray, is_colour: bool) -> np.ndarray:
    """The values that fill areas, and lie apart from any that fills more."""
    peaks = np.empty(0, np.int64)
    for place in np.argsort(-inner, kind="stable"):
        if inner[place] < max(1, _LEAST_INNER * inner.sum()):
            break
        if (distances(values[place, None], peaks, is_colour) > _EDGE_BLUR).all():
            peaks = np.append(peaks, values[place])
    return np.sort(peaks)


def _value(text: str, is_colour: bool) -> int:
    if not text.startswith("#"):
        return int(text) * GREY if is_colour else int(text)
    if not is_colour:
        raise PBAError(f"--unlabelled is the colour {text}, but the masks hold numbers. Give one.")
    return int(text[1:], 16)
