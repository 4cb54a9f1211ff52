"""What the images of a set are: 8-bit pictures, or bands that keep their depth."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Question, Unanswered
from pba.core.setting_types import EIGHT_BITS
from pba.core.settings import DataConfig
from pba.core.wording import counted
from pba.data.pixels.band_ranges import measured
from pba.data.pixels.bands import Bands
from pba.data.pixels.decode import UnreadableImage
from pba.data.pixels.levels import OWN_LEVELS, Levels
from pba.data.pixels.raster import Alpha, Stacks
from pba.data.pixels.reading import inspect
from pba.data.pixels.scan import FACTS
from pba.formats.sources import Source
from pba.images.conversion import PICTURE_CHANNELS

Name = Callable[[int], str]


def stacks_of(config: DataConfig) -> Stacks:
    if "first-page" in config.assume or config.bands == EIGHT_BITS:
        return Stacks.NONE
    if "stacks-are-bands" in config.assume:
        return Stacks.ALL
    return Stacks.UNSTATED if config.bands else Stacks.NONE


def ask_about_stacks(config: DataConfig, facts: np.ndarray, name: Name) -> list[str]:
    found = np.flatnonzero(facts["is_stack"])
    if not len(found):
        return []
    question = Question(
        f"Found {counted(len(found), 'stack')} of several pages or planes, such as "
        f"{name(found[0])}.",
        "If those are bands or channels, give --assume stacks-are-bands. If they are slices, save "
        "each as an image, in a folder for its volume, or search with --program.",
        "first-page",
    )
    return [question.ask(config.assume)]


def levels_of(
    config: DataConfig, source: Source, rows: np.ndarray, facts: np.ndarray, train: int
) -> Levels | Bands:
    """For the images at these `rows`, which have these `facts`. The first `train` decide."""

    def name(number: int) -> str:
        return source.name(rows[number])

    trained = facts[:train] if train else facts
    pictures = Levels.shared_by(trained["white"], trained["black"])
    if config.bands == EIGHT_BITS:
        return pictures
    depth = _commonest(trained["depth"]).decode()
    count = _usual_count(trained)
    if config.bands:
        numbers = tuple(number - 1 for number in config.bands)
        count = _count_for(max(config.bands), facts, name)
    else:
        numbers = tuple(range(count))
        _refuse_other_counts(count, facts, name)
        if depth == "uint8" and count in PICTURE_CHANNELS:
            return pictures._replace(takes_any_bands=False)
    bands = Bands(count, numbers, depth, stacks_of(config))
    usual = np.flatnonzero(trained["depth"] == depth.encode())
    bands = measured(bands, source, rows[usual], trained["size"][usual])
    return replace(bands, white=255) if depth == "uint8" else bands


def levels_of_some(config: DataConfig, source: Source, count: int) -> Levels | Bands:
    """Judged by so many of the files, for those who cannot wait for a scan."""
    found = {}
    for row in np.unique(np.linspace(0, len(source) - 1, count).astype(int)).tolist():
        with suppress(UnreadableImage):
            found[row] = (0, *inspect(source, row, stacks_of(config)))
    if not found:
        return OWN_LEVELS
    rows = np.array(list(found))
    facts = np.array(list(found.values()), FACTS)
    ask_about_stacks(config, facts, lambda number: source.name(rows[number]))
    levels = levels_of(config, source, rows, facts, len(rows))
    # The other files may be brighter.
    return levels if isinstance(levels, Bands) else levels._replace(white=0, black=None)


def _commonest(values: np.ndarray) -> Any:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def _usual_count(facts: np.ndarray) -> int:
    """What may be transparency is a band if every image has it, and it mostly looks like one."""
    counts = facts["bands"]
    if (counts == counts[0]).all() and np.mean(facts["alpha"] == Alpha.CLEAR) < 0.5:
        return int(counts[0])
    counts = counts - (facts["alpha"] != Alpha.NONE)
    usual = int(_commonest(counts))
    has_deep_colour = (counts[facts["depth"] != b"uint8"] == 3).any()
    return 3 if usual == 1 and has_deep_colour else usual


def _refuse_other_counts(count: int, facts: np.ndarray, name: Name) -> None:
    counts = facts["bands"]
    bare = counts - (facts["alpha"] != Alpha.NONE)
    fits = (counts == count) | (bare == count)
    if count in PICTURE_CHANNELS:
        fits |= np.isin(bare, PICTURE_CHANNELS)
    odd = np.flatnonzero(~fits)
    if len(odd):
        raise Unanswered(
            f"Most training images have {counted(count, 'band')}, but {name(odd[0])} has "
            f"{counts[odd[0]]} ({len(odd):,} differ in all). "
            f"Remove those, or choose bands that all have, as with --bands 1,2,3. --bands "
            f"{EIGHT_BITS} reads the first of each as 8-bit grey or RGB."
        )


def _count_for(last: int, facts: np.ndarray, name: Name) -> int:
    """The number of bands that all files have, or 0 if they differ."""
    counts = facts["bands"]
    if counts.min() < last:
        raise PBAError(
            f"--bands names band {last}, but {name(int(counts.argmin()))} has "
            f"{counted(int(counts.min()), 'band')}. They are counted from 1."
        )
    return int(counts[0]) if (counts == counts[0]).all() else 0
