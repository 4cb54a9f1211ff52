"""What a search leaves: the schedule and events after each round, and the rest at its end."""

from collections import Counter

from pba.analysis.contrasts import measure_effects
from pba.analysis.effects import findings, measured_on
from pba.commands.trainee import Trainee
from pba.core.wording import duration
from pba.evolution.budget import Budget
from pba.evolution.history import History, schedule_of
from pba.evolution.journal import Journal
from pba.evolution.pbt import PBT
from pba.evolution.scores import Scores, score_name
from pba.evolution.site_search import LabelledSiteSearch, UnlabelledSiteSearch
from pba.policy.schedule import Schedule
from pba.policy.strength import is_clean
from pba.report.board import SearchBoard
from pba.report.search_page import write_search_report
from pba.runs.command_lines import as_typed
from pba.runs.results import SearchSummary


class SearchOutput:
    """All of it follows from the journal, so a resumed search first writes it anew."""

    def __init__(self, trainee: Trainee, pbt: PBT, budget: Budget, journal: Journal) -> None:
        self._trainee = trainee
        self._run = trainee.run
        self._budget = budget
        self._journal = journal
        self._pbt = pbt
        self._rounds = journal.rounds
        metric = pbt.metric
        scoring = trainee.profile.scoring
        score = scoring.smooth_score(metric) if pbt.IS_SMOOTH else score_name(metric)
        score += measured_on(bool(pbt.imitation))
        folder = self._run.folder.tensorboard
        self._board = SearchBoard(folder, trainee.portrait(), budget.population, score, metric)
        self.update()

    def best(self) -> tuple[int, Scores]:
        winner = self._pbt.winner(self._rounds)
        scores = self._rounds[-1].members[winner].scores
        assert scores, "a member without scores is not ranked"
        return winner, scores

    def update(self) -> None:
        if self._rounds:
            self._export()
            self._board.update(self._rounds)

    def _export(self) -> Schedule:
        winner, scores = self.best()
        source = {
            **self._trainee.source(),
            "preset": self._run.config.preset,
            "population": self._budget.population,
            "val_error": round(scores.error, 6),
            "val_loss": round(scores.loss, 6),
        }
        schedule = schedule_of(self._rounds, winner, source)
        schedule.save(self._run.folder.path / "schedule.json")
        return schedule

    def finish(self, seconds: float) -> SearchSummary:
        run = self._run
        folder = run.folder
        budget = self._budget
        rounds = self._rounds
        winner, scores = self.best()
        schedule = self._export()
        trainee = self._trainee
        profile = trainee.profile
        budget.note_cut("epochs", profile.epochs, schedule.epochs)
        trainee.shorten(schedule.epochs)
        trainee.keep_model(self._journal.checkpoint(winner))
        History(rounds=rounds).write(folder.path / "history.json")

        comparison = trainee.next_command("compare")
        if schedule.source.get("site_differs") and not {"val", "test"} & set(profile.away):
            comparison += " --test-data LABELLED_IMAGES_OF_THE_SITE"
        commands = {
            "Retrain with it:": trainee.next_command("train"),
            "Test it against the free policies:": comparison,
            "Inspect the trials:": as_typed(["tensorboard", "--logdir", folder.shown]),
        }
        home = rounds[-1].members[winner].home
        metric = run.config.metric
        errors = scores.shown(metric, profile.is_share)
        if home:
            errors += f" at the other site ({home.shown(metric, profile.is_share)} at home)"
        estimate = rounds[-1].members[winner].estimate
        caveat = "It was picked on those images, so only a comparison shows"
        if isinstance(self._pbt, UnlabelledSiteSearch):
            errors += " at home"
            caveat = "Only a comparison on labelled images of the site shows"
        if estimate:
            caveat = (
                "On the same images, changed to look like the site's, it has "
                f"{estimate.shown(metric, profile.is_share)}. That is an estimate, which leaves "
                f"out all that the knobs do not explain. {caveat}"
            )
        message = (
            f"Member {winner} won with a validation {score_name(metric)} of {errors}, after "
            f"{duration(seconds)}. {caveat} whether its schedule beats the free policies."
        )
        screening = self._pbt.screening
        effects = measure_effects(rounds, winner, screening) if screening else {}
        own = home or scores
        failure = trainee.failure(profile.home or "val", own.error, own.balanced_error)
        if failure:
            message = failure
            effects = {knob: effect.without_verdict() for knob, effect in effects.items()}
        score = profile.scoring.smooth_score(metric)
        answer = None if failure or not screening else _plain_answer(schedule)
        if isinstance(self._pbt, LabelledSiteSearch) and not failure:
            is_robust = self._pbt.is_robust(rounds, winner)
            answer = "Nothing clearly beat the free policy `robust`." if is_robust else answer
        description = trainee.portrait().description
        lines = findings(effects, score, is_imitated=bool(estimate))
        self._board.finish(rounds, winner, schedule, lines, description)
        page = trainee.page(schedule, commands)
        write_search_report(page, rounds, winner, answer, message, effects, score, screening)
        return SearchSummary(
            error_is_share=profile.is_share,
            metric=metric,
            winner=winner,
            **scores.named("val"),
            **(home.named("home") if home else {}),
            site_estimate=estimate.error if estimate else None,
            epochs=schedule.epochs,
            population=budget.population,
            concurrency=budget.workers,
            cuts=budget.cuts,
            seconds=self._seconds_spent(),
            effects=effects,
            effects_on=score,
            screen=screening,
            answer=answer,
            message=message,
            next=commands,
        )

    def _seconds_spent(self) -> dict[str, float]:
        """Wall time of the rounds, and the members' time in sum. Training includes augmentation."""
        times: Counter[str] = Counter()
        for finished in self._rounds:
            times.update({"rounds": finished.seconds})
            for member in finished.members:
                times.update(member.seconds)
        return {name: round(total, 2) for name, total in times.items()}


def _plain_answer(schedule: Schedule) -> str | None:
    """Says so if the winner did without every knob that changes pixels."""
    policies = [policy for _, policy in schedule.stages]
    if not all(map(is_clean, policies)):
        return None
    kept = []
    if any(policy.mirror or policy.turn for policy in policies):
        kept.append("flips")
    if any(policy.shift for policy in policies):
        kept.append("shifts")
    simplest = f"{' and '.join(kept)} alone" if kept else "training without augmentation"
    return f"Nothing beat {simplest}, for this model and this length of training."
