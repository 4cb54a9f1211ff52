"""pba train"""

from dataclasses import replace
from typing import Any

from pba.commands import retell, setup
from pba.commands.results import TrainResult
from pba.commands.run_folder import RunFolder, open_run
from pba.config.settings import TrainConfig
from pba.console import progress, say
from pba.data.catalog import Catalog
from pba.data.index import SPLITS
from pba.data.threads import usable_cores
from pba.errors import with_advice
from pba.policy.schedule import Schedule
from pba.training.classifier import save_model
from pba.training.fit import Curve, fit
from pba.training.hardware import plan_slots, resolve_device, this_node
from pba.training.trainer import Trainer, torch_settings

_MOST_THREADS = 8  # small networks only get slower beyond this


def train(config: TrainConfig) -> TrainResult:
    """Train one model under a schedule. The same call again resumes, or returns the result."""
    config = setup.expect(config, TrainConfig)
    schedule = setup.load_schedule(config)
    name = f"{retell.short_name(config.data)}-{retell.short_name(config.schedule, 'schedule')}"
    with with_advice(), open_run("train", config, name) as run:
        catalog = setup.checked_catalog(config)
        inputs = setup.fingerprints(catalog, *SPLITS, schedule=schedule)
        run.check_inputs(inputs)
        if run.is_finished:
            say(f"The training in {run.shown} has already finished.")
        else:
            _train(run, config, catalog, schedule, inputs)
        summary = run.summary()
        for split, name in (("val", "Validation"), ("test", "Test")):
            if (error := summary[f"{split}_error"]) is not None:
                say(f"{name} error: {error:.2%} of {catalog.counts[split]:,} images")
        say(f"Model: {run.shown / 'model.safetensors'}")
        return TrainResult(run.shown, summary["val_error"], summary["test_error"])


def _train(
    run: RunFolder,
    config: TrainConfig,
    catalog: Catalog,
    schedule: Schedule,
    inputs: dict[str, str],
) -> None:
    planned = replace(setup.with_schedule_length(config, schedule), **run.planned)
    device, threads = (
        resolve_device(config.device),
        planned.threads or min(usable_cores(), _MOST_THREADS),
    )
    job, footprint = setup.plan_job(planned, catalog, device, threads)
    slots = plan_slots(
        [this_node(device)], device, footprint.training_bytes(job.recipe.batch_size), 1, 1, 1
    )
    job = replace(job, device_bytes=slots.device_bytes)
    setup.begin(run, config, job, inputs, threads=threads)
    schedule.save(run.path / "schedule.json")
    say(f"Plan: {retell.describe_plan(job)}.")

    def on_epoch(curve: Curve) -> None:
        update(len(curve), f"training loss {curve[-1]['train_loss']:.3f}")

    summary: dict[str, Any] = {}
    events = run.tensorboard / "train"
    with torch_settings(job), progress("Training", job.recipe.epochs) as update:
        trainer = Trainer(job)
        curve = fit(trainer, schedule, config.seed, config.flatten, run.work, events, on_epoch)
        for split in ("val", "test"):
            scores = trainer.evaluate(split, exact=True).scores() if catalog.spans[split] else None
            for name in ("error", "balanced_error", "loss"):
                summary[f"{split}_{name}"] = getattr(scores, name, None)
    save_model(run.path, job, trainer.state())
    run.finish({**summary, "splits": catalog.counts, "classes": catalog.classes, "curve": curve})
