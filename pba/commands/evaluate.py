"""pba evaluate"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pba.analysis.stress import STRESSES, stressed_errors, weakest_points
from pba.core.advice import with_advice
from pba.core.errors import PBAError
from pba.core.log import progress
from pba.core.outputs import refuse_inside, refuse_to_overwrite
from pba.core.setting_types import EIGHT_BITS
from pba.core.settings import RunConfig, check_reading_settings
from pba.core.threads import usable_cores
from pba.core.wording import suggest
from pba.data.catalog import Catalog
from pba.models.footprint import laid_out
from pba.report.html import Frame, is_page_of
from pba.report.mistakes import IMAGES_OF, examine
from pba.report.page import write_model_report
from pba.runs.data_checks import log_findings
from pba.runs.held_out import held_out
from pba.runs.migrations import read_record
from pba.runs.naming import short_name
from pba.runs.results import EvaluateResult
from pba.tasks.parts.scoring import Scorer
from pba.tasks.task import Task
from pba.training.evaluator import Evaluator, feed_for
from pba.training.job import Job, fill_of
from pba.training.predictor import Predictor, load_model, model_file
from pba.training.recipe import plan_recipe
from pba.training.resources import MOST_THREADS, resolve_device
from pba.training.trainer import torch_settings

IMAGES = {**IMAGES_OF, "all": "images"}  # what each --split is called
REPORT = "report.html"


class Evaluated(NamedTuple):
    result: EvaluateResult
    scoring: Scorer
    weakest: list[str]  # what the model is weak under, in words


def evaluate(
    run: str | os.PathLike[str],
    data: Any,
    *,
    split: str | None,
    out: str | os.PathLike[str] | None,
    device: str,
    task: Task | str | None,
    own_model: str | None,
    stress: bool,
    reading: dict[str, Any],
) -> Evaluated:
    """Scores a run's model on labelled data, and writes a report."""
    check_reading_settings(reading, "evaluate")
    if split is not None and split not in IMAGES:
        raise PBAError(f"There is no split {split!r}. {suggest(split, IMAGES)}")
    given = {name: value for name, value in reading.items() if value is not None}
    config = RunConfig(data=data, device=device, **given)
    folder = model_file(run).parent
    name = f"evaluate-{folder.resolve().name}-{short_name(config.data)}"
    report = Path(out or Path("results", name)).expanduser() / REPORT
    with with_advice("evaluate"):
        if isinstance(config.data, str):
            refuse_inside(report.parent, Path(config.data).expanduser())
        refuse_to_overwrite(report, "pba evaluate", partial(is_page_of, "evaluate"))
        model = load_model(run, task=task, model=own_model)
        record = read_record(folder)
        metric = (record and record.asked.get("metric")) or "accuracy"
        _check_bands(config, model)
        catalog, split = held_out(folder, model.task, {"data": data, **given}, split)
        log_findings(catalog)
        job = _job(model, catalog, config)
        with torch_settings(job):
            network = laid_out(model.network.to(job.device), job.footprint.layout)
            evaluator = Evaluator(job, network, feed_for(job))
            found = examine(evaluator, "test")
            errors = {}
            weakest = []
            if stress:  # the changes are made, and so scored, at the size that the model takes
                evaluator = Evaluator(job, network, feed_for(job), is_exact=False)
                errors = _stressed(evaluator)
                unchanged = job.task.scoring.scores(evaluator.evaluate("test")).error
                weakest = weakest_points(job.task.scoring, unchanged, errors)
        scoring = job.task.scoring
        settings = {"run": run, "task": job.task, "model": model.card.model, "split": split}
        title = f"Evaluation: {short_name(config.data)}"
        frame = Frame(
            report,
            "evaluate",
            title,
            settings,
            catalog.warnings,
            scoring.IS_SHARE,
            metric,
            catalog.source.root,
        )
        write_model_report(frame, job.task, found, IMAGES[split], [], errors, weakest)
    result = EvaluateResult(
        report.parent,
        job.task.NAME,
        split,
        found.images,
        **vars(found.scores),
        parts={part.name: float(part.error) for part in found.parts},
        figures=found.figures,
        stress=errors,
        metric=metric,
        warnings=catalog.warnings,
    )
    return Evaluated(result, scoring, weakest)


def _check_bands(config: RunConfig, model: Predictor) -> None:
    bands = model.resize.bands
    own = tuple(number + 1 for number in bands.numbers) if bands else EIGHT_BITS
    if config.bands not in (None, own):
        raise PBAError(
            f"The model takes {bands or '8-bit RGB'}, as in training. Leave out --bands."
        )


def _stressed(evaluator: Evaluator) -> dict[str, list[float]]:
    errors = {}
    with progress("Stressing", len(STRESSES)) as update:
        for kind, own in stressed_errors(evaluator, "test"):
            errors[kind] = own
            update(len(errors))
    return errors


def _job(model: Predictor, catalog: Catalog, config: RunConfig) -> Job:
    device = resolve_device(config.device).alone
    resize = model.resize
    catalog = replace(catalog, levels=resize.levels)
    sizes = {"image_size": resize.size, "resize": model.card.resize, "patch_size": model.patch_size}
    config = config.updated(model=model.model_name, **sizes)
    # Batches are planned from the images that they will hold.
    as_training = replace(catalog, spans={**catalog.spans, "train": catalog.spans["test"]})
    recipe, footprint = plan_recipe(config, as_training, device.name, device.card)
    return Job(
        recipe=recipe,
        footprint=footprint,
        catalog=catalog,
        device=device.name,
        threads=min(usable_cores(), MOST_THREADS),
        decode_threads=config.workers,
        cache_gb=0,
        mean=model.mean,
        std=model.std,
        fill=fill_of(model.mean, resize),
    )
