"""The images that a run trained or selected on, so that none of them is later a test image.

An image is known again by its content's digest, or after it was saved anew by a tiny thumbnail.
"""

import io
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch.nn import functional as F

from pba.core.files import short_digest, write_atomically
from pba.core.log import warn
from pba.core.threads import read_ahead
from pba.data.catalog import Catalog
from pba.data.pixels.reading import load, threads_for
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import Pixels
from pba.policy.schedule import Schedule

SEEN_FILE = "seen.npz"
_SIDE = 8
# The root mean square difference between thumbnails, in grey levels, up to which they are one
# picture.
_MAX_GAP_SAME_NAME = 6.0
_MAX_GAP_OTHER_NAME = 2.0
_CELLS_AT_ONCE = 1 << 24


def record_seen(folder: Path, catalog: Catalog, resize: Resize, pixels: Pixels) -> None:
    """Adds to the record of an earlier attempt, whose weights the run goes on from."""
    seen = range(catalog.spans["val"].stop)
    left_out = np.array(catalog.left_out, np.uint64)
    digests = np.append(catalog.digests[seen], left_out)
    earlier = _read_seen(folder)
    if earlier and np.isin(digests, earlier["digests"]).all():
        return
    arrays: dict[str, Any] = {
        "digests": digests,
        "names": _names(catalog, seen),
        "thumbnails": _thumbnails(pixels.images(seen)),
    }
    if earlier:
        arrays = {name: np.concatenate([earlier[name], own]) for name, own in arrays.items()}
    file = io.BytesIO()
    np.savez(file, **arrays, left_out=left_out, mode=resize.mode, size=resize.size or ())
    write_atomically(folder / SEEN_FILE, file.getvalue())


def _read_seen(folder: Path) -> dict[str, np.ndarray] | None:
    try:
        with np.load(folder / SEEN_FILE) as seen:
            return dict(seen)
    except (OSError, EOFError, ValueError, BadZipFile):
        return None


def pass_on_seen(source: Path | None, folder: Path) -> None:
    """A comparison's folder serves as a schedule too."""
    if source and (source / SEEN_FILE).is_file():
        write_atomically(folder / SEEN_FILE, (source / SEEN_FILE).read_bytes())


def which_seen(
    catalog: Catalog, folder: Path | None, exactly: bool, among: str = "digests"
) -> np.ndarray | None:
    """For each test image, or None without a record. `exactly` goes by content alone.

    `among` "left_out" are only those that a training kept out of its own test.
    """
    seen = _read_seen(folder) if folder else None
    if not seen or among not in seen:
        return None
    is_seen = np.isin(catalog.digests[catalog.spans["test"]], seen[among])
    return is_seen if exactly else is_seen | _look_alike(catalog, seen)


def without_seen(catalog: Catalog, schedule: Schedule, folder: Path | None) -> Catalog:
    """`folder` is that of the search which found the schedule, if it is known."""
    searched_on = schedule.source.get("data")
    test = catalog.spans["test"]
    if not searched_on or not test:
        return catalog
    is_same = searched_on == catalog.fingerprint("train", "val")
    is_seen = which_seen(catalog, folder, exactly=is_same)
    if is_seen is None:
        if is_same:
            return catalog
        message = (
            "The schedule was searched on other images or splits, of which there is no record. If "
            "any of these test images were among them, the test error flatters it."
        )
        return _warned(catalog, message)
    if not is_seen.any():
        return catalog
    message = (
        f"{is_seen.sum():,} of the {len(test):,} test images are left out, because the search "
        "trained or selected on them."
    )
    return _warned(catalog.without(np.array(test)[is_seen]), message)


def _warned(catalog: Catalog, message: str) -> Catalog:
    warn(message)
    return replace(catalog, warnings=[*catalog.warnings, message])


def _look_alike(catalog: Catalog, seen: dict[str, np.ndarray]) -> np.ndarray:
    mode = str(seen["mode"])
    size = tuple(seen["size"].tolist()) or None
    resize = Resize(mode, size, catalog.white)
    test = catalog.spans["test"]
    source = catalog.source
    rows = catalog.rows[test].tolist()
    images = read_ahead(lambda row: load(source, row, resize), rows, threads_for(source, None))
    ours = torch.tensor(_thumbnails(images)).float() - 128
    theirs = torch.tensor(seen["thumbnails"]).float() - 128
    names = _names(catalog, test)
    found = []
    at_once = max(1, _CELLS_AT_ONCE // len(theirs))
    for start in range(0, len(ours), at_once):
        gaps = torch.cdist(ours[start : start + at_once], theirs) / _SIDE
        same_name = torch.from_numpy(names[start : start + at_once, None] == seen["names"])
        # Where many images are that close, as on a production line, none is the same one.
        nearest = gaps.topk(min(4, len(theirs)), largest=False).values
        is_close = nearest[:, 0] <= _MAX_GAP_OTHER_NAME
        stands_out = 3 * nearest[:, 0] <= nearest[:, -1]
        matches_by_name = (same_name & (gaps <= _MAX_GAP_SAME_NAME)).any(1)
        found.append((is_close & stands_out) | matches_by_name)
    return torch.cat(found).numpy()


def _names(catalog: Catalog, indices: range) -> np.ndarray:
    """Digests of the paths within the data, without their suffixes."""
    paths = (catalog.name(index).removeprefix(catalog.source.root) for index in indices)
    stems = (os.path.splitext(path)[0] for path in paths)
    return np.array([short_digest(os.fsencode(stem)) for stem in stems], np.uint64)


def _thumbnails(images: Iterable[np.ndarray]) -> np.ndarray:
    luma = np.array([0.299, 0.587, 0.114], np.float32)
    greys = (torch.from_numpy(np.tensordot(luma, image, 1))[None] for image in images)
    small = (F.adaptive_avg_pool2d(grey, _SIDE).round().flatten().numpy() for grey in greys)
    return np.fromiter(small, np.dtype((np.uint8, _SIDE**2)))
