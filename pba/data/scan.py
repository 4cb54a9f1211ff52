"""Reads every image once, to find the damaged, the duplicates and the sizes."""

import numpy as np

from pba.console import progress
from pba.data.cache import Cache
from pba.data.decode import UnreadableImage
from pba.data.index import Skipped
from pba.data.sources import Facts, Files, Source, short_digest
from pba.data.threads import read_ahead

# A size of zero marks an image that cannot be read.
FACTS = np.dtype([("stamp", "<u8"), ("digest", "<u8"), ("size", "<i4", 2), ("white", "<f8")])


def scan(source: Source, workers: int | None, cache: Cache) -> tuple[np.ndarray, list[Skipped]]:
    """FACTS for each row. Files that an earlier scan read, unchanged since, are not read again."""
    facts = np.zeros(len(source), FACTS)
    entry = None
    if isinstance(source, Files):
        entry = f"scan-{short_digest(repr(source.root).encode()):016x}"
        facts["stamp"] = np.fromiter(map(source.stamp, range(len(source))), np.uint64)
        _recall(facts, cache.read(entry))

    def inspect(row: int) -> Facts | Skipped:
        try:
            return source.inspect(row)
        except UnreadableImage as error:
            return Skipped(source.name(row), str(error))

    unknown, skipped = np.flatnonzero(facts["size"][:, 0] == 0), []
    results = read_ahead(inspect, map(int, unknown), workers if source.thread_safe else 0)
    with progress("Checking images", len(unknown)) as update:
        for done, (row, result) in enumerate(zip(unknown, results, strict=True)):
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                facts[row] = (facts["stamp"][row], result.digest, result[1:3], result.white)
            if done % 64 == 0:
                update(done)
    if entry and len(unknown) > len(skipped):
        kept = facts[np.argsort(facts["stamp"])]
        cache.read_or_build(
            entry, kept.nbytes, lambda room: [kept[: room // FACTS.itemsize]], replace=True
        )
    return facts, skipped


def _recall(facts: np.ndarray, stored: np.ndarray | None) -> None:
    if stored is None or not len(stored):
        return
    known = stored.view(FACTS)
    places = np.searchsorted(known["stamp"], facts["stamp"]).clip(max=len(known) - 1)
    same = known["stamp"][places] == facts["stamp"]
    facts[same] = known[places[same]]
