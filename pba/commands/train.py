"""pba train"""

from typing import Any

from pba.analysis.constant_answer import failure_to_learn
from pba.cli.terminal import say
from pba.core.errors import PBAError
from pba.core.log import progress, warn
from pba.core.settings import TrainConfig
from pba.data.catalog import HOME, Catalog
from pba.report.board import TrainingBoard
from pba.report.mistakes import IMAGES_OF, examine, figures_in_words
from pba.report.page import write_model_report
from pba.runs.placement import job_for_this_process
from pba.runs.results import TrainResult, TrainSummary
from pba.runs.run import Run, open_run
from pba.runs.seen import record_seen
from pba.training.loop import Epoch, train_to_end
from pba.training.predictor import MODEL_FILE, save_model
from pba.training.trainer import Trainer, TrainingSpec, torch_settings


def train(config: TrainConfig) -> TrainResult:
    """Train one model under a schedule. The same call again resumes, or returns the result."""
    with open_run("train", config, TrainConfig) as run:
        if not run.folder.is_finished:
            _train(run)
        elif not (run.folder.path / MODEL_FILE).exists():
            raise PBAError(
                f"{run.folder.shown / MODEL_FILE} is missing. Restore it, or delete summary.json "
                "there to train it again."
            )
        summary = TrainSummary.read(run.folder.summary)
        _tell_errors(run.catalog, summary)
        say(f"Model: {run.folder.shown / MODEL_FILE}")
        report = run.folder.shown / "report.html"
        if report.exists():
            say(f"Report: {report}")
        return TrainResult(
            run.folder.shown, summary.val_error, summary.test_error, summary.home_error
        )


def _tell_errors(catalog: Catalog, summary: TrainSummary) -> None:
    lines = [
        ("Validation error", "val", summary.val_error),
        ("Test error", "test", summary.test_error),
    ]
    if catalog.home == HOME:
        lines.append(("Error at home", HOME, summary.home_error))
    for title, span, error in lines:
        if error is not None:
            images = f"{len(catalog.spans[span]):,} images"
            if span in catalog.away:
                images += " from another site"
            say(f"{title}: {catalog.task.shown(error, decimals=2)} of {images}")
    if not catalog.task.HAS_ACCURACY:
        say(f"The error is {catalog.task.ERROR}.")
    if summary.figures:
        say(figures_in_words(summary.figures))
    failure = _failure(catalog, vars(summary))
    if failure:
        warn(failure)


def _train(run: Run[TrainConfig]) -> None:
    assert run.schedule
    config = run.planned()
    folder = run.folder
    catalog = run.catalog
    job = job_for_this_process(run)
    run.begin(job, threads=job.threads)
    run.offer_fine_tuning(job)
    spec = TrainingSpec(run.schedule, job.recipe.epochs, config.seed, flatten=config.flatten)
    board = TrainingBoard(folder.tensorboard / "train", job, spec)

    def on_progress(curve: list[Epoch]) -> None:
        board.update(curve)
        if curve:
            update(len(curve), f"training loss {curve[-1].train_loss:.3f}")

    scores: dict[str, Any] = {}
    with torch_settings(job), progress("Training", spec.epochs) as update:
        trainer = Trainer(job)
        curve = train_to_end(trainer, spec, folder.work, on_progress).curve
        if catalog.spans["val"]:
            scores |= job.task.scores(trainer.evaluate("val", exact=True)).named("val")
        if catalog.home:
            scores |= job.task.scores(trainer.evaluate(catalog.home, exact=True)).named("home")
        split = "test" if catalog.spans["test"] else "val"
        found = examine(trainer.exact, split) if catalog.spans[split] else None
        if found:
            scores |= found.scores.named(split)
            scores["figures"] = found.figures
    save_model(folder.path, job, trainer.state())
    record_seen(folder.path, job)
    frame = run.frame(job)
    failure = _failure(catalog, scores)
    if failure:
        frame = frame._replace(warnings=[failure, *frame.warnings])
    which = IMAGES_OF[split]
    if split in catalog.away:
        which += " from another site"
    if catalog.home:
        which += f", and {job.task.shown(scores['home_error'])} at home"
    write_model_report(frame, job.task, found, which, curve)
    summary = TrainSummary(**scores, splits=catalog.counts, classes=catalog.task.names, curve=curve)
    summary.write(folder.summary)


def _failure(catalog: Catalog, scores: dict[str, Any]) -> str | None:
    """At home, since even a sound model may be lost at another site."""
    for name, span in (("home", catalog.home), ("test", "test"), ("val", "val")):
        if span and scores.get(f"{name}_error") is not None:
            error = scores[f"{name}_error"]
            return failure_to_learn(catalog, span, error, scores[f"{name}_balanced_error"])
    return None
