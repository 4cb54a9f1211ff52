"""Reads every image once, to find the damaged, the duplicates and the sizes."""

import os
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.log import progress
from pba.core.threads import read_ahead
from pba.data.pixels.cache import Cache
from pba.data.pixels.decode import UnreadableImage
from pba.data.pixels.raster import Stacks
from pba.data.pixels.reading import inspect, threads_for
from pba.data.pixels.thumbnail import SIDE
from pba.formats.index import Skipped
from pba.formats.sources import Files, Source

# A size of zero marks an image that cannot be read.
FACTS = np.dtype(
    [
        ("stamp", "<u8"),
        ("digest", "<u8"),  # of the file
        ("picture", "<u8"),  # a digest of its pixels
        ("size", "<i4", 2),
        ("white", "<f8"),
        ("black", "<f8"),
        ("bands", "<i4"),  # with any transparency
        ("alpha", "<i2"),
        ("depth", "S7"),
        ("orientation", "<i2"),
        ("is_stack", "<i2"),
        ("noise", "<f4"),
        ("thumbnail", "u1", SIDE**2),
    ]
)
_READ_TWICE = 128  # samples of a Dataset


def scan(
    source: Source, threads: int | None, cache: Cache, stacks: Stacks = Stacks.NONE
) -> tuple[np.ndarray, list[Skipped]]:
    """FACTS for each row. Files that an earlier scan read, unchanged since, are not read again."""
    facts = np.zeros(len(source), FACTS)
    entry = None
    if isinstance(source, Files):
        entry = f"scan-{short_digest(repr((source.root, stacks)).encode()):016x}"
        facts["stamp"] = stamps_of(source)
        _recall(facts, cache.read(entry))

    def attempt(row: int) -> Any:
        try:
            return inspect(source, row, stacks)
        except UnreadableImage as error:
            return Skipped(source.name(row), str(error))

    unknown = np.flatnonzero(facts["size"][:, 0] == 0)
    skipped = []
    results = read_ahead(attempt, map(int, unknown), threads_for(source, threads))
    with progress("Checking images", len(unknown)) as update:
        for done, (row, result) in enumerate(zip(unknown, results, strict=True)):
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                facts[row] = (facts["stamp"][row], *result)
            if done % 64 == 0:
                update(done)
    if not entry:
        _refuse_changing_images(source, facts, stacks)
    elif len(unknown) > len(skipped):
        kept = facts[np.argsort(facts["stamp"])]
        cache.read_or_build(
            entry, kept.nbytes, lambda room: [kept[: room // FACTS.itemsize]], replace=True
        )
    return facts, skipped


def _refuse_changing_images(source: Source, facts: np.ndarray, stacks: Stacks) -> None:
    for row in np.linspace(0, len(source) - 1, _READ_TWICE).astype(int).tolist():
        if facts["size"][row, 0] and inspect(source, row, stacks)[0] != facts["digest"][row]:
            raise PBAError(
                f"{source.name(row)} gives another image each time that it is read. Take the "
                "random transforms out of the Dataset. To see how they do, give them as a rival."
            )


def stamps_of(files: Files) -> np.ndarray:
    paths = map(files.name, range(len(files)))
    return np.fromiter(map(stamp, paths), np.uint64)


def stamp(path: str) -> int:
    """Changes whenever the file does. The change time catches a restored modification time."""
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return 0
    return short_digest(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())


def _recall(facts: np.ndarray, stored: np.ndarray | None) -> None:
    if stored is None or not len(stored):
        return
    known = stored.view(FACTS)
    nearest = np.searchsorted(known["stamp"], facts["stamp"]).clip(max=len(known) - 1)
    same = known["stamp"][nearest] == facts["stamp"]
    facts[same] = known[nearest[same]]
