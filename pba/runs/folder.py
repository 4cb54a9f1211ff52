"""A run folder: one process at a time, and only ever for the settings and data that began it."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from pba.core.advice import explain
from pba.core.config_file import write_config
from pba.core.errors import PBAError, RunError
from pba.core.importing import name_of, was_named
from pba.core.outputs import refuse_inside
from pba.core.settings import Role, RunConfig, flag, has_role
from pba.models.registry import is_custom
from pba.runs.migrations import read_record, upgrade_cut_off
from pba.runs.record import A_DATASET, RECORD_FILE, SITE_DATA, SUMMARY_FILE, RunRecord
from pba.runs.results import Summary
from pba.tasks.own import task_name

LOCK_FILE = ".lock"
_OUTPUTS = (
    "summary.json", "schedule.json", "history.json", "config.yaml", "model.safetensors",
    "report.html", "seen.npz", "tensorboard", "work",
)  # fmt: skip
_RESULTS = ("summary.json", "history.json", "model.safetensors", "report.html")
_PROGRESS = ("rounds/*.json", "*.safetensors", "*/*.safetensors", "state.pt", "*/state.pt")
_TORN = re.compile(rf"\.({'|'.join(map(re.escape, ('run.json', *_OUTPUTS)))})\.\d+\.partial")
_WORK = re.compile(
    r"\.?(rounds|tune|trunk|scout(-\w+)?|rehearsal|screen\.json|job-\w+\.pkl|state\.pt"
    r"|(state|.+-seed-\d+(-early)?)(\.safetensors)?)"
    r"(\.\d+\.partial)?"
)
_ELSEWHERE = "Give another --out, or delete that folder to start afresh."


class RunFolder:
    """A locked run folder. `shown` is its path as typed; `work` holds what a resume needs."""

    def __init__(self, shown: Path, command: str, config: RunConfig) -> None:
        self.shown = shown
        self.path = shown.resolve()
        self.command = command
        self.work = self.path / "work"
        self.tensorboard = self.path / "tensorboard"
        self._record = RunRecord(
            command=command, asked=_asked(config), planned={}, inherited=[], inputs={}
        )
        earlier = read_record(self.path)
        if not earlier:
            self._check_is_free()
        # A run that failed before it trained anything has nothing to protect.
        self.has_begun = bool(earlier) and has_trained(self.path)
        if earlier and self.has_begun:
            self._check_settings(earlier)
            self._record = earlier

    @property
    def is_finished(self) -> bool:
        return (self.path / SUMMARY_FILE).exists()

    @property
    def is_comparable(self) -> bool:
        return self._record.is_comparable

    @property
    def planned(self) -> dict[str, Any]:
        """The settings as the first attempt filled them in; empty for a new run."""
        return self._record.planned

    @property
    def inputs(self) -> dict[str, str]:
        return self._record.inputs

    def _check_is_free(self) -> None:
        for name in _OUTPUTS:
            if (self.path / name).exists():
                raise PBAError(
                    f"{self.shown} is no run folder, yet it holds {name}. Give another --out."
                )

    def _check_settings(self, record: RunRecord) -> None:
        if record.command != self.command:
            raise PBAError(f"{self.shown} holds a run of `pba {record.command}`. {_ELSEWHERE}")
        changes = []
        model = str(record.planned.get("model"))
        is_named = model in map(self._record.asked.get, ("model", "task")) or was_named(model)
        if is_custom(model) and not is_named:
            raise PBAError(f"The run in {self.shown} has the model {model}. Name it again.")
        for name, now in self._record.asked.items():
            before = record.asked.get(name, now)
            planned = record.planned.get(name, before)
            is_compared_by_content = name in SITE_DATA and (now or name != "site_images")
            if now not in (before, planned) and not is_compared_by_content:
                changes.append(f"{flag(name)} was {_shown(before, planned)} and is {_shown(now)}")
        if changes:
            raise PBAError(
                f"{self.shown} holds a run with other settings: {'; '.join(changes)}. {_ELSEWHERE}"
            )

    def accept(self, inputs: dict[str, str], inherited: list[str], digests: np.ndarray) -> None:
        """Takes a new run's fingerprints, or holds them against those that the run began with.

        `digests` are those of all its images.
        """
        if not self.has_begun:
            self._record.inputs = inputs
            self._record.inherited = inherited
            return
        if not self.is_comparable:
            self.check_inputs({name: inputs[name] for name in inputs.keys() & {"schedule"}})
            self._record = upgrade_cut_off(self.path, self._record, inputs, digests)
        self.check_inputs(inputs)

    def check_inputs(self, inputs: dict[str, str]) -> None:
        changed = [name for name in inputs if self._record.inputs.get(name) != inputs[name]]
        if changed:
            raise PBAError(
                f"The {' and the '.join(changed)} changed since the run in {self.shown} began. "
                f"Restore what it began with to resume it. {_ELSEWHERE}"
            )

    def begin(self, planned: dict[str, Any], config: dict[str, Any]) -> None:
        if not self.has_begun:
            self._record.planned = _as_json(planned)
            self._record.write(self.path / RECORD_FILE)
            (self.path / "seen.npz").unlink(missing_ok=True)  # of an attempt that trained nothing
        write_config(self.path / "config.yaml", config)
        self.work.mkdir(exist_ok=True)

    def finish(self, summary: Summary) -> None:
        summary.write(self.path / SUMMARY_FILE)
        self._clear_work()

    def _clear_work(self) -> None:
        """Deletes what runs put into work/, and none of the user's files."""
        for path in self.work.glob("*"):
            if not _WORK.fullmatch(path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
        with suppress(OSError):
            self.work.rmdir()


def has_trained(folder: Path) -> bool:
    if any((folder / name).exists() for name in _RESULTS):
        return True
    return any(any((folder / "work").glob(pattern)) for pattern in _PROGRESS)


@contextmanager
def locked_folder(command: str, config: RunConfig, shown: Path) -> Iterator[RunFolder]:
    for data in (getattr(config, name, None) for name in ("data", *SITE_DATA)):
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
        yield folder
    finally:
        lock.release()
        if not existed and os.listdir(shown) in ([], [LOCK_FILE]):  # refused before it began
            shutil.rmtree(shown, ignore_errors=True)


def _asked(config: RunConfig) -> dict[str, Any]:
    """The settings that shape the result, with objects by their names."""
    asked = {name: value for name, value in config if not has_role(name, Role.RESOURCE)}
    if config.program:
        asked["program"] = name_of(config.program)
    if config.task:
        asked["task"] = task_name(config.task)
    for name in asked:
        if has_role(name, Role.CODE):
            asked[name] = list(map(name_of, asked[name]))
        elif name in SITE_DATA:
            asked[name] = _remembered(asked[name])
    return _as_json(asked)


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
