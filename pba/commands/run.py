"""How screen, search, train and compare all begin, resume and end."""

import io
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pba.core.advice import with_advice
from pba.core.errors import PBAError
from pba.core.fingerprint import fingerprint
from pba.core.log import note, warn
from pba.core.settings import RunConfig, SiteConfig, TrainConfig, check_fits_a_program
from pba.data.catalog import Catalog
from pba.data.site_images import SiteImages, open_site_images
from pba.data.sites import open_catalog
from pba.policy.forbid import NEED_RGB, schedule_without
from pba.policy.schedule import Schedule
from pba.runs.data_checks import check_catalog, check_places, fitted_to_bands, image_fingerprints
from pba.runs.folder import RunFolder, locked_folder
from pba.runs.inheritance import Request, request_of
from pba.runs.migrations import AnySummary, read_summary
from pba.runs.naming import out_folder
from pba.runs.record import NOUNS
from pba.runs.seen import without_learned, without_seen
from pba.training.machine import release_gpu_memory
from pba.training.program.function import Program
from pba.training.start_weights import weights_file, weights_fingerprint

Config = TypeVar("Config", bound=RunConfig)


@dataclass(frozen=True)
class Run(Generic[Config]):
    folder: RunFolder
    config: Config
    schedule: Schedule | None  # the one to follow
    source: Path | None  # the run folder that it comes from
    _catalog: Catalog | None = None
    site: SiteImages | None = None

    @property
    def catalog(self) -> Catalog:
        assert self._catalog, "a program keeps its data to itself"
        return self._catalog

    def planned(self) -> Config:
        """A resumed run keeps what its first attempt planned. Without --epochs a schedule trains
        for its own length, unless it is a named policy, or from scratch and now to fine-tune.
        """
        config = self.config
        schedule = self.schedule
        yolo = Schedule.load("yolo")  # the only named policy with stages
        is_named = schedule in (yolo, schedule_without(yolo, NEED_RGB))
        if schedule and schedule.epochs > 1 and not is_named and not config.epochs:
            changes_regime = config.fine_tunes and not schedule.source.get("pretrained")
            if not changes_regime:
                config = config.updated(epochs=schedule.epochs)
        return config.updated(**self.folder.planned)


class Finished(NamedTuple, Generic[AnySummary]):
    out: Path
    summary: AnySummary


def check_kind(config: Any, kind: type[RunConfig]) -> None:
    if not isinstance(config, kind):
        raise PBAError(f"Expected a pba.{kind.__name__}, not {type(config).__name__}.")


def complete(
    command: str,
    config: Config,
    work: Callable[[Run[Config]], AnySummary],
    kind: type[AnySummary],
    needs: tuple[str, ...] = (),
) -> Finished[AnySummary]:
    """Does the `work` unless the folder holds its result. `needs` are splits it cannot lack."""
    check_fits_a_program(config)
    out = out_folder(command, config)
    request = request_of(config, out)
    with with_advice(command), locked_folder(command, request.config, out) as folder:
        name = f"{NOUNS[command]} in {folder.shown}"
        if folder.is_finished and not folder.is_comparable:
            folder.check_inputs(request.fingerprints())
            note(f"The {name} has already finished. Its images are not read again.")
        else:
            run = _opened(folder, request, needs)
            if folder.is_finished:
                note(f"The {name} has already finished.")
            else:
                if folder.has_begun:
                    note(f"Resuming the {name}.")
                folder.finish(work(run))
        summary = read_summary(folder.path, kind)
    release_gpu_memory()
    return Finished(out, summary)


def _opened(folder: RunFolder, request: Request, needs: tuple[str, ...]) -> Run[Any]:
    """Reads and checks the run's data, and holds it against that of an earlier attempt."""
    config = request.config
    if config.program:
        # What it prints as it is imported is in its logs too, except in a training.
        with nullcontext() if isinstance(config, TrainConfig) else redirect_stdout(io.StringIO()):
            inputs = {"program": fingerprint(Program(config.program).function())}
        folder.accept(inputs | request.fingerprints(), request.inherited, np.empty(0))
        return Run(folder, config, request.schedule, request.source)
    catalog = request.catalog or open_catalog(config.updated(**folder.planned))
    check_catalog(catalog, config)
    digests = catalog.digests
    if request.given_schedule:
        for warning in catalog.kind.transform.schedule_warnings(request.given_schedule):
            warn(warning)
        catalog = without_seen(catalog, request.given_schedule, request.source)
    if config.weights:
        catalog = without_learned(catalog, weights_file(config.weights).parent)
    schedule = request.schedule
    if schedule:
        check_places(catalog, schedule)
        schedule = fitted_to_bands(schedule, catalog.levels.channels, request.policy_name)
    for split in needs:
        if not catalog.spans[split]:
            raise PBAError(f"There are no {split} images. Add images, or raise --{split}-size.")
    # A search never looks at the test images.
    fingerprints = image_fingerprints(catalog, uses_test=bool(request.schedule))
    if config.weights:
        fingerprints["weights"] = weights_fingerprint(config.weights)
    site = open_site_images(config, catalog) if isinstance(config, SiteConfig) else None
    if site:
        fingerprints["site images"] = site.fingerprint()
        for warning in site.warnings:
            warn(warning)
    folder.accept(fingerprints | request.fingerprints(), request.inherited, digests)
    if isinstance(config, TrainConfig) and config.train_on_val:
        catalog = catalog.with_val_in_train()
        note(f"      With the validation images, {catalog.counts['train']:,} are trained on.")
    return Run(folder, config, schedule, request.source, catalog, site)
