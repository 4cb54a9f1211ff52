"""One member's round: go on from its parent's checkpoint, train, and score."""

import hashlib
import json
import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

from pba.core.advice import explain, is_device_fault
from pba.core.errors import UserCodeError
from pba.core.records import Record
from pba.evolution.blocks import BLOCKS, block_means
from pba.evolution.history import Measurement, StoredPolicy
from pba.evolution.learner import Diverged, Learner, Profile, Span, Trained, TrainingSpec
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule

# In a checkpoint: a running hash of all that its weights were trained under. With it, weights that
# differ from the journal's are caught before they train.
LINEAGE_FILE = "lineage.txt"


class RoundSpec(Record):
    """Train epochs `start` to `stop` of `epochs`."""

    member: int
    policy: StoredPolicy
    start: int
    stop: int
    epochs: int
    seed: int
    metric: str
    averaged_share: float  # of the round, over which the weights that are scored are averaged
    is_smooth: bool
    imitation: StoredPolicy | None = None  # of a site without labels
    origin: str | None = None  # the folder of the parent's checkpoint
    lineage: str = ""  # the hash that this checkpoint must have
    give_up: str | None = None  # a reason not to try

    def training(self, policy: Policy) -> TrainingSpec:
        return TrainingSpec(Schedule.constant(policy), self.epochs, self.seed, self.member)

    def span(self, target: Path) -> Span:
        origin = Path(self.origin) if self.origin else None
        # By the last round the learning rate has died down, and the weights as saved are scored.
        averaged_share = 0 if self.stop == self.epochs else self.averaged_share
        epochs = range(self.start, self.stop)
        return Span(self.training(self.policy), epochs, origin, target, averaged_share)


class RoundResult(Measurement):
    """Errors travel in it, since raising one would cost a worker its warm process."""

    warnings: list[str] = []
    advice: tuple[str, int] | None = None  # ends the search, with this exit status


def run_round(learner: Callable[[], Learner], spec: RoundSpec, target: Path) -> RoundResult:
    """Trains a round into `target`. A failure, even to build the learner, is in the result."""
    if spec.give_up:
        return RoundResult(failure=spec.give_up)
    with warnings.catch_warnings(record=True) as caught:
        try:
            result = _train(learner(), spec, target)
        except Exception as error:
            result = _failed(error)
    result.warnings = [str(each.message) for each in caught if each.category is UserWarning]
    return result


def _failed(error: Exception) -> RoundResult:
    advice = explain(error)
    if advice is None:
        if is_device_fault(error):
            raise error  # this process can no longer use its GPU
        return RoundResult(failure=f"{type(error).__name__}: {error}")
    if isinstance(advice, UserCodeError):
        return RoundResult(failure=str(advice))
    return RoundResult(failure=str(advice), advice=(str(advice), advice.exit_status))


def _train(learner: Learner, spec: RoundSpec, target: Path) -> RoundResult:
    span = spec.span(target)
    if span.origin and (span.origin / LINEAGE_FILE).read_text() != spec.lineage:
        raise RuntimeError(f"{span.origin} holds other weights than those of the member's parent")
    try:
        result = learner.train(span, partial(measure, learner.profile, spec))
    except Diverged:
        remedy = learner.profile.divergence_remedy
        return RoundResult(failure=f"the loss diverged to NaN ({remedy})")
    result.lineage = seal(spec, target)
    return result


def seal(spec: RoundSpec, target: Path) -> str:
    """Writes the lineage's hash into the round's checkpoint, and returns it."""
    history = json.dumps([spec.lineage, spec.policy.to_dict(), spec.start, spec.stop])
    lineage = hashlib.sha256(history.encode()).hexdigest()[:16]
    (target / LINEAGE_FILE).write_text(lineage)
    return lineage


def measure(profile: Profile, spec: RoundSpec, trained: Trained) -> RoundResult:
    scoring = profile.scoring
    val = trained.evaluate("val", exact=spec.stop == spec.epochs)
    scores = scoring.scores(val)
    if not math.isfinite(scores.loss):
        raise Diverged
    losses = [epoch.train_loss for epoch in trained.curve if epoch.train_loss is not None]
    result = RoundResult(train_loss=fmean(losses) if losses else None, scores=scores)
    result.hidden_error = profile.hidden_error("val", scores.error)
    if profile.home and "val" in profile.away:
        result.home = scoring.scores(trained.evaluate(profile.home))
    if spec.imitation:
        val = trained.evaluate("val", change=spec.imitation)
        result.estimate = scoring.scores(val)
    if spec.is_smooth:
        blocks = profile.units["val"] % BLOCKS
        result.blocks = block_means(scoring.smooth_scores(val, spec.metric, blocks), blocks)
    result.seconds = {name: round(value, 4) for name, value in trained.seconds.items()}
    return result
