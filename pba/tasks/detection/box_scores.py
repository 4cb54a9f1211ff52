"""A detector's error, and the sections of its report."""

import numpy as np
from PIL import Image

from pba.evolution.scores import Evaluation
from pba.images.boxes import CLASS, ROLE, Role
from pba.images.drawing import Outline, outlined
from pba.tasks.detection.box_predicting import USUAL_THRESHOLD
from pba.tasks.detection.precision import FALSE, TRUE, average_precisions, matched
from pba.tasks.detection.suppression import SCORE, frames_of, within
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

_FOUND = (40, 200, 90)
_MISSED = (255, 210, 0)
_WRONG = (255, 50, 70)
_ZOOM = 2  # of a picture of mistakes, so that its lines are thin


class BoxScorer(Scorer):
    ERROR = "1 - COCO mAP"

    def error(self, evaluation: Evaluation) -> float:
        """The mean is over the classes that have an object. Without any, nothing was found."""
        precisions = list(average_precisions(evaluation).values())
        return 1 - float(np.mean(precisions or 0))

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        return {"error": 1}


class BoxReporting(Reporting):
    MISTAKES = "Green boxes were found, yellow ones were missed, and red ones are false."
    MISTAKE_SIZE = (320, 256)

    def figures(self, evaluation: Evaluation) -> dict[str, float]:
        precisions = average_precisions(evaluation)
        if not precisions:
            return {}
        table = np.array(list(precisions.values()))
        figures = {"mAP": table.mean(), "AP at 0.5": table[:, 0].mean()}
        for number, own in precisions.items():
            figures[f"AP of {self.labels.names[number]}"] = own.mean()
        return {name: float(value) for name, value in figures.items()}

    def parts(self, evaluation: Evaluation) -> list[Part]:
        names = self.labels.names
        images = (evaluation["objects"] > 0).sum(0)
        precisions = average_precisions(evaluation).items()
        return [Part(names[n], images[n], 1 - float(own.mean())) for n, own in precisions]

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        """The number of missed and false boxes."""
        outcomes = evaluation["outcomes"][..., 0]
        is_shown = evaluation["scores"] >= USUAL_THRESHOLD
        found = (is_shown & (outcomes == TRUE)).sum(1)
        false = (is_shown & (outcomes == FALSE)).sum(1)
        return evaluation["objects"].sum(1) - found + false

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        label = example.label()
        shown = within(example.output(), frames_of(label))
        shown = shown * (shown[:, SCORE:] >= USUAL_THRESHOLD)
        outcomes, is_taken = matched(shown[None], label[None])
        outcomes = outcomes[0, :, 0]
        groups = {
            _FOUND: shown[outcomes == TRUE],
            _MISSED: label[(label[:, ROLE] == Role.OBJECT) & ~is_taken[0, 0]],
            _WRONG: shown[(outcomes == FALSE) & (shown[:, SCORE] > 0)],
        }
        outlines = []
        for colour, boxes in groups.items():
            for box in boxes:
                name = "" if colour == _FOUND else self.labels.names[int(box[CLASS])]
                outlines.append(Outline((_ZOOM * box[:4]).tolist(), colour, name))
        picture = example.network_input()
        large = picture.resize((_ZOOM * picture.width, _ZOOM * picture.height))
        found, missed, false = map(len, groups.values())
        return [outlined(large, outlines[::-1])], f"{found} found, {missed} missed, {false} false"
