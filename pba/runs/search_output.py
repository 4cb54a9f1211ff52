"""What a search leaves: the schedule and events after each round, and the rest at its end."""

from collections import Counter

from pba.analysis.constant_answer import failure_to_learn
from pba.analysis.contrasts import measure_effects
from pba.core.settings import SearchConfig
from pba.core.wording import duration
from pba.evolution.budget import Budget
from pba.evolution.history import History, schedule_of
from pba.evolution.journal import Journal
from pba.evolution.member import Lineage
from pba.evolution.pbt import PBT
from pba.policy.schedule import Schedule
from pba.report.board import SearchBoard
from pba.report.search_page import write_search_report
from pba.runs.results import SearchSummary
from pba.runs.run import Run
from pba.runs.settings import as_typed, command_line
from pba.tasks.scores import Scores
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors
from pba.training.job import Job
from pba.training.predictor import save_model


class SearchOutput:
    """All of it follows from the journal, so a resumed search first writes it anew."""

    def __init__(
        self, run: Run[SearchConfig], job: Job, pbt: PBT, budget: Budget, journal: Journal
    ) -> None:
        self._run = run
        self._job = job
        self._budget = budget
        self._journal = journal
        self._pbt = pbt
        self._rounds = journal.rounds
        self._board = SearchBoard(run.folder.tensorboard, job, budget.population)
        self.update()

    def best(self) -> tuple[int, Scores]:
        winner = self._rounds[-1].ranking(self._run.config.metric)[0]
        scores = self._rounds[-1].members[winner].scores
        assert scores, "a member without scores is not ranked"
        return winner, scores

    def update(self) -> None:
        if self._rounds:
            self._export()
            self._board.update(self._rounds)

    def _export(self) -> Schedule:
        winner, scores = self.best()
        source = self._run.source(
            self._job,
            preset=self._run.config.preset,
            population=self._budget.population,
            val_error=round(scores.error, 6),
            val_loss=round(scores.loss, 6),
        )
        schedule = schedule_of(self._rounds, winner, source)
        schedule.save(self._run.folder.path / "schedule.json")
        return schedule

    def finish(self, seconds: float) -> None:
        run = self._run
        folder = run.folder
        budget = self._budget
        rounds = self._rounds
        winner, scores = self.best()
        schedule = self._export()
        budget.note_cut("epochs", self._job.recipe.epochs, schedule.epochs)
        job = self._job.lasting(schedule.epochs)
        state, _ = load_tensors(self._journal.checkpoint(winner) / CHECKPOINT_FILE, Lineage)
        save_model(folder.path, job, state)
        History(rounds=rounds).write(folder.path / "history.json")
        self._board.finish(rounds, winner, job)

        here = str(folder.shown)
        commands = {
            "Retrain with it:": command_line("train", run.config, job.recipe, here),
            "Test it against the free policies:": command_line(
                "compare", run.config, job.recipe, here
            ),
            "Inspect the trials:": as_typed(["tensorboard", "--logdir", here]),
        }
        home = rounds[-1].members[winner].home
        errors = job.task.shown(scores.error)
        if home:
            errors += f" at the other site ({job.task.shown(home.error)} at home)"
        message = (
            f"Member {winner} won with a validation error of {errors}, after {duration(seconds)}. "
            "It was picked on those images, so only a comparison shows whether its schedule beats "
            "the free policies."
        )
        screening = self._pbt.screening
        effects = measure_effects(rounds, winner, screening) if screening else {}
        own = home or scores
        failure = failure_to_learn(
            run.catalog, run.catalog.home or "val", own.error, own.balanced_error
        )
        if failure:
            message = failure
            effects = {knob: effect.without_verdict() for knob, effect in effects.items()}
        score = job.task.smooth_score(run.config.metric)
        page = run.page(job, schedule, commands)
        write_search_report(page, rounds, winner, message, effects, score, screening)
        SearchSummary(
            winner=winner,
            **scores.named("val"),
            **(home.named("home") if home else {}),
            epochs=schedule.epochs,
            population=budget.population,
            concurrency=budget.workers.count,
            cuts=budget.cuts,
            seconds=self._seconds_spent(),
            effects=effects,
            effects_on=score,
            screen=screening,
            message=message,
            next=commands,
        ).write(folder.summary)

    def _seconds_spent(self) -> dict[str, float]:
        """Wall time of the rounds, and the members' time in sum. Training includes augmentation."""
        times: Counter[str] = Counter()
        for finished in self._rounds:
            times.update({"rounds": finished.seconds})
            for member in finished.members:
                times.update(member.seconds)
        return {name: round(total, 2) for name, total in times.items()}
