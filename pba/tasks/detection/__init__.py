"""A box and a class for each object in an image.

A batch's targets are rows of boxes, as images/boxes.py describes them.
"""

from pba.formats.options import Wanted
from pba.models.registry import is_custom
from pba.tasks.composed import ComposedTask
from pba.tasks.detection.box_classes import BoxClasses
from pba.tasks.detection.box_predicting import BoxPredicting
from pba.tasks.detection.box_scores import BoxReporting, BoxScorer
from pba.tasks.detection.detectors import BoxLearning, OwnDetectorLearning
from pba.tasks.parts.learning import Learning


class Detection(ComposedTask):
    NAME = "detection"
    WANTED = Wanted(boxes=True)
    LABELS = BoxClasses
    LEARNING = BoxLearning
    SCORING = BoxScorer
    PREDICTING = BoxPredicting
    REPORTING = BoxReporting

    def learning(
        self, model_name: str, size: tuple[int, int] | None = None, channels: int = 3
    ) -> Learning:
        if is_custom(model_name):
            return OwnDetectorLearning(self.labels, model_name, size, channels=channels)
        return super().learning(model_name, size, channels)
