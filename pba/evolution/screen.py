"""The screen: a briefly trained scout shows which knobs keep the label.

train a scout for a small share of the epochs, with next to no augmentation
score it on validation images, and on the same labels with the wrong images, which is guessing
if it is not clearly better than guessing: say so, and judge nothing
for each knob:
    score it on the same images, changed by that knob
    the more of its skill that costs, the surer it is that the knob changes the label
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pba.evolution.blocks import BLOCKS, Gap, as_change, block_means, gap_between, standard_error
from pba.evolution.class_fit import Predictions, class_fit
from pba.evolution.learner import (
    Change,
    Diverged,
    Epoch,
    Flip,
    Learner,
    Mismatch,
    Profile,
    Span,
    Trained,
    TrainingSpec,
)
from pba.evolution.scores import Evaluation
from pba.evolution.screen_changes import Probe, probes_for
from pba.evolution.screening import ClassFit, Finding, Screening, Verdict
from pba.policy.forbid import forbidden_knobs, without
from pba.policy.knobs import SITE_KNOBS, knob_named
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule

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
    forbidden: Sequence[str]
    work: Path  # where the scout keeps its checkpoint

    def run(
        self, learner: Learner, on_progress: Callable[[float], None] = lambda share: None
    ) -> Screening:
        """Trains a scout, and judges each knob. `on_progress` gets the share that is done."""
        profile = learner.profile
        epochs = _scout_epochs(profile.epochs, profile.steps_per_epoch)
        policy = without(profile.starters.scout, self.forbidden)
        training = TrainingSpec(Schedule.constant(policy), epochs, self.seed, SCOUT)
        screening = Screening(
            scout_epochs=epochs,
            forbidden=forbidden_knobs(self.forbidden),
            is_for_a_site="val" in profile.away,
            operations=list(profile.operations),
        )

        def on_epoch(curve: list[Epoch]) -> None:
            on_progress(len(curve) / epochs * _SCOUTING / COST)

        def examine(scout: Trained) -> None:
            judge = _Judge(scout, profile, self.metric, self.forbidden)
            judge.note_competence(screening)
            if not screening.can_judge:
                return
            untried = [*screening.forbidden, *(SITE_KNOBS if screening.is_for_a_site else ())]
            probes = [probe for probe in probes_for(profile) if probe.knob not in untried]
            for done, probe in enumerate(probes, 1):
                screening.findings += judge.findings(probe)
                on_progress((_SCOUTING + _LOOKING * done / len(probes)) / COST)

        span = Span.whole(training, self.work / "scout", validates=False)
        with suppress(Diverged):
            learner.train(span, examine, on_epoch)
        return screening


class _Judge:
    """Shows the trained scout a sample of the validation images."""

    def __init__(
        self, scout: Trained, profile: Profile, metric: str, forbidden: Sequence[str]
    ) -> None:
        self._scout = scout
        self._profile = profile
        self._scoring = profile.scoring
        self._metric = metric
        heavy = profile.starters.heavy
        self._base = without(
            Policy(share=1, reflect=heavy.reflect, ellipse=heavy.ellipse), forbidden
        )
        self._split = profile.home or "val"  # at another site it may be no better than guessing
        self._val = _sample(profile, self._split)
        units = profile.units[self._split][np.sort(self._val)]
        self._blocks = np.unique(units, return_inverse=True)[1] % BLOCKS
        self._plain = self._under(None)
        self._plain_errors = self._errors(self._plain)
        self._guessing_errors = self._errors(self._under(Mismatch()))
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

    def findings(self, probe: Probe) -> list[Finding]:
        """A knob that changes the label is tried again at half its level."""
        first = self._finding(probe)
        if first.verdict == "changes" and not knob_named(probe.knob).is_all_or_nothing:
            return [first, self._finding(probe.halved())]
        return [first]

    def _under(self, change: Change | None) -> Evaluation:
        return self._scout.evaluate(self._split, images=self._val, change=change)

    def _finding(self, probe: Probe) -> Finding:
        changed = self._under(probe.change(self._base))
        # A change that leaves the scout with no number at all has left it guessing.
        errors = self._errors(changed)
        errors = np.where(np.isfinite(errors), errors, self._guessing_errors)
        lost = self._skill_lost(errors - self._plain_errors)
        classes = self._class_fit(probe.flip, changed) if probe.flip else None
        rise = gap_between(self._smooth_scores(changed), self._smooth_scores(self._plain))
        if not math.isfinite(rise.value):
            rise = gap_between(errors.tolist(), self._plain_errors.tolist())
        lost_low, lost_high = lost.interval()
        rise_low, rise_high = rise.interval()
        return Finding(
            knob=probe.knob,
            words=probe.words,
            level=probe.level,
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

    def _class_fit(self, flip: Flip, changed: Evaluation) -> ClassFit | None:
        plain = self._scoring.true_and_found(self._plain)
        if plain is None:
            return None
        trained = self._scout.evaluate("train", images=_sample(self._profile, "train"), change=flip)
        both = {key: np.concatenate([changed[key], trained[key]]) for key in changed}
        flipped = self._scoring.true_and_found(both)
        assert flipped
        return class_fit(self._scoring.names, Predictions(*plain), Predictions(*flipped))

    def _errors(self, evaluation: Evaluation) -> np.ndarray:
        score = "balanced_error" if self._metric == "balanced-accuracy" else "error"
        values = self._scoring.image_scores(evaluation, score, self._blocks)
        return np.array(block_means(values, self._blocks))

    def _smooth_scores(self, evaluation: Evaluation) -> list[float]:
        values = self._scoring.smooth_scores(evaluation, self._metric, self._blocks)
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


def _sample(profile: Profile, split: str) -> np.ndarray:
    """As many of a split's images as the screen can afford to look at, shuffled."""
    training_images = profile.epochs * profile.count("train")
    affordable = int(_LOOKING * training_images / _COST_OF_A_LOOK)
    count = min(max(affordable, _FEWEST_IMAGES), _MOST_IMAGES)
    return np.random.default_rng(0).permutation(profile.count(split))[:count]
