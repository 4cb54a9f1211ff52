"""pba compare"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

from pba.analysis.arms import SEARCHED, ArmResult, ArmTraining, baselines
from pba.analysis.race import Leg, Race
from pba.analysis.verdict import judge
from pba.commands.planning import trainee_on_workers
from pba.commands.run import Finished, Run, check_kind, complete
from pba.commands.trainee import Trainee
from pba.core.errors import PBAError
from pba.core.log import note, progress, warn
from pba.core.settings import CompareConfig
from pba.core.wording import in_a_row
from pba.evolution.learner import Epoch, Profile, TrainingSpec
from pba.evolution.screening import Screening
from pba.policy.forbid import schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.report.board import TrainingBoard
from pba.report.page import write_comparison_report
from pba.report.portrait import Portrait
from pba.runs.migrations import read_record, read_summary
from pba.runs.record import SUMMARY_FILE
from pba.runs.results import CompareSummary, ScreenSummary, SearchSummary
from pba.training.built_in_learner import BuiltInLearner
from pba.training.program.learner import ProgramLearner
from pba.training.rivals import Rival, rivals_of

Show = Callable[[], None]  # the progress


def compare(config: CompareConfig) -> Finished[CompareSummary]:
    check_kind(config, CompareConfig)
    finished = complete("compare", config, _compare, CompareSummary, needs=("val", "test"))
    if config.seeds == 1:
        warn("With --seeds 1 the intervals leave out the noise between seeds.")
    return finished


def _compare(run: Run[CompareConfig]) -> CompareSummary:
    assert run.schedule
    config = run.config
    # The search's own seed would hand the schedule the weights and order that it was picked on.
    seeds = list(range(config.seed + 1, config.seed + 1 + config.seeds))
    with trainee_on_workers(run) as (trainee, placement):
        profile = trainee.profile
        named_rival = _rival_for_a_site(trainee)
        rivals = rivals_of(config.rival, [SEARCHED, *NAMED_POLICIES])
        trainee.try_out(rivals)
        arms = _arms(run.schedule, config, profile, rivals)
        trainings = {
            name: [ArmTraining(name, spec._replace(seed=seed), run.folder.work) for seed in seeds]
            for name, spec in arms.items()
        }
        free = {
            name: arms[name].schedule.at(0) for name in baselines(profile) if name != named_rival
        }
        race = Race(profile, config.metric, trainings, free)
        screening = _screening_of_the_data(trainee)
        if screening:
            race.rule_out(screening)
        workers = trainee.workers(placement, len(arms) * len(seeds))
        trainee.begin()
        each = "one seed" if config.seeds == 1 else f"{config.seeds} seeds"
        most = "" if config.full else "up to "
        note(f"      {len(arms)} policies, {most}{each} each, {workers.count} at a time.")
        with (
            trainee.training(placement, workers) as run_all,
            _progress_of(race, config.full) as show,
        ):

            def train(legs: list[Leg]) -> None:
                board = run.folder.tensorboard
                run_all(
                    [partial(_train_one, leg, board) for leg in legs if not leg.is_done()], show
                )

            race.run(train)
            if config.full:
                train([Leg(training) for each in trainings.values() for training in each])

    results = race.results()
    yours = [rival.name for rival in rivals]
    verdict = judge(profile, results, config.metric, yours, race.stopped, named_rival)
    stopped = {} if config.full else race.stopped
    commands = {"This trains the final model as advised:": trainee.next_command("train")}
    if verdict.use in yours:
        commands = {}
    failure = _failure_of_all(trainee, results)
    if failure:
        verdict = verdict.model_copy(update={"verdict": "none", "message": failure})
        commands = {}
    curves = [(name, result.curve) for name, runs in results.items() for result in runs]
    write_comparison_report(trainee.page(run.schedule, commands), verdict, curves, stopped)
    return CompareSummary(
        **vars(verdict),
        error_is_share=profile.is_share,
        seeds=seeds,
        stopped=stopped,
        trainings=round(race.work_done(), 2),
        next=commands,
        splits={split: profile.count(split) for split in ("train", "val", "test")},
    )


def _arms(
    schedule: Schedule, config: CompareConfig, profile: Profile, rivals: list[Rival]
) -> dict[str, TrainingSpec]:
    plain = TrainingSpec(Schedule.load("none"), profile.epochs, config.seed)
    arms = {SEARCHED: plain._replace(schedule=schedule, flatten=config.flatten)}
    for name in baselines(profile):
        named = schedule_without(Schedule.load(name), config.forbid)
        if profile.inapplicable and named.rgb_needs:
            note(f"On these images, `{name}` goes without {in_a_row(named.rgb_needs)}.")
        arms[name] = plain._replace(schedule=schedule_without(named, profile.inapplicable))
    for rival in rivals:
        arms[rival.name] = plain._replace(rival=rival)
    return arms


def _rival_for_a_site(trainee: Trainee) -> str | None:
    """Images from home can neither judge a schedule for another site, nor choose its rival."""
    run = trainee.run
    assert run.schedule
    source = run.schedule.source
    away = trainee.profile.away
    is_at_home = source.get("data") == trainee.identity()["data"]
    if not source.get("site_differs") or not is_at_home or "val" in away:
        return None
    if "test" not in away:
        raise PBAError(
            "The schedule is for another site, and these test images are from home, where it is "
            "not meant to win. Give labelled images of that site as --test-data: others than those "
            "of --site-images."
        )
    return "robust"


def _screening_of_the_data(trainee: Trainee) -> Screening | None:
    """What the run that made the schedule found, if it holds for these images."""
    run = trainee.run
    assert run.schedule
    if not run.source or not (run.source / SUMMARY_FILE).exists():
        return None
    if trainee.profile.away or run.schedule.source.get("data") != trainee.identity()["data"]:
        return None
    record = read_record(run.source)
    if record and record.command == "screen":
        return read_summary(run.source, ScreenSummary).screen
    if record and record.command == "search":
        return read_summary(run.source, SearchSummary).screen
    return None


def _failure_of_all(trainee: Trainee, results: dict[str, list[ArmResult]]) -> str | None:
    """Says so if not even the best arm has learned anything, by its means over the seeds."""
    profile = trainee.profile
    errors = []
    balanced_errors = []
    for runs in results.values():
        scores = [profile.scoring.scores(each.home or each.test) for each in runs]
        errors.append(fmean(each.error for each in scores))
        balanced_errors.append(fmean(each.balanced_error for each in scores))
    return trainee.failure(profile.home or "test", min(errors), min(balanced_errors))


def _train_one(
    leg: Leg,
    tensorboard: Path,
    learner: BuiltInLearner | ProgramLearner,
    show_progress: Show = lambda: None,
) -> None:
    if leg.is_done():  # Ray retries a worker that was lost just after it finished
        return
    training = leg.training
    board = TrainingBoard(tensorboard / training.name, Portrait.of(learner), training.spec)

    def on_epoch(curve: list[Epoch]) -> None:
        board.update(curve)
        show_progress()

    training.run(learner, on_epoch, leg.early_stop)


@contextmanager
def _progress_of(race: Race, is_full: bool) -> Iterator[Show]:
    def share_done() -> float:
        done = race.work_done()
        return done / (done + race.work_left(is_full))

    def show() -> None:
        if race.work_done() > at_start:  # or the start of Ray would count toward the pace
            update(share_done(), f"{race.work_done():.1f} trainings")

    at_start = race.work_done()
    with progress("Comparing", 1, share_done()) as update:
        yield show
