"""One member's round: load its parent's weights, train, score, and make a checkpoint."""

import hashlib
from pathlib import Path
from statistics import fmean

from pba.core.records import Record
from pba.data.catalog import Catalog
from pba.evolution.history import Measurement, StoredPolicy
from pba.policy.schedule import Schedule
from pba.tasks.blocks import BLOCKS, block_means
from pba.tasks.scores import Evaluation, Scores
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors, tensor_file
from pba.training.loop import Diverged, run_epochs
from pba.training.trainer import Trainer, TrainingSpec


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
    origin: str | None  # the folder of the parent's checkpoint
    lineage: str  # that this checkpoint must have
    give_up: str | None  # a reason not to try


class Lineage(Record):
    """A running hash of all that some weights were trained under. It travels in their checkpoint,
    so weights that differ from the record are caught before they train.
    """

    FORMAT = "pba-checkpoint"
    lineage: str = ""


def train_round(trainer: Trainer, round_spec: RoundSpec) -> tuple[Measurement, bytes]:
    """The checkpoint is empty if the member diverged."""
    trainer.seconds.clear()
    inherited = _load_parent(trainer, round_spec)

    # By the last round the learning rate has died down, and the weights as saved are scored.
    is_last = round_spec.stop == round_spec.epochs
    epochs = range(round_spec.start, round_spec.stop)

    val: Evaluation = {}

    def validate(epoch: int) -> Scores | None:
        if epoch != epochs[-1]:
            return None
        val.update(trainer.evaluate_averaged("val", exact=is_last))
        return trainer.task.scores(val)

    spec = TrainingSpec(
        Schedule.constant(round_spec.policy), round_spec.epochs, round_spec.seed, round_spec.member
    )
    try:
        with trainer.averaging(epochs, 0 if is_last else round_spec.averaged_share):
            curve = list(run_epochs(trainer, spec, epochs, validate))
    except Diverged:
        failure = f"the loss diverged to NaN (lower --lr from {trainer.recipe.lr:g})"
        return Measurement(failure=failure), b""
    lineage = _extended_lineage(inherited, round_spec)
    with trainer.timed("checkpoints"):
        checkpoint = tensor_file(trainer.state(), Lineage(lineage=lineage))
    loss = fmean(epoch.train_loss for epoch in curve)
    seconds = {name: round(value, 4) for name, value in trainer.seconds.items()}
    found = Measurement(train_loss=loss, scores=curve[-1].val, lineage=lineage, seconds=seconds)
    found.home = curve[-1].home
    if round_spec.is_smooth:
        found.blocks = block_scores(trainer.job.catalog, val, round_spec.metric)
    return found, checkpoint


def _load_parent(trainer: Trainer, round_spec: RoundSpec) -> str:
    """Or fresh weights, in the first round. Returns the lineage of what was loaded."""
    note = Lineage()
    with trainer.timed("checkpoints"):
        if round_spec.origin:
            state, note = load_tensors(Path(round_spec.origin, CHECKPOINT_FILE), Lineage)
            trainer.load(state)
        else:
            trainer.reset(round_spec.seed)
    if note.lineage != round_spec.lineage:
        raise RuntimeError(
            f"{round_spec.origin} holds other weights than those of the member's parent"
        )
    return note.lineage


def _extended_lineage(inherited: str, round_spec: RoundSpec) -> str:
    history = repr((inherited, round_spec.policy, round_spec.start, round_spec.stop))
    return hashlib.sha256(history.encode()).hexdigest()[:16]


def block_scores(catalog: Catalog, val: Evaluation, metric: str) -> list[float]:
    """The smooth score on each block of the validation set."""
    blocks = catalog.units("val") % BLOCKS
    return block_means(catalog.task.smooth_scores(val, metric, blocks), blocks)
