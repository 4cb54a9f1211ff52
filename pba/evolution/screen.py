"""The screen itself.

train a scout for a small share of the epochs, with next to no augmentation
score it on validation images, and on the same labels with the wrong images, which is guessing
if it is not clearly better than guessing: say so, and judge nothing
for each knob:
    score it on the same images, changed by that knob
    the more of its skill that costs, the surer it is that the knob changes the label
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, cat
from torch.nn import functional as F

from pba.evolution.class_fit import Predictions, class_fit
from pba.evolution.screen_changes import FLIPS, Change, changes_for
from pba.evolution.screening import ClassFit, Finding, Screening, Verdict
from pba.policy.forbid import forbidden_knobs, without
from pba.policy.knobs import SITE_KNOBS, knob_named
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.tasks.blocks import BLOCKS, Gap, as_change, block_means, gap_between, standard_error
from pba.tasks.scores import Evaluation
from pba.training.job import Job
from pba.training.loop import Diverged, train_to_end
from pba.training.trainer import Trainer, TrainingSpec

SCOUT = 10**6  # its number among the members, which gives it augmentation draws of its own
# Shares of one training.
_SCOUTING = 0.15
_LOOKING = 0.06
COST = _SCOUTING + _LOOKING
# On few images the scout trains longer, towards this many steps.
_FEWEST_STEPS, _MOST_SCOUTING = 200, 0.25
_COST_OF_A_LOOK = 11  # at one image under every knob, in training images
_FEWEST_IMAGES = 96
_MOST_IMAGES = 2000
# A scout can judge if its skill is this share of the error of guessing, and this sure.
_LEAST_SKILL = 0.1
_LEAST_STANDARD_ERRORS = 4
# Shares of its skill that it may lose. A scout that never saw a change minds even a harmless one.
_KEEPS = 0.15
_CHANGES = 0.4


@dataclass(frozen=True)
class Screen:
    seed: int
    metric: str
    forbidden: tuple[str, ...]
    work: Path  # where the scout keeps its checkpoint

    def run(
        self, trainer: Trainer, on_progress: Callable[[float], None] = lambda share: None
    ) -> Screening:
        """`on_progress` gets the share that is done."""
        job = trainer.job
        epochs = _scout_epochs(job.recipe.epochs, trainer.steps_per_epoch)
        starters = job.task.DEFAULTS.starters
        scouting = without(starters.scout, self.forbidden)
        changing = Policy(share=1, reflect=starters.heavy.reflect, ellipse=starters.heavy.ellipse)
        changing = without(changing, self.forbidden)
        spec = TrainingSpec(Schedule.constant(scouting), epochs, self.seed, SCOUT)
        screening = Screening(scout_epochs=epochs, forbidden=forbidden_knobs(self.forbidden))
        screening.is_for_a_site = "val" in job.catalog.away
        screening.operations = list(job.operations)
        untried = [*screening.forbidden, *(SITE_KNOBS if screening.is_for_a_site else ())]

        def on_epoch(curve: list) -> None:
            on_progress(len(curve) / epochs * _SCOUTING / COST)

        try:
            train_to_end(trainer, spec, self.work / "scout", on_epoch, validates=False)
        except Diverged:
            return screening
        judge = _Judge(trainer, self.metric)
        judge.note_competence(screening)
        if not screening.can_judge:
            return screening
        changes = [change for change in changes_for(job, changing) if change.knob not in untried]
        for done, change in enumerate(changes, 1):
            finding = judge.finding(change)
            screening.findings.append(finding)
            if finding.verdict == "changes" and not knob_named(change.knob).is_all_or_nothing:
                screening.findings.append(judge.finding(change.halved()))
            on_progress((_SCOUTING + _LOOKING * done / len(changes)) / COST)
        return screening


class _Judge:
    """Shows the trained scout a sample of the validation images."""

    def __init__(self, trainer: Trainer, metric: str) -> None:
        self._trainer = trainer
        self._task = trainer.task
        self._metric = metric
        catalog = trainer.job.catalog
        split = catalog.home or "val"  # at another site it may be no better than guessing
        self._val = _sample(trainer.job, split)
        units = catalog.units(split)[np.sort(self._val) - catalog.spans[split].start]
        self._blocks = np.unique(units, return_inverse=True)[1] % BLOCKS
        self._plain = trainer.fast.score(self._val)
        self._plain_errors = self._errors(self._plain)
        self._guessing_errors = self._errors(trainer.fast.score(self._val, swap=_Neighbours()))
        self._skill = self._guessing_errors - self._plain_errors

    def note_competence(self, screening: Screening) -> None:
        screening.images = len(self._val)
        if not np.isfinite(self._skill).all():
            return
        screening.error = float(self._plain_errors.mean())
        screening.guessing_error = float(self._guessing_errors.mean())
        needed = max(
            _LEAST_SKILL * abs(screening.guessing_error),
            _LEAST_STANDARD_ERRORS * standard_error(self._skill),
        )
        screening.can_judge = bool(self._skill.mean() > needed)

    def finding(self, change: Change) -> Finding:
        changed = self._trainer.fast.score(self._val, change.draws(self._trainer.job))
        # A change that leaves the scout with no number at all has left it guessing.
        errors = self._errors(changed)
        errors = np.where(np.isfinite(errors), errors, self._guessing_errors)
        lost = self._skill_lost(errors - self._plain_errors)
        classes = self._class_fit(change, changed)
        rise = gap_between(self._smooth_scores(changed), self._smooth_scores(self._plain))
        if not math.isfinite(rise.value):
            rise = gap_between(errors.tolist(), self._plain_errors.tolist())
        lost_low, lost_high = lost.interval()
        rise_low, rise_high = rise.interval()
        return Finding(
            knob=change.knob,
            words=change.words,
            level=change.level,
            verdict=_verdict(lost, classes),
            error=float(errors.mean()),
            skill_lost=round(lost.value, 4),
            skill_lost_interval=(round(lost_low, 4), round(lost_high, 4)),
            rise=as_change(rise.value),
            rise_interval=(as_change(rise_low), as_change(rise_high)),
            classes=classes,
        )

    def _skill_lost(self, extra_errors: np.ndarray) -> Gap:
        share = float(extra_errors.mean() / self._skill.mean())
        error = standard_error(extra_errors - share * self._skill) / float(self._skill.mean())
        return Gap(share, error, len(extra_errors))

    def _class_fit(self, change: Change, changed: Evaluation) -> ClassFit | None:
        plain = self._task.true_and_found(self._plain)
        if plain is None or change.words not in FLIPS:
            return None
        trained = self._trainer.fast.score(
            _sample(self._trainer.job, "train"), change.draws(self._trainer.job)
        )
        both = {key: np.concatenate([changed[key], trained[key]]) for key in changed}
        flipped = self._task.true_and_found(both)
        assert flipped
        return class_fit(self._task.names, Predictions(*plain), Predictions(*flipped))

    def _errors(self, evaluation: Evaluation) -> np.ndarray:
        score = "balanced_error" if self._metric == "balanced-accuracy" else "error"
        values = self._task.image_scores(evaluation, score, self._blocks)
        return np.array(block_means(values, self._blocks))

    def _smooth_scores(self, evaluation: Evaluation) -> list[float]:
        values = self._task.smooth_scores(evaluation, self._metric, self._blocks)
        return block_means(values, self._blocks)


def _scout_epochs(epochs: int, steps_per_epoch: int) -> int:
    usual = math.ceil(_SCOUTING * epochs)
    wanted = math.ceil(_FEWEST_STEPS / steps_per_epoch)
    return max(usual, min(wanted, int(_MOST_SCOUTING * epochs)))


def _verdict(lost: Gap, classes: ClassFit | None) -> Verdict:
    low, high = lost.interval()
    if classes and classes.is_ruinous:
        return "changes"
    if lost.value >= _CHANGES and low > _KEEPS:
        return "changes"
    if classes and classes.is_doubtful:
        return "unclear"
    if lost.value <= _KEEPS and high < _CHANGES:
        return "keeps"
    return "unclear"


def _sample(job: Job, split: str) -> np.ndarray:
    """As many of a split's images as the screen can afford to look at, shuffled."""
    training_images = job.recipe.epochs * job.catalog.counts["train"]
    affordable = int(_LOOKING * training_images / _COST_OF_A_LOOK)
    count = min(max(affordable, _FEWEST_IMAGES), _MOST_IMAGES)
    return np.random.default_rng(0).permutation(np.array(job.catalog.spans[split]))[:count]


class _Neighbours:
    """Gives each target the image before its own, across batches, which may hold one image each."""

    def __init__(self) -> None:
        self._last: Tensor | None = None

    def __call__(self, images: Tensor) -> Tensor:
        first = images[-1:] if self._last is None else self._last
        self._last = images[-1:]
        return cat([F.interpolate(first, images.shape[2:]).to(images.dtype), images[:-1]])
