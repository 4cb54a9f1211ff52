"""What one epoch of a program has shown of it."""

from dataclasses import replace

import numpy as np

from pba.augment.interop.own_operations import own_operations
from pba.core.records import Record
from pba.evolution.learner import Profile
from pba.policy.forbid import NEED_RGB
from pba.policy.starters import FOR_BOXES, FOR_PICTURES, FOR_VOLUMES, Starters
from pba.training.program.function import Program
from pba.training.program.memory import Memory
from pba.training.program.scoring import ProgramScoring

_UNCOUNTED = 100  # images, taken to lie behind one number if none went through `change`


class Traits(Record):
    FORMAT = "pba-rehearsal"
    epochs: int
    steps_per_epoch: int
    counts: dict[str, int]  # of the images in each split that it scores
    single_numbers: list[str]  # the splits that get one score for all their images
    is_share: bool
    higher_is_better: bool
    targets: list[str]  # that trial.augment moves
    uses_change: bool
    change_moves_targets: bool
    has_large_images: bool
    has_square_images: bool
    has_volumes: bool = False
    has_pictures: bool = True  # grey or RGB images
    scoring_line: str  # which points at the function for trial.validate
    seconds: dict[str, float]  # of the "call" itself, and of its "training" and "validation"
    memory: Memory = Memory()

    def profile(self, program: Program) -> Profile:
        counts = {"train": 0} | {split: n or _UNCOUNTED for split, n in self.counts.items()}
        return Profile(
            scoring=ProgramScoring(),
            epochs=self.epochs,
            steps_per_epoch=self.steps_per_epoch,
            units={split: np.arange(count) for split, count in counts.items()},
            is_share=self.is_share,
            starters=self._starters(),
            operations=tuple(own_operations(program.operations)),
            has_large_images=self.has_large_images,
            has_square_images=self.has_square_images,
            has_volumes=self.has_volumes,
            inapplicable=() if self.has_pictures else NEED_RGB,
            single_numbers=tuple(self.single_numbers),
            scores_whole_splits=True,
            moves_labels_to_score=self.change_moves_targets,
            has_fixed_length=True,
        )

    def _starters(self) -> Starters:
        if self.has_volumes:
            return FOR_VOLUMES
        starters = FOR_PICTURES
        if "boxes" in self.targets:  # Augment never mixes images
            starters = FOR_BOXES._replace(heavy=replace(FOR_BOXES.heavy, mosaic=0))
        return starters if self.has_pictures else starters.for_bands()
