"""pba search"""

import math
import shlex
import time
from dataclasses import replace
from typing import Any

from pba.commands import setup, time_limit
from pba.commands.placement import Placement, placed
from pba.commands.results import SearchResult
from pba.commands.run_folder import RunFolder, open_run
from pba.config.settings import SearchConfig
from pba.console import duration, progress, say, warn
from pba.data.catalog import Catalog
from pba.errors import RunError, with_advice
from pba.files import write_record
from pba.policy.evolution import Evolution
from pba.policy.history import Round, Scores, schedule_of
from pba.policy.schedule import Schedule
from pba.report.board import SearchBoard
from pba.report.page import write_search_report
from pba.training.checkpoint import CHECKPOINT, CHECKPOINT_FILE, load_tensors
from pba.training.classifier import save_model
from pba.training.hardware import Slots
from pba.training.planning import has_large_images, times_the_usual_work
from pba.training.previews import Previews
from pba.tuning.journal import Journal

_ROUNDS = 16
_PAPER_INTERVAL = 3


def search(config: SearchConfig) -> SearchResult:
    """Evolve an augmentation schedule. The same call again resumes, or returns the result."""
    return search_since(time.monotonic(), config)


def search_since(started: float, config: SearchConfig) -> SearchResult:
    """`started` is when the time limit began to run."""
    config = setup.expect(config, SearchConfig)
    with with_advice(), open_run("search", config, setup.short_name(config.data)) as run:
        catalog = setup.checked_catalog(config, "val")
        inputs = setup.fingerprints(catalog, "train", "val")
        run.check_inputs(inputs)
        if run.is_finished:
            say(f"The search in {run.shown} has already finished.")
        else:
            with placed(config, run, catalog) as placement:
                search = _Search(run, config, catalog, placement, started)
                setup.begin(run, config, search.job, inputs, **search.shape)
                search.evolve()
            search.finish()
        summary = run.summary()
        say(summary["message"])
        say(f"Schedule: {run.shown / 'schedule.json'}\nReport:   {run.shown / 'report.html'}")
        for purpose, command in summary["next"].items():
            say(f"{purpose}\n  {command}")
        return SearchResult(
            run.shown, Schedule.load(run.path), summary["val_error"], summary["winner"]
        )


class _Search:
    def __init__(
        self,
        run: RunFolder,
        config: SearchConfig,
        catalog: Catalog,
        placement: Placement,
        started: float,
    ) -> None:
        self.run, self.config, self.placement, self.started = run, config, placement, started
        self.deadline = None
        if config.time_limit:
            self.deadline = started + float(config.time_limit) - time_limit.FINISHING_SECONDS
        planned = replace(config, **run.planned)
        self.job, footprint = setup.plan_job(planned, catalog, placement.device, placement.threads)
        self.population = planned.population
        self.slots = placement.slots(self.job, footprint, self.population)
        self.cuts: list[str] = []
        if self.deadline and not run.planned:
            self._fit_time_limit(self.deadline)
        elif (usual := times_the_usual_work(self.job, footprint)) > 3:
            warn(f"This is {usual:.0f} times the usual work. --time-limit would cut it.")
        self.interval = planned.interval or self._interval(self.job.recipe.epochs)
        self.journal = Journal(run.work)

    @property
    def shape(self) -> dict[str, int]:
        return {"population": self.population, "interval": self.interval}

    def _interval(self, epochs: int) -> int:
        is_paper = self.config.preset == "paper"
        return self.config.interval or (
            _PAPER_INTERVAL if is_paper else max(1, round(epochs / _ROUNDS))
        )

    def _fit_time_limit(self, deadline: float) -> None:
        if self.placement.shared and self.job.device != "cpu":
            return  # this machine's speed says nothing of the cluster's
        job, epochs = self.job, self.job.recipe.epochs
        per_image = time_limit.seconds_per_image(job)
        fitted, population = time_limit.fit_in(
            deadline - time.monotonic(),
            per_image,
            job,
            self.population,
            self.slots.number,
            self._interval,
        )
        self._note_cut("epochs", epochs, fitted)
        self._note_cut("population", self.population, population)
        self.job, self.population = (
            replace(job, recipe=replace(job.recipe, epochs=fitted)),
            population,
        )
        self.slots = Slots(min(self.slots.number, population), *self.slots[1:])

    def _note_cut(self, what: str, before: int, after: int) -> None:
        if after < before:
            self.cuts.append(f"{what} from {before} to {after}")
            say(f"To fit --time-limit, cut {self.cuts[-1]}.")

    def evolve(self) -> None:
        from pba.tuning.experiment import evolve  # Ray takes seconds to import
        from pba.tuning.population import Population

        config, job, rounds = self.config, self.job, self.journal.rounds
        epochs = rounds[-1].epochs if rounds else job.recipe.epochs
        say(f"Plan: {setup.describe_plan(job)}.")
        say(
            f"      {config.preset} search of {self.population} members, {self.slots.number} at a "
            f"time, in {math.ceil(epochs / self.interval)} rounds."
        )
        previews = Previews(job.catalog, job.fit, job.fill)
        self.board = SearchBoard(self.run.tensorboard, self.population, previews.under)
        for finished in rounds:
            self.board.add(finished)
        done = rounds[-1].stop if rounds else 0
        if done:
            say(f"Resuming after epoch {done}.")
            self._export()
        if done >= epochs:
            return
        evolution = Evolution(
            self.population,
            config.seed,
            config.preset == "paper",
            tuple(config.forbid),
            has_large_images(job),
        )

        def on_turn(epochs_done: float) -> None:
            best = f"best validation error {self._best()[1].error:.1%}" if rounds else ""
            update(epochs_done, best, population.epochs)

        def on_round() -> None:
            self._export()
            self.board.add(rounds[-1])

        with (
            self.placement.workers(self.run, job, self.slots) as path,
            progress("Searching", epochs, done) as update,
        ):
            population = Population(
                evolution,
                self.journal,
                path,
                epochs,
                self.interval,
                config.metric,
                self.deadline,
                on_turn,
                on_round,
            )
            evolve(population, self.slots, job.threads, self.placement.shared)
        if not rounds:
            raise RunError("--time-limit ran out before the first round ended. Raise it.")
        self._note_cut("epochs", job.recipe.epochs, rounds[-1].stop)

    def _best(self) -> tuple[int, Scores]:
        last = self.journal.rounds[-1]
        winner = last.ranking(self.config.metric)[0]
        scores = last.members[winner].scores
        assert scores, "a member without scores is not ranked"
        return winner, scores

    def _export(self) -> Schedule:
        """Put the best schedule so far on disk."""
        winner, scores = self._best()
        settings = self.job.recipe.settings()
        source = {
            "data": self.job.catalog.fingerprint("train", "val"),
            **{name: settings[name] for name in ("model", "pretrained", "image_size", "resize")},
            **{name: getattr(self.config, name) for name in ("preset", "seed", "metric")},
            "population": self.population,
            "val_error": round(scores.error, 6),
            "val_loss": round(scores.loss, 6),
        }
        schedule = schedule_of(self.journal.rounds, winner, source)
        schedule.save(self.run.path / "schedule.json")
        return schedule

    def finish(self) -> None:
        run, job, rounds = self.run, self.job, self.journal.rounds
        (winner, scores), schedule = self._best(), self._export()
        save_model(
            run.path,
            job,
            load_tensors(self.journal.checkpoint(winner) / CHECKPOINT_FILE, CHECKPOINT)[0],
        )
        write_record(
            run.path / "history.json", "pba-history", {"rounds": [r.to_dict() for r in rounds]}
        )
        trained = replace(job, recipe=replace(job.recipe, epochs=schedule.epochs))
        commands = {
            "Retrain with it:": setup.command_line("train", self.config, trained, str(run.shown)),
            "Test it against TrivialAugment:": setup.command_line(
                "compare", self.config, trained, str(run.shown)
            ),
            "Inspect the trials:": shlex.join(["tensorboard", "--logdir", str(run.shown)]),
        }
        message = (
            f"Member {winner} won with {scores.error:.1%} validation error, after "
            f"{duration(time.monotonic() - self.started)}. It was picked by that score, so only "
            "`pba compare` shows whether its schedule beats the free policies."
        )
        self.board.add_winner(
            rounds,
            winner,
            f"{setup.describe_plan(trained)}\nClasses: {', '.join(job.catalog.classes[:100])}",
        )
        write_search_report(
            setup.report_page(run, self.config, trained, schedule, commands),
            rounds,
            winner,
            message,
        )
        run.finish(
            {
                "winner": winner,
                "val_error": scores.error,
                "val_balanced_error": scores.balanced_error,
                "val_loss": scores.loss,
                "epochs": schedule.epochs,
                "population": self.population,
                "concurrency": self.slots.number,
                "cuts": self.cuts,
                "seconds": _seconds(rounds),
                "message": message,
                "next": commands,
            }
        )


def _seconds(rounds: list[Round]) -> dict[str, Any]:
    """Wall time of the rounds, and the members' time in sum. Training includes augmentation."""
    totals = {"rounds": sum(finished.seconds for finished in rounds)}
    for finished in rounds:
        for outcome in finished.members:
            for name, seconds in outcome.seconds.items():
                totals[name] = totals.get(name, 0) + seconds
    return {name: round(seconds, 2) for name, seconds in totals.items()}
