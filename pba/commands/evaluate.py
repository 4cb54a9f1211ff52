"""pba evaluate"""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pba.analysis.stress import STRENGTHS, STRESSES, stressed_errors, weakest_points
from pba.cli.terminal import say
from pba.core.advice import with_advice
from pba.core.errors import PBAError
from pba.core.log import progress
from pba.core.settings import RunConfig, check_reading_settings
from pba.core.threads import usable_cores
from pba.core.wording import suggest
from pba.data.catalog import Catalog
from pba.report.html import Frame, is_page_of
from pba.report.mistakes import IMAGES_OF, examine, figures_in_words
from pba.report.page import write_model_report
from pba.runs.folder import refuse_inside
from pba.runs.held_out import held_out
from pba.runs.results import EvaluateResult
from pba.runs.run import short_name, tell_findings
from pba.tasks.full import FullTask
from pba.tasks.task import Task
from pba.training.evaluator import Evaluator, feed_for
from pba.training.footprint import laid_out
from pba.training.job import Job
from pba.training.predictor import Predictor, load_model, model_file
from pba.training.recipe import plan_recipe
from pba.training.resources import MOST_THREADS, resolve_device
from pba.training.trainer import torch_settings

_WHICH = {**IMAGES_OF, "all": "images"}


def evaluate(
    run: str | os.PathLike[str], data: Any, *, split: str | None = None,
    out: str | os.PathLike[str] | None = None, device: str = "auto", task: Task | None = None,
    stress: bool = False, **reading: Any,
) -> EvaluateResult:  # fmt: skip
    """Score a run's model on the test split of its own data, or on all of any other data.

    `reading` are settings such as `label_column`. `task` is as for `load_model`. `stress` also
    scores it under changes of light, colour, blur, noise, JPEG, scale and rotation.
    """
    check_reading_settings(reading, "evaluate")
    if split is not None and split not in _WHICH:
        raise PBAError(f"There is no split {split!r}. {suggest(split, _WHICH)}")
    given = {name: value for name, value in reading.items() if value is not None}
    config = RunConfig(data=data, device=device, **given)
    folder = model_file(run).parent
    name = f"evaluate-{folder.resolve().name}-{short_name(config.data)}"
    report = Path(out or Path("results", name)).expanduser() / "report.html"
    with with_advice("evaluate"):
        if isinstance(config.data, str):
            refuse_inside(report.parent, Path(config.data).expanduser())
        if os.path.lexists(report) and not is_page_of("evaluate", report):
            raise PBAError(
                f"{report} exists, and `pba evaluate` did not write it. Give another --out."
            )
        model = load_model(run, task=task)
        catalog, split = held_out(folder, model.task, {"data": data, **given}, split)
        tell_findings(catalog)
        job = _job(model, catalog, config)
        with torch_settings(job):
            network = laid_out(model.network.to(job.device), job.footprint.layout)
            evaluator = Evaluator(job, network, feed_for(job))
            found = examine(evaluator, "test")
            errors = _stressed(evaluator) if stress else {}
        weakest = weakest_points(job.task, found.scores.error, errors) if stress else []
        settings = {"run": run, "task": job.task, "model": model.card.model, "split": split}
        title = f"Evaluation: {short_name(config.data)}"
        frame = Frame(report, "evaluate", title, settings, catalog.warnings, job.task.IS_SHARE)
        write_model_report(frame, job.task, found, _WHICH[split], [], errors, weakest)
    error = job.task.shown(found.scores.error, decimals=2)
    say(f"The error on {found.images:,} {_WHICH[split]} is {error}.")
    if not job.task.HAS_ACCURACY:
        say(f"That is {job.task.ERROR}.")
    if found.figures:
        say(figures_in_words(found.figures))
    if stress:
        _tell_stress(job.task, errors, weakest)
    say(f"Report: {report}")
    parts = {part.name: float(part.error) for part in found.parts}
    scores = vars(found.scores)
    return EvaluateResult(
        report.parent,
        job.task.NAME,
        split,
        found.images,
        **scores,
        parts=parts,
        figures=found.figures,
        stress=errors,
    )


def print_evaluation(as_json: bool, **options: Any) -> None:
    result = evaluate(**options)
    if as_json:
        document = {"format": "pba-evaluation", "version": 1, **asdict(result)}
        print(json.dumps(document, indent=2, default=str))


def _stressed(evaluator: Evaluator) -> dict[str, list[float]]:
    errors = {}
    with progress("Stressing", len(STRESSES)) as update:
        for kind, own in stressed_errors(evaluator, "test"):
            errors[kind] = own
            update(len(errors))
    return errors


def _tell_stress(task: FullTask, errors: dict[str, list[float]], weakest: list[str]) -> None:
    say(f"\n{'':10}" + "".join(f"{strength:>10}" for strength in STRENGTHS))
    for kind, own in errors.items():
        say(f"{kind:10}" + "".join(f"{task.shown(each):>10}" for each in own))
    say("\n".join(["", *weakest]))


def _job(model: Predictor, catalog: Catalog, config: RunConfig) -> Job:
    device = resolve_device(config.device).alone
    resize = model.resize
    catalog = replace(catalog, white=resize.white)
    config = config.updated(
        model=model.card.model, image_size=resize.size, resize=model.card.resize
    )
    # Batches are planned from the images that they will hold.
    as_training = replace(catalog, spans={**catalog.spans, "train": catalog.spans["test"]})
    recipe, footprint = plan_recipe(config, as_training, device.name, device.card)
    return Job(
        recipe=recipe, footprint=footprint, catalog=catalog, device=device.name,
        threads=min(usable_cores(), MOST_THREADS), decode_threads=config.workers,
        cache_gb=0, mean=model.mean, std=model.std,
        fill=tuple(round(255 * each) for each in model.mean),
    )  # fmt: skip
