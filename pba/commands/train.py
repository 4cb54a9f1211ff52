"""pba train"""

from typing import Any

from pba.analysis.constant_answer import failure_to_learn
from pba.commands.built_in_trainee import BuiltInTrainee
from pba.commands.run import Finished, Run, check_kind, complete
from pba.commands.train_program import train_program
from pba.core.errors import PBAError
from pba.core.log import progress
from pba.core.settings import TrainConfig
from pba.data.catalog import HOME, Catalog
from pba.evolution.learner import Epoch, Span, TrainingSpec
from pba.report.board import TrainingBoard
from pba.report.mistakes import IMAGES_OF, examine
from pba.report.page import write_model_report
from pba.runs.results import TrainSummary
from pba.training.built_in_learner import open_learner
from pba.training.model_card import MODEL_FILE
from pba.training.predictor import save_model


def train(config: TrainConfig) -> Finished[TrainSummary]:
    check_kind(config, TrainConfig)
    if config.program:
        return complete("train", config, train_program, TrainSummary)
    finished = complete("train", config, _train, TrainSummary)
    if not (finished.out / MODEL_FILE).exists():
        raise PBAError(
            f"{finished.out / MODEL_FILE} is missing. Restore it, or delete summary.json "
            "there to train it again."
        )
    return finished


def _train(run: Run[TrainConfig]) -> TrainSummary:
    assert run.schedule
    folder = run.folder
    catalog = run.catalog
    scoring = catalog.task.scoring
    trainee = BuiltInTrainee.alone(run)
    trainee.begin()
    trainee.offer_fine_tuning()
    job = trainee.job
    spec = TrainingSpec(
        run.schedule, job.recipe.epochs, run.config.seed, flatten=run.config.flatten
    )
    board = TrainingBoard(folder.tensorboard / "train", trainee.portrait(), spec)

    def on_epoch(curve: list[Epoch]) -> None:
        board.update(curve)
        if curve:
            update(len(curve), f"training loss {curve[-1].train_loss:.3f}")

    scores: dict[str, Any] = {}
    with open_learner(job) as learner, progress("Training", spec.epochs) as update:
        curve = learner.train(Span.whole(spec, folder.work), lambda end: end.curve, on_epoch)
        evaluator = learner.trainer.exact
        if catalog.spans["val"]:
            scores |= scoring.scores(evaluator.evaluate("val")).named("val")
        home = scoring.scores(evaluator.evaluate(catalog.home)) if catalog.home else None
        if home:
            scores |= home.named("home")
        split = "test" if catalog.spans["test"] else "val"
        found = examine(evaluator, split) if catalog.spans[split] else None
        if found:
            scores |= found.scores.named(split)
            scores["figures"] = found.figures
    save_model(folder.path, job, learner.trainer.state())
    frame = trainee.frame()
    failure = _failure(catalog, scores)
    if failure:
        frame = frame._replace(warnings=[failure, *frame.warnings])
    which = IMAGES_OF[split]
    if split in catalog.away:
        which += " from another site"
    if home and split in catalog.away:
        which += f", and {home.shown(run.config.metric, scoring.IS_SHARE)} at home"
    write_model_report(frame, job.task, found, which, curve)
    return TrainSummary(
        **scores,
        error_is_share=scoring.IS_SHARE,
        metric=run.config.metric,
        splits=catalog.counts,
        away=list(catalog.away),
        home_images=len(catalog.spans.get(HOME, ())),
        classes=catalog.task.names,
        curve=curve,
        notes=list(scoring.explanation()),
        warning=failure,
    )


def _failure(catalog: Catalog, scores: dict[str, Any]) -> str | None:
    """Judged at home, since even a sound model may be lost at another site."""
    for name, span in (("home", catalog.home), ("test", "test"), ("val", "val")):
        if span and scores.get(f"{name}_error") is not None:
            error = scores[f"{name}_error"]
            return failure_to_learn(catalog, span, error, scores[f"{name}_balanced_error"])
    return None
