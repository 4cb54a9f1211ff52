"""One class for each image. A target is the class's number."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.evolution.scores import Evaluation, Scores
from pba.formats.index import numbered
from pba.formats.labels import Labels, as_number, plain_number
from pba.formats.list_cells import listed
from pba.formats.options import Wanted
from pba.images.devices import upload
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading, spelling_questions
from pba.tasks.parts.learning import Defaults, Learning
from pba.tasks.parts.predicting import Extent, Predicting
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

_TINY_CLASS = 2
_STRONG_IMBALANCE = 10
_SHARPNESSES = np.geomspace(0.3, 3, 21).tolist()


class Classes(LabelSpace):
    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        """The classes are those of the training images. Without any, every target is -1."""
        labels = _single_label(labels)
        classes = cls(labels.used(trained))
        targets = labels.spread(classes.numbers_of(labels.values), -1)
        return Reading(classes, targets, (targets >= 0) | (not labels.values))

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        numbers = np.append(self.numbers_of(other.names), np.int32(-1))[targets]
        return Reading(self, numbers, numbers >= 0, self.lacks(other.names))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def obstacle(self) -> str | None:
        if len(self.names) >= 2:
            return None
        found = f"only the class {self.names[0]!r}" if self.names else "no labels"
        return (
            f"The data has {found}. A search needs at least two classes, one folder each, or a CSV "
            "of labels, to measure what helps. To augment images without labels, use `pba apply`."
        )

    def ask(self, assumed: Collection[str]) -> Iterator[str]:
        return (question.ask(assumed) for question in spelling_questions(self.names))

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        counts = {split: np.bincount(t, minlength=len(self.names)) for split, t in targets.items()}
        train = counts["train"]
        if (train <= _TINY_CLASS).any():
            tiny = self.quoted(train <= _TINY_CLASS)
            yield f"Classes with only one or two training images: {tiny}."
        if train.max() >= _STRONG_IMBALANCE * train.min():
            yield (
                f"The classes are imbalanced: {train.min():,} to {train.max():,} training images "
                "each. The metric balanced-accuracy weighs them alike."
            )
        for split in ("val", "test"):
            if counts[split].any() and not counts[split].all():
                yield f"{split} has no image of {self.quoted(counts[split] == 0)}."

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        counts = np.bincount(targets[targets >= 0], minlength=len(self.names))
        return {name: f"{count:,}" for name, count in zip(self.names, counts, strict=True)}

    def caption(self, target: np.ndarray) -> str:
        return self.names[target] if self.names else ""

    def for_dataset(self, target: np.ndarray) -> int:
        return int(target)


@dataclass(frozen=True)
class ClassLearning(Learning):
    # By device. Added to the logits in the loss, they make the bare logits those of a world in
    # which all classes are equally common (Menon et al. 2021).
    log_shares: dict[torch.device, Tensor] = field(default_factory=dict, compare=False)

    DEFAULTS = Defaults(resize="crop")

    def favouring(self, metric: str, targets: np.ndarray) -> Self:
        if metric != "balanced-accuracy":
            return self
        counts = np.bincount(targets, minlength=self.output_count()).clip(min=1)
        shares = torch.from_numpy(np.log(counts / counts.max())).float()
        return replace(self, log_shares={shares.device: shares})

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        logits = self.outputs(model, images)
        if self.log_shares:
            if logits.device not in self.log_shares:  # before any CUDA graph is recorded
                on_host = self.log_shares[torch.device("cpu")].numpy()
                self.log_shares[logits.device] = upload(on_host, logits.device)
            logits = logits + self.log_shares[logits.device]
        return F.cross_entropy(logits, targets.long())

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logits = self.outputs(model, images).float()

        def losses(sharpness: float) -> Tensor:
            return F.cross_entropy(logits * sharpness, targets.long(), reduction="none")

        return {
            "labels": targets,
            "found": logits.argmax(1),
            "wrong": logits.argmax(1) != targets,
            "losses": losses(1),
            "tempered": torch.stack([losses(sharpness) for sharpness in _SHARPNESSES], 1),
        }


class ClassScorer(Scorer):
    ERROR = "the share of images that are wrong"

    def check_metric(self, metric: str) -> None:
        """Every metric suits classes."""

    def error(self, evaluation: Evaluation) -> float:
        return float(evaluation["wrong"].mean(dtype=float))

    def scores(self, evaluation: Evaluation) -> Scores:
        def mean(score: str) -> float:
            return float(self.image_errors(evaluation, score).mean(dtype=float))

        return Scores(mean("loss"), mean("error"), mean("balanced_error"))

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        _, counts = np.unique(targets, return_counts=True)
        return {
            "error": 1 - float(counts.max() / counts.sum()),
            "balanced_error": 1 - 1 / len(counts),
        }

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray:
        if score == "balanced_error":
            return evaluation["wrong"] * _balancing_weights(evaluation["labels"])
        return evaluation["losses" if score == "loss" else "wrong"]

    def smooth_score(self, metric: str) -> str:
        return "loss"

    def smooth_scores(self, evaluation: Evaluation, metric: str, blocks: np.ndarray) -> np.ndarray:
        """The loss at its best temperature, since augmentation also shifts mere confidence."""
        if metric == "loss":
            return evaluation["losses"]
        losses = evaluation["tempered"].astype(float)
        if metric == "balanced-accuracy":
            losses *= _balancing_weights(evaluation["labels"])[:, None]
        return losses[:, losses.mean(0).argmin()]

    def true_and_found(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
        return evaluation["labels"], evaluation["found"]

    def explanation(self) -> list[str]:
        return []

    def curves(self, scores: Scores) -> dict[str, float]:
        return {"accuracy": 1 - scores.error, "balanced_accuracy": 1 - scores.balanced_error}


@dataclass(frozen=True, kw_only=True)
class ClassPredicting(Predicting):
    top: int = 1  # how many of the likeliest classes a row has

    OUTPUT = "(batch, classes) of logits; their softmax gives probabilities"

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def prediction(self, output: Tensor, extent: Extent) -> str:
        return self.labels.names[int(output.argmax())]

    def cells(self, output: Tensor, extent: Extent) -> dict[str, str]:
        likeliest = output.argsort(descending=True, stable=True)[: self.top].tolist()
        chances = output.softmax(0)
        cells = {}
        for rank, number in enumerate(likeliest, 1):
            ending = f"_{rank}" if rank > 1 else ""
            cells[f"label{ending}"] = self.labels.names[number]
            cells[f"probability{ending}"] = f"{chances[number]:.4f}"
        return cells


class ClassReporting(Reporting):
    def parts(self, evaluation: Evaluation) -> list[Part]:
        names = self.labels.names
        counts = np.bincount(evaluation["labels"])
        wrong = np.bincount(evaluation["labels"], evaluation["wrong"])
        return [Part(names[n], counts[n], wrong[n] / counts[n]) for n in counts.nonzero()[0]]

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation["losses"] * evaluation["wrong"]

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        output = example.output()
        name = self.labels.names[int(output.argmax())]
        return [example.original()], f"{name} ({output.softmax(0).max():.0%})"


class Classification(ComposedTask):
    NAME = "classification"
    WANTED = Wanted(classes=True)
    LABELS = Classes
    LEARNING = ClassLearning
    SCORING = ClassScorer
    PREDICTING = ClassPredicting
    REPORTING = ClassReporting


def _single_label(labels: Labels) -> Labels:
    """Merges several 0/1 columns into one. The column that is set names the class."""
    if len(labels.columns) <= 1:
        return _plainly_named(labels) if labels.columns else labels
    flags = labels.flags()
    if flags is not None:
        flags = np.nan_to_num(flags)
    if flags is None or (flags.sum(1) > 1).any():
        raise PBAError(
            f"The columns {listing(labels.columns, 10)} do not give each image one class. Name "
            "one with --label-column, or give another --task."
        )
    names = sorted(labels.columns)
    ranks = np.array([names.index(column) for column in labels.columns], np.int32)
    numbers = np.where(flags.sum(1) == 1, ranks[flags.argmax(1)], -1)
    return Labels(["label"], names, labels.spread(numbers, -1))


def _plainly_named(labels: Labels) -> Labels:
    """Reads ['cat'] as cat, and 3.0 as 3 unless other classes have fractions."""
    lists = list(map(listed, labels.values))
    names = labels.values
    if all(items and len(items) == 1 for items in lists):
        names = [items[0] for items in lists if items]
    plain = list(map(plain_number, names))
    if all(name.isdecimal() or not np.isfinite(as_number(name)) for name in plain):
        names = plain
    if names == labels.values:
        return labels
    merged = numbered(names)
    return labels._replace(values=merged.values, numbers=labels.spread(merged.numbers, -1))


def _balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Weights of mean 1, by which every class counts alike."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]
