"""What a search leaves: the schedule and events after each round, and the rest at its end."""

import shlex
from collections import defaultdict

from pba.commands import retell
from pba.commands.run_folder import RunFolder
from pba.commands.search_plan import SearchPlan
from pba.config.settings import SearchConfig
from pba.console import duration
from pba.files import write_record
from pba.policy.history import Round, Scores, schedule_of
from pba.policy.schedule import Schedule
from pba.report.board import SearchBoard
from pba.report.page import write_search_report
from pba.training.checkpoint import CHECKPOINT, CHECKPOINT_FILE, load_tensors
from pba.training.classifier import save_model
from pba.training.previews import Previews
from pba.tuning.journal import Journal

_CLASSES_LOGGED = 100


class SearchOutput:
    """All of it follows from the journal, so a resumed search first writes it anew."""

    def __init__(
        self, run: RunFolder, config: SearchConfig, plan: SearchPlan, journal: Journal
    ) -> None:
        self._run, self._config, self._plan, self._journal = run, config, plan, journal
        self._rounds = journal.rounds
        previews = Previews(plan.job.catalog, plan.job.fit, plan.job.fill)
        self._board = SearchBoard(run.tensorboard, plan.population, previews.under)
        for finished in self._rounds:
            self._board.add(finished)
        if self._rounds:
            self._export()

    def best(self) -> tuple[int, Scores]:
        winner = self._rounds[-1].ranking(self._config.metric)[0]
        scores = self._rounds[-1].members[winner].scores
        assert scores, "a member without scores is not ranked"
        return winner, scores

    def add_round(self) -> None:
        self._export()
        self._board.add(self._rounds[-1])

    def _export(self) -> Schedule:
        (winner, scores), job = self.best(), self._plan.job
        settings = job.recipe.settings()
        source = {
            "data": job.catalog.fingerprint("train", "val"),
            **{name: settings[name] for name in ("model", "pretrained", "image_size", "resize")},
            **{name: getattr(self._config, name) for name in ("preset", "seed", "metric")},
            "population": self._plan.population,
            "val_error": round(scores.error, 6),
            "val_loss": round(scores.loss, 6),
        }
        schedule = schedule_of(self._rounds, winner, source)
        schedule.save(self._run.path / "schedule.json")
        return schedule

    def finish(self, seconds: float) -> None:
        run, config, job, rounds = self._run, self._config, self._plan.job, self._rounds
        (winner, scores), schedule = self.best(), self._export()
        state, _ = load_tensors(self._journal.checkpoint(winner) / CHECKPOINT_FILE, CHECKPOINT)
        save_model(run.path, job, state)
        history = {"rounds": [finished.to_dict() for finished in rounds]}
        write_record(run.path / "history.json", "pba-history", history)
        classes = ", ".join(job.catalog.classes[:_CLASSES_LOGGED])
        self._board.add_winner(rounds, winner, f"{retell.describe_plan(job)}\nClasses: {classes}")

        here = str(run.shown)
        commands = {
            "Retrain with it:": retell.command_line("train", config, job, here),
            "Test it against TrivialAugment:": retell.command_line("compare", config, job, here),
            "Inspect the trials:": shlex.join(["tensorboard", "--logdir", here]),
        }
        message = (
            f"Member {winner} won with {scores.error:.1%} validation error, after "
            f"{duration(seconds)}. It was picked by that score, so only a comparison shows "
            "whether its schedule beats the free policies."
        )
        page = retell.report_page(run.path, config, job, schedule, commands)
        write_search_report(page, rounds, winner, message)
        run.finish(
            {
                "winner": winner,
                **{f"val_{name}": value for name, value in scores._asdict().items()},
                "epochs": schedule.epochs,
                "population": self._plan.population,
                "concurrency": self._plan.slots.number,
                "cuts": self._plan.cuts,
                "seconds": _seconds(rounds),
                "message": message,
                "next": commands,
            }
        )


def _seconds(rounds: list[Round]) -> dict[str, float]:
    """Wall time of the rounds, and the members' time in sum. Training includes augmentation."""
    totals: dict[str, float] = defaultdict(float)
    for finished in rounds:
        totals["rounds"] += finished.seconds
        for outcome in finished.members:
            for name, seconds in outcome.seconds.items():
                totals[name] += seconds
    return {name: round(seconds, 2) for name, seconds in totals.items()}
