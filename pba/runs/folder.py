"""A run folder: one process at a time, and only ever for the settings and data that began it."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from pba.core.advice import explain
from pba.core.config_file import write_config
from pba.core.errors import PBAError, RunError
from pba.core.importing import name_of
from pba.core.outputs import refuse_inside as refuse_inside
from pba.core.records import Record
from pba.core.settings import RunConfig, SearchConfig, flag
from pba.tasks.own import task_name

# Like DATA, these are compared by content. They are recorded for later runs to inherit.
SITE_DATA = ("val_data", "test_data")
A_DATASET = "(a Dataset)"
LOCK_FILE = ".lock"
NOUNS = {"screen": "screen", "search": "search", "train": "training", "compare": "comparison"}
_OUTPUTS = (
    "summary.json", "schedule.json", "history.json", "config.yaml", "model.safetensors",
    "report.html", "seen.npz", "tensorboard", "work",
)  # fmt: skip
_RESULTS = ("summary.json", "history.json", "model.safetensors", "report.html")
_PROGRESS = ("rounds/*.json", "*.safetensors", "*/*.safetensors")
_TORN = re.compile(rf"\.({'|'.join(map(re.escape, ('run.json', *_OUTPUTS)))})\.\d+\.partial")
_WORK = re.compile(
    r"\.?(rounds|tune|scout|screen\.json|job-\w+\.pkl|(state|.+-seed-\d+)(\.safetensors)?)"
    r"(\.\d+\.partial)?"
)
_ELSEWHERE = "Give another --out, or delete that folder to start afresh."


class RunRecord(Record):
    """What a resume is recognised by: the settings as given and as filled in, and fingerprints."""

    FORMAT = "pba-run"
    command: str
    asked: dict[str, Any]
    planned: dict[str, Any]
    inputs: dict[str, str]

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        path = folder / "run.json"
        if not os.path.isfile(path):
            return None
        record = cls.read(path)
        unknown = record.planned.keys() - {entry.name for entry in fields(SearchConfig)}
        if unknown:
            raise PBAError(f"{path} is damaged (unknown setting {min(unknown)!r}). Restore it.")
        if record.command == "search" and "preset" not in record.planned:
            # Release 1 wrote its default as if it had been asked for.
            preset = record.asked.get("preset")
            record.planned["preset"] = preset
            record.asked["preset"] = None if preset == "wide" else preset
        if record.asked.get("population") == 16:  # releases 1 and 2 did the same with this default
            record.asked["population"] = None
        if record.planned:
            record.planned.setdefault("head", "random")  # release 1 knew no other
        return record

    @property
    def is_of_release_1(self) -> bool:
        return "task" not in self.asked


class RunFolder:
    """`work` holds what only a resume needs. summary.json is written last and marks the end."""

    def __init__(self, shown: Path, command: str, config: RunConfig) -> None:
        self.shown = shown
        self.path = shown.resolve()
        self.command = command
        self.work = self.path / "work"
        self.tensorboard = self.path / "tensorboard"
        self.summary = self.path / "summary.json"
        asked = {
            entry.name: getattr(config, entry.name)
            for entry in fields(config)
            if entry.metadata["shapes_result"]
        }
        if config.task:
            asked["task"] = task_name(config.task)
        for name in asked.keys() & {"operation", "rival"}:
            asked[name] = list(map(name_of, asked[name]))
        for name in SITE_DATA:
            asked[name] = _remembered(asked[name])
        self._asked = _as_json(asked)
        self._record: RunRecord | None = None
        record = RunRecord.of(self.path)
        if record:
            # A run that failed before it trained anything has nothing to protect.
            if self._has_trained():
                self._record = record
                self._check_settings(record)
        else:
            taken = [name for name in _OUTPUTS if (self.path / name).exists()]
            if taken:
                raise PBAError(
                    f"{shown} is no run folder, yet it holds {taken[0]}. Give another --out."
                )

    @property
    def is_finished(self) -> bool:
        return self.summary.exists()

    @property
    def has_begun(self) -> bool:
        return self._record is not None

    @property
    def planned(self) -> dict[str, Any]:
        """The settings as the first attempt filled them in; empty for a new run."""
        return self._record.planned if self._record else {}

    @property
    def is_of_release_1(self) -> bool:
        return bool(self._record and self._record.is_of_release_1)

    def _has_trained(self) -> bool:
        if any((self.path / name).exists() for name in _RESULTS):
            return True
        return any(any(self.work.glob(pattern)) for pattern in _PROGRESS)

    def _check_settings(self, record: RunRecord) -> None:
        if record.command != self.command:
            raise PBAError(f"{self.shown} holds a run of `pba {record.command}`. {_ELSEWHERE}")
        changes = []
        for name, now in self._asked.items():
            before = record.asked.get(name, now)
            planned = record.planned.get(name, before)
            if now not in (before, planned) and name not in SITE_DATA:
                changes.append(f"{flag(name)} was {_shown(before, planned)} and is {_shown(now)}")
        if changes:
            raise PBAError(
                f"{self.shown} holds a run with other settings: {'; '.join(changes)}. {_ELSEWHERE}"
            )

    def check_inputs(self, inputs: dict[str, str]) -> None:
        """`inputs` maps a description, such as "train images", to a fingerprint."""
        before = self._record.inputs if self._record else inputs
        changed = [name for name in inputs if before.get(name) != inputs[name]]
        if changed:
            raise PBAError(
                f"The {' and the '.join(changed)} changed since the run in {self.shown} began. "
                f"Restore what it began with to resume it. {_ELSEWHERE}"
            )

    def begin(
        self, planned: dict[str, Any], inputs: dict[str, str], config: dict[str, Any]
    ) -> None:
        if not self._record:
            self._record = RunRecord(
                command=self.command, asked=self._asked, planned=_as_json(planned), inputs=inputs
            )
            self._record.write(self.path / "run.json")
        write_config(self.path / "config.yaml", config)
        self.work.mkdir(exist_ok=True)

    def clear_work(self) -> None:
        """Of what a run puts there, and of nothing else."""
        for path in self.work.glob("*"):
            if not _WORK.fullmatch(path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
        with suppress(OSError):
            self.work.rmdir()


@contextmanager
def locked_folder(command: str, config: RunConfig, shown: Path) -> Iterator[RunFolder]:
    for data in (config.data, config.val_data, config.test_data):
        if isinstance(data, str):
            refuse_inside(shown, Path(data).expanduser())
    lock = FileLock(shown / LOCK_FILE, timeout=0)
    existed = os.path.exists(shown)
    try:
        shown.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise PBAError(
            f"Another process is running in {shown}. Wait for it to end, or give another --out. "
            f"If it was killed on another host, delete {shown / LOCK_FILE}."
        ) from None
    except OSError as error:
        advice = explain(error)
        if isinstance(advice, RunError):
            raise advice from None
        raise PBAError(
            f"Cannot write to --out {shown}: {error.strerror}. Give another folder."
        ) from None
    try:
        folder = RunFolder(shown, command, config)
        for torn in folder.path.glob(".*.partial"):
            if _TORN.fullmatch(torn.name):
                torn.unlink()
        was_finished = folder.is_finished
        yield folder
        if folder.is_finished and not was_finished:
            folder.clear_work()
    finally:
        lock.release()
        if not existed and os.listdir(shown) in ([], [LOCK_FILE]):  # refused before it began
            shutil.rmtree(shown, ignore_errors=True)


def _remembered(data: Any) -> str | None:
    if data is None:
        return None
    if not isinstance(data, str):
        return A_DATASET
    path = os.path.expanduser(data)
    return os.path.abspath(path) if os.path.exists(path) else data


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _shown(asked: Any, planned: Any = None) -> str:
    value = planned if asked is None else asked
    return "left open" if value is None else json.dumps(value, ensure_ascii=False)
