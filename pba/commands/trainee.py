"""What a run trains, as its command sees it: a network in our trainer, or the user's program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pba.commands.run import Run
from pba.core.log import Update, note
from pba.evolution.budget import Pace
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.learner import OpenLearner, Profile
from pba.evolution.screen import Scouting, Screen
from pba.policy.schedule import Schedule
from pba.report.html import Frame
from pba.report.page import Page
from pba.report.portrait import Portrait
from pba.runs.command_lines import command_line, written_settings
from pba.runs.naming import title_of
from pba.runs.record import NOUNS
from pba.training.resources import Workers
from pba.training.rivals import Rival
from pba.tuning.placement import Placement

if TYPE_CHECKING:
    from pba.tuning.pool import Pool


# Gives each of some works a learner, and calls a function that shows the progress.
RunAll = Callable[[Sequence[Callable[..., None]], Callable[[], None]], None]


class Trainee(ABC):
    run: Run[Any]

    @property
    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def __str__(self) -> str:
        """The plan, in one line."""

    @property
    def forbidden(self) -> tuple[str, ...]:
        """By the user, or because the images are not of the kind for it."""
        return (*self.run.config.forbid, *self.profile.inapplicable)

    # Planning.

    def recipe(self) -> dict[str, Any]:
        """The settings that were planned for it, as flags spell them."""
        return {}

    def begin(self, **planned: Any) -> None:
        """Records the plan, so that a resumed run keeps to it."""
        run = self.run
        written = written_settings(run.config, self.recipe()) | planned
        run.folder.begin(self._planned() | planned, written)
        if run.schedule:
            run.schedule.save(run.folder.path / "schedule.json")
        note(f"Plan: {self}.")

    def _planned(self) -> dict[str, Any]:
        return {}

    def diagnose_site(self) -> Diagnosis | None:
        """How the other site differs, if there is one. Its pages then show that."""
        return None

    @abstractmethod
    def shorten(self, epochs: int) -> None: ...

    @abstractmethod
    def workers(self, placement: Placement, most: int) -> Workers: ...

    @abstractmethod
    def pace(self, placement: Placement, workers: Workers) -> Pace | None:
        """None if it cannot be measured in advance."""

    @abstractmethod
    def check_search(self, placement: Placement, screens: bool) -> None:
        """Speaks up before a search is paid for."""

    @abstractmethod
    def try_out(self, rivals: Sequence[Rival]) -> None:
        """Runs each on a few images, so that a fault in one shows before any training."""

    @abstractmethod
    def offer_fine_tuning(self) -> None: ...

    # Training.

    @abstractmethod
    def for_workers(self, workers: Workers) -> OpenLearner: ...

    def screens_here(self, placement: Placement, workers: Workers) -> bool:
        """Whether a search's screen runs in this process, and not on a worker."""
        return False

    @abstractmethod
    def screen(self, screen: Screen, pool: "Pool | None", on_progress: Update) -> Scouting: ...

    def refitted(self, placement: Placement, workers: Workers) -> Workers:
        """The workers to go on with after the screen."""
        return workers

    @contextmanager
    def training(self, placement: Placement, workers: Workers) -> Iterator[RunAll]:
        with placement.started(self.for_workers(workers), workers, self.run.folder.work) as pool:
            yield pool.run_all

    # What it leaves.

    @abstractmethod
    def keep_model(self, checkpoint: Path) -> None: ...

    def failure(self, split: str, error: float, balanced_error: float) -> str | None:
        """Says so if a model with these scores has learned nothing."""
        return None

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """For a schedule's source, with a fingerprint as "data". No path, so that it repeats."""

    def source(self) -> dict[str, Any]:
        return {**self.identity(), "seed": self.run.config.seed, "metric": self.run.config.metric}

    def next_command(self, command: str) -> str:
        """The command line that trains as this run did, under the schedule in its folder."""
        return command_line(command, self.run.config, self.recipe(), str(self.run.folder.shown))

    @abstractmethod
    def portrait(self) -> Portrait: ...

    @abstractmethod
    def frame(self) -> Frame: ...

    def _bare_frame(self, about: Mapping[str, Any]) -> Frame:
        config = self.run.config
        folder = self.run.folder
        settings = dict(about)
        for name, value in written_settings(config, self.recipe()).items():
            if value not in (None, []) and name not in about:
                settings[name] = ", ".join(map(str, value)) if isinstance(value, list) else value
        title = f"{NOUNS[folder.command].title()}: {title_of(config)}"
        path = folder.path / "report.html"
        return Frame(
            path, folder.command, title, settings, [], self.profile.is_share, config.metric, ""
        )

    def page(self, schedule: Schedule, commands: Mapping[str, str]) -> Page:
        previews = self.portrait().previews
        legend = previews.kind.legend()
        return Page(self.frame(), schedule, previews.under, previews.labels, commands, legend)
