"""A word or a line for each image, read with CTC (Graves et al. 2006).

A target has the numbers of its characters, from 1, and then zeros. The network gives a row of
scores for each step in the order of reading, in which 0 is the blank.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from PIL import Image
from rapidfuzz.distance import Levenshtein
from torch import Tensor, nn
from torch.nn import functional as F

from pba.core.errors import PBAError
from pba.core.wording import brief, listing
from pba.evolution.scores import Evaluation
from pba.formats.labels import TEXT_COLUMNS, Labels
from pba.formats.options import Wanted
from pba.models.dense import TEXT_STRIDE
from pba.models.registry import Outputs, check_text_encoder, is_custom
from pba.policy.starters import FOR_TEXT
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, Learning
from pba.tasks.parts.predicting import Extent, Predicting
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

LONGEST = 200
_HEIGHT = 32


@dataclass(frozen=True)
class Alphabet(LabelSpace):
    is_right_to_left: bool = False

    NOUNS = ("character", "characters")
    SCORES_UNKNOWN_NAMES = True
    STORED = ("is_right_to_left",)

    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        """A character that no training image has gets a number that is never predicted."""
        if len(labels.columns) > 1:
            raise PBAError(f"Name one of {listing(labels.columns, 10)} with --label-column.")
        longest = max(labels.values, key=len, default="")
        if len(longest) > LONGEST:
            raise PBAError(
                f"The text {brief(longest)} has more than {LONGEST} characters. Each image must "
                "show one word or one line."
            )
        characters = "".join(labels.used(trained))
        names = sorted(set(characters))
        directions = Counter(map(unicodedata.bidirectional, characters))
        is_right_to_left = directions["R"] + directions["AL"] > directions["L"] + directions["EN"]
        numbers = {name: number for number, name in enumerate(names, 1)}
        table = np.zeros((len(labels.values), max(1, len(longest))), np.int32)
        for row, value in zip(table, labels.values, strict=True):
            row[: len(value)] = [numbers.get(character, len(names) + 1) for character in value]
        targets = labels.spread(table, 0)
        return Reading(cls(names, is_right_to_left), targets, targets[:, 0] > 0)

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        places = np.append(self.numbers_of(other.names), -1)
        numbers = np.array([0, *np.where(places < 0, len(self.names), places) + 1], np.int32)
        return Reading(self, numbers[targets], np.ones(len(targets), bool), self.lacks(other.names))

    def obstacle(self) -> str | None:
        return None if self.names else "No training image has a text. Check --label-column."

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        for split, rows in targets.items():
            count = int((rows > len(self.names)).sum())
            if count:
                yield f"{split} has {count:,} characters that train lacks. They count as errors."

    def notes(self) -> list[str]:
        if not self.is_right_to_left:
            return []
        return ["The script runs right to left: a text's first character is its rightmost."]

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        lengths = (targets > 0).sum(1)
        return {"characters": f"{lengths.sum():,}", "longest text": f"{lengths.max(initial=0)}"}

    def caption(self, target: np.ndarray) -> str:
        characters = ["", *self.names, "\ufffd"]
        return "".join(characters[number] for number in target)

    def for_dataset(self, target: np.ndarray) -> str:
        return self.caption(target)


class TextLearning(Learning):
    labels: Alphabet

    DEFAULTS = Defaults(
        cpu_model="ctc-narrow",
        gpu_model="ctc",
        adamw_rate=3e-3,
        batch_divisor=4,
        may_pad=False,
        cuda_graph=False,
        suggests_fine_tuning=False,
        free_policies=("words",),
        starters=FOR_TEXT,
    )
    OUTPUTS = Outputs.EACH_STEP

    def image_size(self, sizes: np.ndarray, targets: np.ndarray) -> tuple[int, int]:
        usual_width = _HEIGHT * np.median(sizes[:, 1] / sizes[:, 0])
        needed_width = TEXT_STRIDE * _steps_needed(targets).max()
        return _HEIGHT, 8 * math.ceil(max(usual_width, needed_width) / 8)

    def check_network(self) -> None:
        super().check_network()
        check_text_encoder(self.model_name, self.size)

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray, detail: float) -> str | None:
        widths = self.size[1] if self.size else sizes[:, 1]
        too_narrow = int((TEXT_STRIDE * _steps_needed(targets) > widths).sum())
        if is_custom(self.model_name) or not too_narrow:
            return None
        return (
            f"{too_narrow:,} training images are too narrow for their text, at "
            f"{TEXT_STRIDE} pixels a character, and teach nothing. Give a wider --image-size."
        )

    def output_count(self) -> int:
        return len(self.labels.names) + 1

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        return ("steps", self.output_count())

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        outputs = super().outputs(model, images)
        is_built_in = not is_custom(self.model_name)  # the user's own has its own order
        return outputs.flip(1) if self.labels.is_right_to_left and is_built_in else outputs

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        return self._losses(self.outputs(model, images), targets).sum() / (targets > 0).sum()

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        outputs = self.outputs(model, images)
        truths = [[number for number in row if number] for row in targets.tolist()]
        edits = map(Levenshtein.distance, _best_paths(outputs), truths)
        return {
            "edits": torch.tensor(list(edits)),
            "lengths": (targets > 0).sum(1),
            "losses": self._losses(outputs, targets),
        }

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        steps = torch.full((len(outputs),), outputs.shape[1])
        log_chances = outputs.float().log_softmax(2).transpose(0, 1)
        known = targets.clamp(max=len(self.labels.names)).long()
        lengths = (targets > 0).sum(1).cpu()
        # A text too long for its steps has no alignment, and is left out.
        if outputs.is_mps:  # which has no CTC before torch 2.14
            log_chances = log_chances.cpu()
            known = known.cpu()
        losses = F.ctc_loss(
            log_chances, known, steps, lengths, reduction="none", zero_infinity=True
        )
        return losses.to(outputs.device)


class TextScorer(Scorer):
    ERROR = "the character error rate"

    def error(self, evaluation: Evaluation) -> float:
        return float(evaluation["edits"].sum() / evaluation["lengths"].sum())

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        texts = list(map(self.labels.caption, targets))
        commonest = Counter(texts).most_common(1)[0][0]
        edits = sum(Levenshtein.distance(commonest, text) for text in texts)
        return {"error": min(1, edits / sum(map(len, texts)))}


class TextPredicting(Predicting):
    OUTPUT = (
        "(batch, steps, 1 + classes) of logits; take each step's largest, merge repeats, and drop "
        "the blank, 0. Any other n is classes[n - 1]"
    )

    def prediction(self, output: Tensor, extent: Extent) -> str:
        return _decoded(self.labels, output)

    def cells(self, output: Tensor, extent: Extent) -> dict[str, str]:
        return {"text": _decoded(self.labels, output)}


class TextReporting(Reporting):
    PART = "length"

    def parts(self, evaluation: Evaluation) -> list[Part]:
        counts = np.bincount(evaluation["lengths"])
        edits = np.bincount(evaluation["lengths"], evaluation["edits"])
        return [Part(str(n), counts[n], edits[n] / counts[n] / n) for n in counts.nonzero()[0]]

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation["edits"] / evaluation["lengths"]

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        return [example.original()], _decoded(self.labels, example.output()) or "(nothing)"


class Text(ComposedTask):
    NAME = "text"
    WANTED = Wanted(text=True, columns=TEXT_COLUMNS)
    LABELS = Alphabet
    LEARNING = TextLearning
    SCORING = TextScorer
    PREDICTING = TextPredicting
    REPORTING = TextReporting


def _steps_needed(targets: np.ndarray) -> np.ndarray:
    """A step for each character, and a blank between two that are the same."""
    doubles = (targets[:, 1:] == targets[:, :-1]) & (targets[:, 1:] > 0)
    return (targets > 0).sum(1) + doubles.sum(1)


def _best_paths(outputs: Tensor) -> list[list[int]]:
    best = outputs.argmax(2).cpu()
    return [[number for number in row.unique_consecutive().tolist() if number] for row in best]


def _decoded(alphabet: LabelSpace, output: Tensor) -> str:
    (path,) = _best_paths(output[None])
    return alphabet.caption(np.array(path, int))
