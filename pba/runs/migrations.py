"""Reads run folders of any release as today's. No other code knows their older formats.

Reading changes no file. Only a run that was cut off is rewritten, as it resumes.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.log import warn
from pba.core.questions import ASSUMPTIONS
from pba.core.records import Record, read_safetensors
from pba.core.setting_types import EIGHT_BITS
from pba.core.settings import DataConfig, Role, settings_for
from pba.data.groups import MARKS
from pba.data.pixels.thumbnail import thumbnail_of
from pba.data.sites import open_catalog
from pba.evolution.journal import Journal
from pba.evolution.member import LINEAGE_FILE
from pba.policy.schedule import Schedule
from pba.runs.record import RECORD_FILE, SUMMARY_FILE, RunRecord
from pba.runs.results import Summary
from pba.runs.split_record import EARLIER, SEEN_FILE, VERSION, SplitRecord

AnySummary = TypeVar("AnySummary", bound=Summary)
Document = dict[str, Any]


def read_record(folder: Path) -> RunRecord | None:
    """The folder's run.json, or None if it is no run folder."""
    path = folder / RECORD_FILE
    if not os.path.isfile(path):
        return None
    document = RunRecord.read_document(path)
    if document["version"] == 1:
        document = _record_from_version_1(_RecordVersion1.validated(document, path), folder)
    return RunRecord.validated(document, path)


def read_summary(folder: Path, kind: type[AnySummary]) -> AnySummary:
    path = folder / SUMMARY_FILE
    document = kind.read_document(path)
    if document["version"] == 1:
        document["error_is_share"] = _is_share_in_version_1(document, folder)
        record = read_record(folder)
        document.setdefault("metric", (record and record.asked.get("metric")) or "accuracy")
    return kind.validated(document, path)


def read_splits(folder: Path) -> SplitRecord | None:
    """The folder's seen.npz, or None if it has none that can be read. Release 1 wrote none."""
    try:
        with np.load(folder / SEEN_FILE) as arrays:
            if "version" not in arrays:
                return _splits_from_version_1(dict(arrays))
            if arrays["version"] > VERSION:
                raise PBAError(f"{folder / SEEN_FILE} is of a newer version. Upgrade pba-augment.")
            rows = arrays["digests"], arrays["splits"], arrays["marks"]
            return SplitRecord(*rows, arrays.get("site_paths", rows[0][:0]))
    except (OSError, EOFError, ValueError, KeyError, BadZipFile):
        return None


def _splits_from_version_1(arrays: dict[str, np.ndarray]) -> SplitRecord:
    """It listed the seen images without their splits, and apart from that their thumbnails."""
    named = len(arrays["names"])
    digests = np.append(np.zeros(named, np.uint64), arrays["digests"])
    marks = np.zeros(len(digests), MARKS)
    marks["name"][:named] = arrays["names"]
    for mark, old in zip(marks, arrays["thumbnails"], strict=False):
        mark["thumbnail"] = thumbnail_of(Image.fromarray(old.reshape(8, 8)))
    return SplitRecord(digests, np.full(len(digests), EARLIER, np.int8), marks)


def with_splits_made_again(
    seen: SplitRecord | None, record: RunRecord, config: DataConfig
) -> SplitRecord | None:
    """Adds the splits that version 1 did not record, if the data still gives the run's own."""
    sites = {name: record.asked.get(name) for name in settings_for(Role.SITE)}
    if any(":" in str(site) for site in sites.values()):  # which may name code
        return seen
    with suppress(PBAError):
        catalog = open_catalog(config.updated(**sites, assume=list(ASSUMPTIONS), bands=EIGHT_BITS))
        splits = ("train", "val")
        if all(record.inputs.get(f"{s} images") == catalog.fingerprint(s) for s in splits):
            return SplitRecord.of(catalog).with_earlier(seen)
    return seen


class _RecordVersion1(Record):
    """Releases 1 to 3 all wrote this version."""

    command: str
    asked: dict[str, Any]
    planned: dict[str, Any]
    inputs: dict[str, str]


def _record_from_version_1(old: _RecordVersion1, folder: Path) -> Document:
    inherited = [name for name, value in old.asked.items() if value not in (None, [])]
    if "task" not in old.asked:  # release 1, which inherited nothing and had one task
        inherited = []
        old.planned |= {"task": "classification", "head": "random"}
    if old.command == "search" and "preset" not in old.planned:
        # Release 1 wrote its default preset as if it had been asked for.
        old.planned["preset"] = old.asked.get("preset")
        if old.planned["preset"] == "wide":
            old.asked["preset"] = None
    if old.asked.get("population") == 16:  # releases 1 and 2 did the same with this default
        old.asked["population"] = None
    old.asked |= {"program": None, "weights": None}
    old.planned["bands"] = EIGHT_BITS  # as its checkpoints were trained
    if "schedule" in old.inputs and (folder / "schedule.json").exists():
        old.inputs["schedule"] = Schedule.load(folder).fingerprint()
    # Those releases had other rules for reading and splitting, so the images are not compared.
    return {**old.model_dump(), "inherited": inherited, "is_comparable": False}


class _ModelTask(Record):
    FORMAT = "pba-model"
    task: str = "classification"


def _is_share_in_version_1(summary: Document, folder: Path) -> bool:
    """Where that cannot be told, errors are shown as plain numbers, which is never wrong."""
    if summary.get("command") == "compare":
        return bool(re.search(r"Test [a-z ]+: [\d.]+%", str(summary.get("message"))))
    with suppress(PBAError):
        _, model = read_safetensors(folder / "model.safetensors", _ModelTask, "pt")
        return model.task not in ("regression", "own")
    return False


def upgrade_cut_off(
    folder: Path, record: RunRecord, fingerprints: dict[str, str], digests: np.ndarray
) -> RunRecord:
    """Makes an unfinished run of version 1 one of today's, for images with these `digests`."""
    is_read_alike = record.inputs == fingerprints
    if record.command == "search":
        if not is_read_alike and not _saw_most_of(folder, digests):
            return record  # which then does not fit the images
        _write_lineage_files(Journal(folder / "work"))
    elif not is_read_alike:
        _set_work_aside(folder)
    upgraded = record.model_copy(update={"inputs": fingerprints, "is_comparable": True})
    upgraded.write(folder / RECORD_FILE)
    return upgraded


def _saw_most_of(folder: Path, digests: np.ndarray) -> bool:
    """Whether these are the search's own images, which today's rules may split otherwise."""
    record = read_splits(folder)
    return record is None or bool(np.isin(record.digests[record.digests > 0], digests).mean() > 0.5)


def _write_lineage_files(journal: Journal) -> None:
    """Gives each checkpoint its lineage hash, which version 1 kept in the weights' header."""
    for member, outcome in enumerate(journal.rounds[-1].members if journal.rounds else []):
        write_atomically(journal.checkpoint(member) / LINEAGE_FILE, outcome.lineage)


def _set_work_aside(folder: Path) -> None:
    """Moves the checkpoints away, since they may have been trained on what are now test images."""
    aside = folder / "work-before-upgrade"
    with suppress(FileNotFoundError):
        (folder / "work").rename(aside)
        warn(
            "The images are now read or split otherwise than when this run began, so its trainings "
            f"start again. What it had so far is in {aside.name}/."
        )
