"""The part of a task that turns labels into targets, and describes them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pba.core.questions import Question
from pba.core.wording import listing
from pba.formats.labels import Labels, as_number, is_missing, plain_number


class Reading(NamedTuple):
    """The labels of some images, as a task has read them."""

    labels: "LabelSpace"
    targets: np.ndarray  # a row for each image
    known: np.ndarray  # whether each image has a target that can be used
    unknown_names: tuple[str, ...] = ()  # that the data has and `labels` lacks


@dataclass(frozen=True)
class LabelSpace:
    """The classes, tags, columns or characters that targets refer to by number."""

    names: list[str]

    NOUNS: ClassVar[tuple[str, str]] = ("class", "classes")  # for one name, and for several
    SCORES_UNKNOWN_NAMES: ClassVar[bool] = False  # as errors; otherwise they would be left out
    STORED: ClassVar[tuple[str, ...]] = ()  # the fields beyond `names` that a model's file holds
    DTYPE: ClassVar[torch.dtype] = torch.int64  # of targets, as torch's losses take them

    def __str__(self) -> str:
        one, several = self.NOUNS
        return f"{len(self.names):,} {one if len(self.names) == 1 else several}"

    # Reading.

    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        """Reads a table's cells. `trained` marks the images whose labels may give the names."""
        raise NotImplementedError

    def fitted(self, train: np.ndarray) -> Self:
        """A copy with whatever statistics it needs of the training targets."""
        return self

    def translated(self, other: Any, targets: np.ndarray) -> Reading:
        """Renumbers `targets` from the `other` label space of the same task to this one."""
        raise NotImplementedError

    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.STORED}

    def numbers_of(self, names: list[str]) -> np.ndarray:
        """Each name's number in this label space, or -1."""
        numbers = {plain_number(name): number for number, name in enumerate(self.names)}
        numbers |= {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(name, -1) for name in names], np.int32)

    def lacks(self, names: list[str]) -> tuple[str, ...]:
        """Those of `names` that are not in this label space."""
        return tuple(
            sorted(n for n, place in zip(names, self.numbers_of(names), strict=True) if place < 0)
        )

    def quoted(self, is_chosen: np.ndarray) -> str:
        """Lists the chosen names for a message."""
        return listing([repr(self.names[number]) for number in np.flatnonzero(is_chosen)])

    # Splitting and checking.

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each image. A split that is made takes its share of every stratum."""
        return np.zeros(len(targets), int)

    def has_labels(self, targets: np.ndarray) -> bool:
        """Whether a split with these targets can be given an error."""
        return True

    def obstacle(self) -> str | None:
        """Why nothing can be learned from this data, if so."""
        return None

    def ask(self, assumed: Collection[str]) -> Iterator[str]:
        """Asks what only the user can say of these labels, and notes the answers."""
        return iter(())

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        """What the user should know about the targets of each split."""
        return iter(())

    def notes(self) -> list[str]:
        """How the labels were read, where that is not plain."""
        return []

    # Showing targets, and handing them out.

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        """What `pba check --json` counts beside the images."""
        return {}

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        """One split's column in the table of `pba check`, by the names of its rows."""
        return {}

    def caption(self, target: np.ndarray) -> str:
        """One image's target in words."""
        return ""

    def for_dataset(self, target: np.ndarray) -> Any:
        """One image's target, as ImageDataset gives it."""
        return torch.tensor(target, dtype=self.DTYPE)

    def for_own_task(self, targets: Tensor) -> Any:
        """A batch's targets, in the types that torch's losses take."""
        return targets.to(self.DTYPE)


class CountedLabels(LabelSpace):
    """A label space in which an image can have several names, as with tags and boxes."""

    ITEM: ClassVar[str]  # as in "val has no image with 'rust'"

    def counts(self, targets: np.ndarray) -> np.ndarray:
        """How often each image has each name."""
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each image's rarest name."""
        is_present = self.counts(targets) > 0
        strata = np.zeros(len(targets), int)
        for rank, number in enumerate(np.argsort(-is_present.sum(0), kind="stable"), 1):
            strata[is_present[:, number]] = rank
        return strata

    def has_labels(self, targets: np.ndarray) -> bool:
        return bool(self.counts(targets).any())

    def ask(self, assumed: Collection[str]) -> Iterator[str]:
        return (question.ask(assumed) for question in spelling_questions(self.names))

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        for split, rows in targets.items():
            is_absent = self.counts(rows).sum(0) == 0
            if len(rows) and is_absent.any():
                yield f"{split} has no {self.ITEM} {self.quoted(is_absent)}."

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        totals = self.counts(targets).sum(0)
        return {name: f"{count:,}" for name, count in zip(self.names, totals, strict=True)}


def spelling_questions(names: list[str]) -> Iterator[Question]:
    alike = defaultdict(list)
    for name in names:
        number = as_number(name)
        if len(name) > 1 or name.isdecimal():  # a and A are two classes of letters
            key = number if np.isfinite(number) else re.sub(r"[\s_]", "", name.casefold())
            alike[key].append(name)
    pairs = [" and ".join(map(repr, same)) for same in alike.values() if len(same) > 1]
    if pairs:
        finding = f"These labels look alike: {listing(pairs)}."
        yield Question(finding, "If they mean the same, spell them the same.", "exact-labels")
    gaps = [repr(name) for name in names if is_missing(name) and name.lower() not in ("none", "")]
    if gaps:
        finding = f"The label {listing(gaps)} may mark a missing one."
        yield Question(finding, "If so, empty its cells.", "exact-labels")
