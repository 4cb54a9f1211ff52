"""The changes that the scout is shown: one knob at a time, on every image."""

from typing import NamedTuple

from pba.augment.engine.plan import Column, blank_plan
from pba.augment.engine.stream import Draws, Plan, PlanStream, Window
from pba.policy.knobs import SEARCHED_KNOBS
from pba.policy.policy import Policy
from pba.policy.strength import scaled_value
from pba.training.job import Job


class Flip(NamedTuple):
    """A policy flips only half of the images. This flips them all."""

    knob: str
    columns: tuple[Column, ...]

    def take(self, count: int) -> Window:
        rows = blank_plan(count)
        rows[:, self.columns] = 1
        return Window(Plan(rows))


FLIPS = {
    "mirror": Flip("mirror", (Column.MIRROR,)),
    "upside down": Flip("turn", (Column.FLIP,)),
    "quarter turns": Flip("turn", (Column.FLIP, Column.TRANSPOSE)),
}


class Change(NamedTuple):
    knob: str
    words: str
    level: float
    base: Policy  # says how borders are filled, and what TrivialAugment must leave out

    def draws(self, job: Job) -> Draws:
        if self.words in FLIPS:
            return FLIPS[self.words]
        policy = self.base.with_level(self.knob, self.level, share=1)
        return PlanStream([(policy, 1)], key=(0,), operations=job.operations)

    def halved(self) -> "Change":
        return self._replace(level=scaled_value(self.knob, self.level, 0.5))


def changes_for(job: Job, base: Policy) -> list[Change]:
    """Flips come first, then the other knobs that are all or nothing."""
    starters = job.task.DEFAULTS.starters
    changes = [Change(flip.knob, words, 1, base) for words, flip in FLIPS.items()]
    if not _has_square_images(job):
        changes.pop()  # `turn` leaves the others lying as they are
    for name, knob in SEARCHED_KNOBS.items():
        if knob.is_all_or_nothing and not knob.is_flip:
            changes.append(Change(name, knob.words, 1, base))
    for name, knob in SEARCHED_KNOBS.items():
        if not knob.is_all_or_nothing and not knob.is_for_boxes:  # a mosaic keeps any box's label
            changes.append(Change(name, knob.words, starters.level(name), base))
    return changes + [Change(name, name, 1, base) for name in job.operations]


def _has_square_images(job: Job) -> bool:
    heights, widths = job.resize.sizes(job.catalog.sizes[job.catalog.spans["train"]]).T
    return bool((heights == widths).any())
