"""Judges a change to the images by how much of the scout's skill it costs.

Skill is the distance from the scout's error to that of guessing. The more of it a change costs,
the surer it is that it changes the label.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pba.evolution.blocks import BLOCKS, Gap, as_change, block_means, gap_between, standard_error
from pba.evolution.class_fit import Predictions, class_fit
from pba.evolution.learner import Change, Flip, Mismatch, Profile, Trained
from pba.evolution.scores import Evaluation
from pba.evolution.screen_changes import Probe
from pba.evolution.screening import CHANGES, KEEPS, ClassFit, Finding, Screening, Verdict
from pba.policy.forbid import without
from pba.policy.knobs import knob_named
from pba.policy.policy import Policy

LOOKING = 0.06  # the share of one training that is spent on it
_COST_OF_A_LOOK = 11  # at one image under every knob, in training images
_FEWEST_IMAGES = 96
_FEWEST_FOR_FLIPS = 400  # They are few, and a wrong verdict on one costs the most.
_MOST_IMAGES = 2000
# A scout can judge if its skill is this share of the error of guessing, and this sure.
_LEAST_SKILL = 0.1
_LEAST_STANDARD_ERRORS = 4


class _Sample(NamedTuple):
    """Some of the validation images, and how the scout does on them as they are."""

    images: np.ndarray
    blocks: np.ndarray
    plain: Evaluation


class Judge:
    def __init__(
        self, scout: Trained, profile: Profile, metric: str, forbidden: Sequence[str]
    ) -> None:
        self._profile = profile
        self._scoring = profile.scoring
        self._metric = metric
        heavy = profile.starters.heavy
        self._base = without(
            Policy(share=1, reflect=heavy.reflect, ellipse=heavy.ellipse), forbidden
        )
        self._split = profile.home or "val"  # at another site it may be no better than guessing
        self._many = self._sample(scout, _FEWEST_FOR_FLIPS)
        self._few = self._sample(scout, _FEWEST_IMAGES)
        self._plain_errors = self._errors(self._many.plain, self._many)
        guessing = self._under(scout, Mismatch(), self._many)
        self._guessing_errors = self._errors(guessing, self._many)
        self._skill = self._guessing_errors - self._plain_errors
        self._skill_error = self._error_of_gap(self._guessing_errors, self._plain_errors)

    def note_competence(self, screening: Screening) -> None:
        screening.images = len(self._many.images)
        if not np.isfinite(self._skill).all():
            return
        screening.error = float(self._plain_errors.mean())
        screening.guessing_error = float(self._guessing_errors.mean())
        needed = max(
            _LEAST_SKILL * abs(screening.guessing_error),
            _LEAST_STANDARD_ERRORS * self._skill_error,
        )
        screening.can_judge = bool(self._skill.mean() > needed)
        screening.is_backwards = bool(self._skill.mean() < -needed)

    def findings(self, scout: Trained, probe: Probe) -> list[Finding]:
        """A knob that changes the label is tried again at half its level."""
        first = self._finding(scout, probe)
        if first.verdict == "changes" and not knob_named(probe.knob).is_all_or_nothing:
            return [first, self._finding(scout, probe.halved())]
        return [first]

    def reconsider(self, practised: Trained, flip: Flip, finding: Finding) -> None:
        """A flip is left to the members if a little training with it wins the skill back.

        That training may also have improved the scout, or spoilt it for unflipped images.
        """
        sample = self._many
        flipped = self._under(practised, flip, sample)
        errors = self._errors(flipped, sample)
        if not np.isfinite(errors).all():
            return
        finding.error_after_practice = float(errors.mean())
        unflipped = self._errors(self._under(practised, None, sample), sample)
        lost = self._skill_lost(errors, min(self._plain_errors, unflipped, key=np.mean))
        classes = self._class_fit(practised, flip, flipped)
        if lost.value <= KEEPS and not (classes and classes.is_ruinous):
            finding.verdict = "unclear"

    def ruins(self, trained: Trained, change: Callable[[Policy], Policy]) -> bool:
        """Whether a change, made of the plain policy, costs much of the scout's skill."""
        sample = self._few
        errors = self._errors(self._under(trained, change(self._base), sample), sample)
        if not np.isfinite(errors).all():
            return True
        lost = self._skill_lost(errors, self._errors(sample.plain, sample))
        return lost.value > (KEEPS + CHANGES) / 2

    def _sample(self, scout: Trained, fewest: int) -> _Sample:
        images = _affordable(self._profile, self._split, fewest)
        units = self._profile.units[self._split][np.sort(images)]
        blocks = np.unique(units, return_inverse=True)[1] % BLOCKS
        return _Sample(images, blocks, scout.evaluate(self._split, images=images))

    def _under(self, trained: Trained, change: Change | None, sample: _Sample) -> Evaluation:
        return trained.evaluate(self._split, images=sample.images, change=change)

    def _finding(self, scout: Trained, probe: Probe) -> Finding:
        sample = self._many if probe.flip else self._few
        changed = self._under(scout, probe.change(self._base), sample)
        plain_errors = self._errors(sample.plain, sample)
        # A change that leaves the scout with no number at all has left it guessing.
        errors = self._errors(changed, sample)
        errors = np.where(np.isfinite(errors), errors, self._guessing_errors.mean())
        lost = self._skill_lost(errors, plain_errors)
        classes = self._class_fit(scout, probe.flip, changed) if probe.flip else None
        hidden_error = self._hidden_error(errors, plain_errors)
        smooth = [self._smooth(each, sample) for each in (changed, sample.plain)]
        rise = gap_between(smooth[0], smooth[1], hidden_error)
        if not math.isfinite(rise.value):
            rise = gap_between(errors.tolist(), plain_errors.tolist(), hidden_error)
        lost_low, lost_high = lost.interval()
        rise_low, rise_high = rise.interval()
        # So that every error can be set beside the scout's own, whichever sample gave it.
        error = self._plain_errors.mean() + (errors - plain_errors).mean()
        return Finding(
            knob=probe.knob,
            words=probe.words,
            level=probe.level,
            verdict=_verdict(lost, classes),
            error=float(self._within_range(error)),
            skill_lost=round(lost.value, 4),
            skill_lost_interval=(round(lost_low, 4), round(lost_high, 4)),
            rise=as_change(rise.value),
            rise_interval=(as_change(rise_low), as_change(rise_high)),
            classes=classes,
        )

    def _within_range(self, error: float) -> float:
        return min(max(error, 0), 1) if self._profile.is_share else error

    def _skill_lost(self, errors: np.ndarray, plain_errors: np.ndarray) -> Gap:
        skill = float(self._skill.mean())
        share = float((errors - plain_errors).mean()) / skill
        error = math.hypot(self._error_of_gap(errors, plain_errors), share * self._skill_error)
        return Gap(share, error / skill, len(errors))

    def _error_of_gap(self, errors: np.ndarray, others: np.ndarray) -> float:
        return math.hypot(standard_error(errors - others), self._hidden_error(errors, others))

    def _hidden_error(self, errors: np.ndarray, others: np.ndarray) -> float:
        return self._profile.hidden_error(self._split, errors.mean(), others.mean())

    def _class_fit(self, scout: Trained, flip: Flip, changed: Evaluation) -> ClassFit | None:
        plain = self._scoring.true_and_found(self._many.plain)
        if plain is None:
            return None
        images = _affordable(self._profile, "train", _FEWEST_IMAGES)
        trained = scout.evaluate("train", images=images, change=flip)
        both = {key: np.concatenate([changed[key], trained[key]]) for key in changed}
        flipped = self._scoring.true_and_found(both)
        assert flipped
        return class_fit(self._scoring.names, Predictions(*plain), Predictions(*flipped))

    def _errors(self, evaluation: Evaluation, sample: _Sample) -> np.ndarray:
        score = "balanced_error" if self._metric == "balanced-accuracy" else "error"
        values = self._scoring.image_scores(evaluation, score, sample.blocks)
        return np.array(block_means(values, sample.blocks))

    def _smooth(self, evaluation: Evaluation, sample: _Sample) -> list[float]:
        values = self._scoring.smooth_scores(evaluation, self._metric, sample.blocks)
        return block_means(values, sample.blocks)


def _verdict(lost: Gap, classes: ClassFit | None) -> Verdict:
    low, high = lost.interval()
    if classes and classes.is_ruinous:
        return "changes"
    if lost.value >= CHANGES and low > KEEPS:
        return "changes"
    if classes and classes.is_doubtful:
        return "unclear"
    if lost.value <= KEEPS and high < CHANGES:
        return "keeps"
    return "unclear"


def _affordable(profile: Profile, split: str, fewest: int) -> np.ndarray:
    """As many of a split's images as the screen can afford to look at, shuffled."""
    if profile.scores_whole_splits:
        return np.arange(profile.count(split))
    training_images = profile.epochs * profile.count("train")
    affordable = int(LOOKING * training_images / _COST_OF_A_LOOK)
    count = min(max(affordable, fewest), _MOST_IMAGES)
    return np.random.default_rng(0).permutation(profile.count(split))[:count]
