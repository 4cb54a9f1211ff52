"""Deduces from the values of all training masks what the classes are."""

from typing import NamedTuple

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Question, Unanswered
from pba.core.wording import listing
from pba.data.pixels.mask_scan import (
    BETWEEN,
    COLOUR,
    INNER,
    IS_LOSSY,
    KIND,
    MASKS,
    PALETTE,
    PIXELS,
    RGB,
    SPLIT,
    VALUE,
    MaskScan,
)
from pba.data.pixels.masks import GREY, MaskCode, channels, distances
from pba.formats.index import SPLITS, TRAIN
from pba.tasks.segmentation import UNLABELLED

_CLASS_NUMBERS = 64  # up to here, values are class numbers and not grey levels
_EDGE_BLUR = 40  # how far compression and smoothing move a value from its class's
_BLOCK_NOISE = 8  # and how far they move a whole area's
_LEAST_INNER = 2e-4  # the share of all pixels that a class of a soft mask must fill
_LEAST_BLENDS = 3
_MOST_THIN_CLASSES = 24
# A value is a slip of the brush if so few masks hold it, each on so few pixels.
_STRAY_MASKS = 0.05
_STRAY_PIXELS = 24
_FEWEST_TO_TELL = 5  # masks
_LEAST_INSTANCES = 8


class Deduced(NamedTuple):
    code: MaskCode
    note: str  # on what was assumed
    warnings: list[str]
    questions: dict[str, Question]  # on the values of each split that train lacks


class _Values(NamedTuple):
    """The different values of some masks, with the tally's counts for each."""

    values: np.ndarray
    masks: np.ndarray
    pixels: np.ndarray
    inner: np.ndarray
    between: np.ndarray


def deduce_code(scan: MaskScan, unlabelled: str | None, meaning: str | None) -> Deduced:
    """`unlabelled` and `meaning` are --unlabelled and --mask-values."""
    is_trained = (scan.splits == TRAIN) & (scan.facts["size"][:, 0] > 0)
    are_lossy = scan.facts["is_lossy"][is_trained]
    is_lossy = bool(2 * are_lossy.sum() > len(are_lossy))
    # A few JPEGs among exact masks have no say.
    train = scan.tally[(scan.tally[:, SPLIT] == TRAIN) & (scan.tally[:, IS_LOSSY] <= is_lossy)]
    kinds = set(train[:, KIND].tolist())
    is_colour = _are_colours(train, kinds)
    counts = _by_value(train, is_colour)
    is_stray = _are_strays(counts, len(are_lossy))
    values = counts.values[~is_stray]

    are_numbers = not is_colour and _are_class_numbers(values[values != UNLABELLED], kinds)
    is_two_tone = set(values.tolist()) == {0, UNLABELLED}
    is_soft = is_lossy or _are_smoothed(counts, are_numbers and not is_two_tone)
    if is_soft:
        values = _peaks(counts, is_colour, is_lossy)
        if is_colour and _are_greys(values):
            values = values >> 8 & 255  # the green channel
            is_colour = False
    found = values.tolist()
    if unlabelled is None:
        ignored = [value for value in found if value < 0]
        may_be_void = are_numbers and not is_soft and meaning != "instances"
        if may_be_void and (len(found) > 2 or UNLABELLED not in found):
            ignored.append(UNLABELLED)
    elif unlabelled == "none":
        ignored = []
    else:
        ignored = [_value(unlabelled, is_colour)]
    if meaning == "instances":
        code = MaskCode((0, 0xFFFFFF if is_colour else 1), is_colour, tuple(ignored), is_soft, True)
        return Deduced(code, "Every value of the masks but 0 is taken for the object.", [], {})

    classes = tuple(value for value in found if value not in ignored)
    if len(classes) > UNLABELLED:
        raise PBAError(
            f"The masks hold {len(classes):,} different values, and the limit is {UNLABELLED} "
            "classes. Each pixel must name its class; save masks as PNG, resized without "
            "smoothing. If each object has a value of its own, give --mask-values instances."
        )
    palette = _palette(train, [*classes, *ignored]) if kinds == {PALETTE} and not is_colour else ()
    code = MaskCode(classes, is_colour, tuple(ignored), is_soft, palette=palette)
    warnings = []
    if not is_soft:
        strays = [value for value in counts.values[is_stray].tolist() if value not in ignored]
        if strays:
            warnings.append(
                f"Only a few stray pixels hold {listing(list(map(code.spell, strays)), 12)}. They "
                "count as unlabelled."
            )
    if not meaning and are_numbers and _are_counted_off(counts, classes):
        raise Unanswered(
            f"The masks' values seem to number the objects of each image, from 1 to {classes[-1]}, "
            "and not to name classes. If so, give --mask-values instances, and if not, "
            "--mask-values classes."
        )
    expected = np.array([*counts.values, *(ignored if unlabelled else ())])
    questions = {} if is_soft else _unknown_outside_train(scan, code, expected)
    return Deduced(code, _note(code, found, unlabelled), warnings, questions)


def class_pixels(scan: MaskScan, code: MaskCode, split: int) -> np.ndarray:
    """How many pixels of the split each class has."""
    rows = scan.tally[scan.tally[:, SPLIT] == split]
    pixels = np.zeros(UNLABELLED + 1)
    for line in np.unique(rows[:, [IS_LOSSY, KIND]], axis=0):
        alike = rows[(rows[:, [IS_LOSSY, KIND]] == line).all(1)]
        is_lossy, kind = line.tolist()
        shown = alike[:, COLOUR] if kind in (PALETTE, RGB) else None
        np.add.at(pixels, code.numbers_of(alike[:, VALUE], shown, is_lossy), alike[:, PIXELS])
    return pixels[: len(code.classes)]


def survives_jpeg(code: MaskCode) -> bool:
    """Whether the classes lie far enough apart."""
    known = np.array(code.classes)
    gaps = distances(known, known, code.is_colour)
    return code.is_soft or bool((gaps[~np.eye(len(known), dtype=bool)] > _EDGE_BLUR).all())


def _by_value(tally: np.ndarray, is_colour: bool) -> _Values:
    values, places = np.unique(tally[:, COLOUR if is_colour else VALUE], return_inverse=True)
    columns = (MASKS, PIXELS, INNER, BETWEEN)
    return _Values(values, *(np.bincount(places, tally[:, n], len(values)) for n in columns))


def _are_strays(counts: _Values, masks: int) -> np.ndarray:
    is_rare = counts.masks <= max(1, _STRAY_MASKS * masks)
    is_stray = is_rare & (counts.pixels <= _STRAY_PIXELS * counts.masks)
    leaves_classes = (~is_stray).sum() >= 2
    return is_stray & (masks >= _FEWEST_TO_TELL and leaves_classes)


def _are_smoothed(counts: _Values, may_be_numbers: bool) -> bool:
    """Soft edges add values that fill no area, and either are blends or are very many."""
    is_thin = counts.inner < counts.pixels / 100
    if counts.pixels[is_thin].sum() > counts.pixels.sum() / 2:  # too much to be mere edges
        return False
    is_blend = is_thin & (counts.between >= counts.pixels / 2)
    if may_be_numbers:  # a thin class may well lie between a lower number and a higher one
        return bool(is_blend.sum() > 2 * (~is_blend).sum())
    are_many = is_thin.sum() > max(_MOST_THIN_CLASSES, len(is_thin) / 2)
    return bool(is_blend.sum() >= _LEAST_BLENDS or are_many)


def _are_counted_off(counts: _Values, classes: tuple[int, ...]) -> bool:
    """A mask that holds the number of an object then holds all lower numbers too."""
    if len(classes) <= _LEAST_INSTANCES or classes != tuple(range(len(classes))):
        return False
    masks = counts.masks[np.isin(counts.values, classes[1:])]
    return bool((np.diff(masks) <= 0).all() and masks[-1] <= masks[0] / 2)


def _palette(train: np.ndarray, values: list[int]) -> tuple[int, ...]:
    """The colour of each value, or -1 if no mask shows it. Nothing if two have the same."""
    colour_of = dict(train[:, [VALUE, COLOUR]].tolist())
    if len(set(colour_of.values())) < len(colour_of):
        return ()
    return tuple(colour_of.get(value, -1) for value in values)


def _unknown_outside_train(
    scan: MaskScan, code: MaskCode, trained: np.ndarray
) -> dict[str, Question]:
    questions = {}
    for split, name in enumerate(SPLITS):
        rows = scan.tally[(scan.tally[:, SPLIT] == split) & (scan.tally[:, IS_LOSSY] == 0)]
        is_by_colour = np.isin(rows[:, COLOUR], code.palette) & np.isin(
            rows[:, KIND], (PALETTE, RGB)
        )
        counts = _by_value(rows[~is_by_colour], code.is_colour)
        is_slip = counts.pixels <= _STRAY_PIXELS
        unknown = np.setdiff1d(counts.values[~is_slip], trained)
        if len(unknown):
            spelled = listing(list(map(code.spell, unknown.tolist())))
            questions[name] = Question(
                f"The masks of {name} also hold {spelled}, while those of train hold only "
                f"{listing(code.names(), 12)}.",
                "Give the masks of all splits the same values.",
                "known-classes",
            )
    return questions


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


def _peaks(counts: _Values, is_colour: bool, is_lossy: bool) -> np.ndarray:
    """The values that fill areas, and lie apart from any that fills more."""
    peaks = np.empty(0, np.int64)
    for place in np.argsort(-counts.inner, kind="stable"):
        inner = counts.inner[place]
        if inner < max(1, _LEAST_INNER * counts.inner.sum()):
            break
        is_solid = not is_lossy and inner >= 0.4 * counts.pixels[place]
        gaps = distances(counts.values[place, None], peaks, is_colour)
        if (gaps > (_BLOCK_NOISE if is_solid else _EDGE_BLUR)).all():
            peaks = np.append(peaks, counts.values[place])
    return np.sort(peaks)


def _value(text: str, is_colour: bool) -> int:
    if not text.startswith("#"):
        return int(text) * GREY if is_colour else int(text)
    if not is_colour:
        raise PBAError(f"--unlabelled is the colour {text}, but the masks hold numbers. Give one.")
    return int(text[1:], 16)
