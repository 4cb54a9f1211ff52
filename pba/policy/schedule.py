"""A schedule: which policy holds at which epoch, and its file format."""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.core.files import (
    MEGABYTE,
    check_version,
    parse_json,
    read_text,
    short_digest,
    write_atomically,
)
from pba.core.wording import suggest
from pba.policy.knobs import RGB_KNOBS
from pba.policy.original_log import read_original_log
from pba.policy.policy import NAMED_POLICIES, Policy, check_keys, whole_number

FORMAT = "pba-schedule"
VERSION = 4
MAX_BYTES = 16 * MEGABYTE
MAX_EPOCHS = 10**9
ORIGINAL_LOG_EPOCHS = 200
_FLAT_LIST = re.compile(r"\[\n\s*([^][{}]*?)\n\s*\]")


class Stage(NamedTuple):
    start: int
    policy: Policy


@dataclass(frozen=True)
class Schedule:
    """`stages` are (start epoch, policy) pairs; `source` says which search found them."""

    epochs: int
    stages: tuple[Stage, ...]
    source: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        epochs = whole_number("epochs", self.epochs, 1, MAX_EPOCHS)
        stages = tuple(
            Stage(whole_number("A stage's start", start, 0, epochs - 1), policy)
            for start, policy in self.stages
        )
        if not stages or stages[0].start != 0:
            raise PBAError("The first stage of a schedule must start at epoch 0.")
        for earlier, later in pairwise(stages):
            if later.start <= earlier.start:
                raise PBAError(
                    f"Stages must start in rising order, but {later.start} follows {earlier.start}."
                )
        object.__setattr__(self, "epochs", epochs)
        object.__setattr__(self, "stages", stages)

    def at(self, epoch: int, epochs: int | None = None) -> Policy:
        """The policy of `epoch`, counted from 0, in a run stretched or shrunk to `epochs`."""
        epochs = self.epochs if epochs is None else whole_number("epochs", epochs, 1, MAX_EPOCHS)
        epoch = whole_number(f"The epoch of a run of {epochs}", epoch, 0, epochs - 1)
        # Whole numbers throughout, so that no rounding error adds up.
        own_epoch = epoch * self.epochs // epochs
        started = bisect_right(self.stages, own_epoch, key=lambda stage: stage.start)
        return self.stages[started - 1].policy

    @property
    def operations(self) -> list[str]:
        """The names of the user's operations that the schedule needs."""
        return list(dict.fromkeys(use.name for _, each in self.stages for use in each.operations))

    @cached_property
    def rgb_needs(self) -> list[str]:
        """Its knobs and operations that need red, green and blue."""
        needs = [name for name in RGB_KNOBS if any(p.level(name) for _, p in self.stages)]
        return needs + ["Color"] * any(policy.levels("Color") for _, policy in self.stages)

    def spans(self) -> list[tuple[int, int, Policy]]:
        """Each stage as (first epoch, one past its last, policy)."""
        ends = [stage.start for stage in self.stages[1:]] + [self.epochs]
        return [(start, end, p) for (start, p), end in zip(self.stages, ends, strict=True)]

    @classmethod
    def constant(cls, policy: Policy) -> Schedule:
        return cls(1, (Stage(0, policy),))

    @classmethod
    def from_changes(
        cls,
        epochs: int,
        changes: Iterable[tuple[int, Policy]],
        source: Mapping[str, Any] | None = None,
    ) -> Schedule:
        """Build a schedule from (start, policy) pairs, merging neighbours that are equal."""
        stages: list[Stage] = []
        for start, policy in changes:
            if not stages or stages[-1].policy != policy:
                stages.append(Stage(start, policy))
        return cls(epochs, tuple(stages), source or {})

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], epochs: int | None = None, *, base: Policy | None = None
    ) -> Schedule:
        """Read a schedule file, a run folder, a policy name, or a log of the original PBA.

        A log holds neither its length nor mirror, shift and cutout. They come from `epochs`
        (default 200) and `base` (default: the policy named standard), which other files ignore.
        """
        if path == "yolo":  # which switches its mosaic off for the last tenth
            policy = NAMED_POLICIES["yolo"]
            return cls(100, (Stage(0, policy), Stage(90, replace(policy, mosaic=0))))
        if isinstance(path, str) and path in NAMED_POLICIES:
            return cls.constant(NAMED_POLICIES[path])
        file = Path(path).expanduser()
        if file.is_dir():
            file /= "schedule.json"
        elif not file.exists():
            raise PBAError(
                f"There is no schedule file, run folder or named policy {str(path)!r}. "
                f"{suggest(path, NAMED_POLICIES)}"
            )
        text = read_text(file, "schedule", MAX_BYTES).strip()
        is_log = text.startswith(("[", "("))
        if not is_log:
            document = parse_json(text, file)
            check_version(document, FORMAT, VERSION, file)
        try:
            if not is_log:
                return cls._from_document(document)
            epochs = ORIGINAL_LOG_EPOCHS if epochs is None else epochs
            stages = read_original_log(text, epochs, base or NAMED_POLICIES["standard"])
            return cls.from_changes(epochs, stages)
        except PBAError as error:
            raise PBAError(f"{file}: {error}") from None

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Schedule:
        check_keys("the schedule", document, ["format", "version", "epochs", "stages", "source"])
        if not isinstance(document.get("stages"), list):
            raise PBAError('"stages" must be a list of {"start": ..., "policy": ...} objects.')
        stages = []
        for number, stage in enumerate(document["stages"], 1):
            try:
                check_keys("a stage", stage, ["start", "policy"])
                stages.append(Stage(stage.get("start"), Policy.from_dict(stage.get("policy"))))
            except PBAError as error:
                raise PBAError(f"stage {number}: {error}") from None
        source = document.get("source") or {}
        if not isinstance(source, dict):
            raise PBAError('"source" must be an object, or be left out.')
        return cls(document.get("epochs", 0), tuple(stages), source)

    def fingerprint(self) -> str:
        """A digest of the length and the stages, but not of the source."""
        stages = [(start, policy.to_dict()) for start, policy in self.stages]
        return f"{short_digest(json.dumps([self.epochs, stages], sort_keys=True).encode()):016x}"

    def to_json(self) -> str:
        stages = [{"start": start, "policy": policy.to_dict()} for start, policy in self.stages]
        version = max(policy.version for _, policy in self.stages)
        head = {"format": FORMAT, "version": version, "epochs": self.epochs}
        text = json.dumps({**head, "source": dict(self.source), "stages": stages}, indent=2)
        # One slot a line is what makes the file easy to edit.
        return _FLAT_LIST.sub(_on_one_line, text) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), self.to_json())


def _on_one_line(flat_list: re.Match[str]) -> str:
    entries = re.sub(r"\n\s*", " ", flat_list[1])
    return f"[{entries}]"


def as_schedule(
    value: Schedule | Policy | str | os.PathLike[str], epochs: int | None = None
) -> Schedule:
    if isinstance(value, Schedule):
        return value
    if isinstance(value, Policy):
        return Schedule.constant(value)
    if isinstance(value, str | os.PathLike):
        return Schedule.load(value, epochs)
    raise PBAError(f"Expected a Schedule, a Policy, a path or a name, not {type(value).__name__}.")
