"""A network in our own trainer, as what a run trains."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from pba.analysis.constant_answer import failure_to_learn
from pba.analysis.site.study import SiteStudy, study_site
from pba.augment.interop.fairness import check_fairness
from pba.augment.interop.probing import seeded
from pba.commands.run import Run
from pba.commands.trainee import RunAll, Trainee
from pba.core.errors import PBAError
from pba.core.log import Update, note, warn
from pba.core.setting_types import EIGHT_BITS
from pba.core.settings import Role, ScheduledConfig, settings_for
from pba.data.catalog import Catalog
from pba.data.loader import Chunk
from pba.evolution.budget import Pace
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.learner import OpenLearner, Profile, Progress
from pba.evolution.screen import Scouting, Screen
from pba.formats.sources import Files
from pba.report.html import Frame
from pba.report.paths import without_folders
from pba.report.portrait import Portrait
from pba.report.site_samples import sites_of
from pba.report.site_words import site_section
from pba.runs.command_lines import as_typed, command_line
from pba.runs.data_checks import counts_in_words
from pba.runs.seen import record_splits
from pba.training.built_in_learner import open_learner, profile_of, seconds_per_image
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors
from pba.training.evaluator import loader_for
from pba.training.job import Job, plan_job
from pba.training.machine import this_node
from pba.training.patches import SCORED
from pba.training.predictor import save_model
from pba.training.recipe import usual_work
from pba.training.resources import MOST_THREADS, Workers, plan_workers, resolve_device
from pba.training.rivals import Rival, through_pipeline
from pba.training.start_weights import weights_file
from pba.tuning.placement import Placement

if TYPE_CHECKING:
    from pba.tuning.pool import Pool

# In multiplications. Its threads would mostly wait for each other, above all on a busy machine.
_SMALL_NETWORK = 2e7
_SHRUNK = 1.5
_UNUSUAL_WORK = 3  # times the usual
_TRIED = 16  # images


@dataclass
class BuiltInTrainee(Trainee):
    run: Run[Any]
    job: Job
    is_alone: bool = False
    study: SiteStudy | None = None

    @classmethod
    def alone(cls, run: Run[Any]) -> Self:
        config = run.planned()
        nodes = [this_node(config.device)]
        device = resolve_device(config.device, nodes).alone
        job = plan_job(config, run.catalog, device.name, config.threads or 1, device.card)
        if not config.threads and job.footprint.multiplications > _SMALL_NETWORK:
            job = replace(job, threads=min(nodes[0].cores, MOST_THREADS))
        alone = plan_workers(nodes, device, job.training_bytes(), 1, 1, 1)
        return cls(run, replace(job, device_bytes=alone.device_bytes), is_alone=True)

    @classmethod
    def on_workers(cls, run: Run[Any], placement: Placement) -> Self:
        device = placement.device
        job = plan_job(run.planned(), run.catalog, device.name, placement.threads, device.card)
        return cls(run, job)

    @property
    def profile(self) -> Profile:
        return profile_of(self.job)

    def __str__(self) -> str:
        return str(self.job)

    def recipe(self) -> dict[str, Any]:
        return self.job.recipe.settings()

    def begin(self, **planned: Any) -> None:
        if self.is_alone:
            planned["threads"] = self.job.threads
        super().begin(**planned)
        run = self.run
        of_weights = weights_file(run.config.weights).parent if run.config.weights else None
        record_splits(run.folder.path, run.catalog, run.site, run.source, of_weights)

    def _planned(self) -> dict[str, Any]:
        return asdict(self.job.recipe)

    def diagnose_site(self) -> Diagnosis | None:
        run = self.run
        self.study = study_site(run.catalog, run.site, self.job.as_seen, run.config.forbid)
        return self.study.diagnosis if self.study else None

    def shorten(self, epochs: int) -> None:
        self.job = self.job.lasting(epochs)

    def workers(self, placement: Placement, most: int) -> Workers:
        return placement.workers(self.job.training_bytes(), most)

    def pace(self, placement: Placement, workers: Workers) -> Pace | None:
        if self.job.device != "cpu" and placement.shared:
            return None  # this machine's speed says nothing of a cluster's GPUs
        if workers.gpus:
            from pba.tuning.alone import in_another_process

            # Here it would leave a context and cached memory on the GPU, in the workers' way.
            on_gpu = replace(self.job, device=f"cuda:{workers.gpus[0]}")
            per_image = in_another_process(partial(seconds_per_image, on_gpu))
        else:
            per_image = seconds_per_image(self.job)
        counts = self.run.catalog.counts
        scored = max(counts["val"], SCORED) if self.job.recipe.patch_size else counts["val"]
        return Pace(epoch=per_image * self.job.samples_per_epoch, round=per_image * scored / 3)

    def check_search(self, placement: Placement, screens: bool) -> None:
        job = self.job
        work = job.recipe.epochs * job.samples_per_epoch * job.footprint.multiplications
        times = work / usual_work(job.device, placement.device.card)
        if times > _UNUSUAL_WORK and not self.run.config.time_limit:
            warn(f"This is {times:.0f} times the usual work. --train-size or --time-limit cuts it.")

    def try_out(self, rivals: Sequence[Rival]) -> None:
        job = self.job
        if rivals and job.catalog.has_own_targets:
            raise PBAError(
                "--rival cannot tell which of your own task's targets must move with it."
            )
        if rivals and job.resize.bands:
            raise PBAError(
                f"--rival runs pipelines on 8-bit RGB, and these images have {job.resize.bands}. "
                f"Compare without it, or with --bands {EIGHT_BITS}."
            )
        for rival in rivals:
            cpu = torch.device("cpu")
            loader = loader_for(job, cpu)
            chunk = next(loader.training(2, 0, 0))
            few = Chunk(*(None if part is None else part[:_TRIED] for part in chunk))  # type: ignore[arg-type]
            with seeded(0, cpu):
                pipeline = rival.at(0, job.recipe.epochs)
                through_pipeline(pipeline, job.catalog.kind, few)
                check_fairness(pipeline, few.images)

    def for_workers(self, workers: Workers) -> OpenLearner:
        job = self.job
        device = job.device.partition(":")[0]  # Ray shows each worker its own GPU as the only one
        catalog = replace(job.catalog, marks=job.catalog.marks[:0])  # large, and of no use to them
        own = replace(job, device=device, device_bytes=workers.device_bytes, catalog=catalog)
        return partial(open_learner, own)

    def screens_here(self, placement: Placement, workers: Workers) -> bool:
        """A cluster's driver may be a small machine, and a GPU's memory is for the workers."""
        return not (placement.shared or workers.gpus)

    def screen(self, screen: Screen, pool: "Pool | None", on_progress: Update) -> Scouting:
        if pool:
            return pool.run_one(screen.run)
        with open_learner(self.job) as learner:
            return screen.run(learner, on_progress)

    @contextmanager
    def training(self, placement: Placement, workers: Workers) -> Iterator[RunAll]:
        """One at a time needs no Ray."""
        if workers.count > 1 or placement.shared:
            with super().training(placement, workers) as run_all:
                yield run_all
            return
        device = f"cuda:{workers.gpus[0]}" if workers.gpus else self.job.device
        job = replace(self.job, device=device, device_bytes=workers.device_bytes)
        with open_learner(job) as learner:

            def run_here(works: Sequence[Callable[..., None]], show: Callable[[], None]) -> None:
                for work in works:
                    work(learner, show)

            yield run_here

    def keep_model(self, checkpoint: Path) -> None:
        state, _ = load_tensors(checkpoint / CHECKPOINT_FILE, Progress)
        save_model(self.run.folder.path, self.job, state)

    def failure(self, split: str, error: float, balanced_error: float) -> str | None:
        return failure_to_learn(self.run.catalog, split, error, balanced_error)

    def identity(self) -> dict[str, Any]:
        settings = self.recipe()
        return {
            "data": self.run.catalog.fingerprint("train", "val"),
            "model": without_folders(settings["model"]),
            "pretrained": self.run.config.fine_tunes,
            **{name: settings[name] for name in ("image_size", "resize")},
            **({"patch_size": settings["patch_size"]} if settings["patch_size"] else {}),
        }

    def source(self) -> dict[str, Any]:
        source = super().source()
        if self.run.site and self.study:
            source["site_images"] = self.run.site.fingerprint()
            source["site_differs"] = self.study.diagnosis.differs
        return source

    def portrait(self) -> Portrait:
        return Portrait.of_job(self.job)

    def frame(self) -> Frame:
        catalog = self.run.catalog
        task = catalog.task
        about = {"images": counts_in_words(catalog), "task": task, "error": task.scoring.ERROR}
        return self._bare_frame(about)._replace(
            warnings=catalog.warnings,
            root=catalog.source.root,
            sites=[] if self.study else sites_of(catalog, shows_test=bool(self.run.schedule)),
            study=site_section(self.study) if self.study else None,
        )

    def offer_fine_tuning(self) -> None:
        run = self.run
        job = self.job
        config = run.config
        size = job.recipe.image_size
        side = int(np.median(run.catalog.sizes[run.catalog.spans["train"]].min(1)))
        is_planned = not (config.model or config.fine_tunes or config.image_size)
        if not is_planned or not size:
            return
        is_shrunk = side > _SHRUNK * min(size)
        if not is_shrunk or not job.learning.DEFAULTS.suggests_fine_tuning:
            return
        if isinstance(config, ScheduledConfig) and isinstance(config.schedule, str):
            schedule = config.schedule
        else:
            schedule = str(run.folder.shown)
        untuned = config.updated(**dict.fromkeys(["epochs", *settings_for(Role.OPTIMIZER)]))
        command = command_line("train", untuned, job.recipe.settings(), schedule)
        out = as_typed([f"{run.folder.shown}-pretrained"])
        note(
            f"      The images are shrunk from about {side:,} to {min(size)} px, for a small "
            "network. Fine-tuning a\n      pretrained one mostly gives a better model:\n"
            f"        {command} --pretrained --out {out}"
        )


def shared_paths(catalog: Catalog) -> list[str]:
    """A few of the files that every node of a cluster must see."""
    paths = []
    if isinstance(catalog.source, Files):
        paths += [catalog.name(0), catalog.name(-1)]
    label_file = catalog.kind.file(catalog.rows[0])
    if label_file:
        paths.append(label_file)
    return paths
