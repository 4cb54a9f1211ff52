"""Any number of tags for each image. A target has a 0 or a 1 for each tag."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from pba.core.errors import PBAError
from pba.core.questions import Question, unknown_labels
from pba.core.wording import listing
from pba.evolution.scores import Evaluation
from pba.formats.labels import NO_LABEL, Labels
from pba.formats.options import Wanted
from pba.formats.tag_cells import ask_if_unclear, tags_of_values
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import CountedLabels, Reading
from pba.tasks.parts.learning import Learning
from pba.tasks.parts.predicting import Extent, Predicting
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

_MOST_CELLS = 2 * 10**9


@dataclass(frozen=True)
class Tags(CountedLabels):
    untrained: tuple[str, ...] = ()  # the tags that only other splits have
    with_blanks: tuple[str, ...] = ()  # the columns that have empty cells beside 0 and 1

    NOUNS = ("tag", "tags")
    ITEM = "image with"
    DTYPE = torch.float32

    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        if len(labels.columns) > 1 or (labels.columns and set(labels.values) == {"-1", "1"}):
            return cls._from_columns(labels)
        ask_if_unclear(labels)
        tags_of = tags_of_values(labels)
        in_training = set(labels.numbers[trained].tolist()) - {NO_LABEL}
        names = sorted({tag for number in in_training for tag in tags_of[number]})
        if len(names) * len(labels.numbers) > _MOST_CELLS:
            raise PBAError(f"{len(names):,} tags are too many for so many images. Drop rare ones.")
        places = {name: place for place, name in enumerate(names)}
        table = np.zeros((len(labels.values), len(names)), np.uint8)
        for row, tags in zip(table, tags_of, strict=True):
            row[[places[tag] for tag in tags if tag in places]] = 1
        untrained = tuple(sorted({tag for tags in tags_of for tag in tags} - places.keys()))
        is_known = np.ones(len(labels.numbers), bool)
        return Reading(cls(names, untrained), labels.spread(table, 0), is_known)

    @classmethod
    def _from_columns(cls, labels: Labels) -> Reading:
        flags = labels.flags()
        if flags is None:
            refuse_unsure_flags(labels)
            raise PBAError(
                f"The columns {listing(labels.columns, 10)} hold more than 0 and 1. Name those "
                "that are tags with --label-column."
            )
        has_zeros = (labels.table() <= 0).any()
        is_labelled = labels.spread(~np.isnan(flags).all(1), not has_zeros)
        targets = labels.spread((flags == 1).astype(np.uint8), 0)
        has_blanks = np.isnan(flags[~np.isnan(flags).all(1)]).any(0)
        blanks = tuple(compress(labels.columns, has_blanks))
        return Reading(cls(labels.columns, with_blanks=blanks), targets, is_labelled)

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        numbers = self.numbers_of(other.names)
        table = np.zeros((len(targets), len(self.names)), np.uint8)
        table[:, numbers[numbers >= 0]] = targets[:, numbers >= 0]
        return Reading(self, table, np.full(len(table), table.any()), self.lacks(other.names))

    def obstacle(self) -> str | None:
        return None if self.names else "No training image has a tag. Check --label-column."

    def ask(self, assumed: Collection[str]) -> Iterator[str]:
        yield from super().ask(assumed)
        if self.with_blanks:
            yield Question(
                f"Beside 0 and 1, some cells of {listing(list(map(repr, self.with_blanks)))} are "
                "empty. Such a blank may mean that the tag is absent, or that nobody looked.",
                "Fill them in, or remove those rows.",
                "absent-tags",
            ).ask(assumed)
        if self.untrained:
            named = listing(list(map(repr, self.untrained)))
            finding = f"Other splits have tags that train lacks: {named}."
            share = len(self.untrained) / (len(self.untrained) + len(self.names))
            yield unknown_labels(finding, self.untrained, self.names, share, assumed)

    def caption(self, target: np.ndarray) -> str:
        return ", ".join(self.names[number] for number in np.flatnonzero(target)) or "(no tag)"


class TagLearning(Learning):
    WRONG_ENDS = {"LogSoftmax": "a log-softmax", "Relu": "a ReLU"}  # a tag is given above 0

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        return _losses(self.outputs(model, images), targets).mean()

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logits = self.outputs(model, images).float()
        return {"tags": targets, "logits": logits, "losses": _losses(logits, targets)}


class TagScorer(Scorer):
    ERROR = "1 - mean average precision"

    def error(self, evaluation: Evaluation) -> float:
        """The mean is over the tags that at least one image has."""
        columns = zip(evaluation["tags"].T, evaluation["logits"].T, strict=True)
        precisions = [average_precision(truth, logits) for truth, logits in columns if truth.any()]
        return 1 - float(np.mean(precisions or 0))

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        shares = targets.mean(0)
        return {"error": 1 - float(shares[shares > 0].mean())}


class TagPredicting(Predicting):
    OUTPUT = "(batch, classes) of logits; an image has the tags above 0"

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def prediction(self, output: Tensor, extent: Extent) -> list[str]:
        return [self.labels.names[number] for number in np.flatnonzero((output > 0).numpy())]

    def cells(self, output: Tensor, extent: Extent) -> dict[str, str]:
        cells = {"tags": ";".join(self.prediction(output, extent))}
        for name, chance in zip(self.labels.names, output.sigmoid().tolist(), strict=True):
            cells[f"p({name})"] = f"{chance:.4f}"
        return cells


class TagReporting(Reporting):
    PART = "tag"

    def parts(self, evaluation: Evaluation) -> list[Part]:
        columns = zip(self.labels.names, evaluation["tags"].T, evaluation["logits"].T, strict=True)
        return [
            Part(name, int(truth.sum()), 1 - average_precision(truth, logits))
            for name, truth, logits in columns
            if truth.any()
        ]

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation["losses"] * ((evaluation["logits"] > 0) != evaluation["tags"]).any(1)

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        return [example.original()], self.labels.caption((example.output() > 0).numpy())


class Multilabel(ComposedTask):
    NAME = "multilabel"
    WANTED = Wanted(tags=True, columns=("tags", "labels"))
    LABELS = Tags
    LEARNING = TagLearning
    SCORING = TagScorer
    PREDICTING = TagPredicting
    REPORTING = TagReporting


def refuse_unsure_flags(labels: Labels) -> None:
    table = labels.table()
    if np.isin(table[~np.isnan(table)], (-1, 0, 1)).all():
        name = labels.columns[int((table == -1).any(0).argmax())]
        raise PBAError(
            f"The column {name!r} holds -1 beside 0 and 1, which may mean unsure. Make each -1 a "
            "0 or a 1, or remove its row. If these are amounts, give "
            "--task regression."
        )


def average_precision(truth: np.ndarray, logits: np.ndarray) -> float:
    """The mean, over the true images, of the precision among all that score as high."""
    everyone = np.sort(logits)
    true = np.sort(logits[truth > 0])
    as_high = len(everyone) - np.searchsorted(everyone, true)
    return float(np.mean((len(true) - np.searchsorted(true, true)) / as_high))


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(
        logits.float(), targets.float(), reduction="none"
    ).sum(1)
