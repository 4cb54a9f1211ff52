"""pba screen"""

import time
from dataclasses import replace

from pba.commands.planning import trainee_alone
from pba.commands.run import Finished, Run, check_kind, complete
from pba.core.log import progress
from pba.core.settings import ScreenConfig
from pba.evolution.knob_space import KnobSpace
from pba.evolution.screen import Screen
from pba.policy.forbid import schedule_without
from pba.report.screen_page import write_screen_report
from pba.runs.command_lines import command_line
from pba.runs.results import ScreenSummary


def screen(config: ScreenConfig) -> Finished[ScreenSummary]:
    check_kind(config, ScreenConfig)
    return complete("screen", config, _screen, ScreenSummary, needs=("val",))


def _screen(run: Run[ScreenConfig]) -> ScreenSummary:
    started = time.monotonic()
    config = run.config
    folder = run.folder
    trainee = trainee_alone(run)
    site = trainee.diagnose_site()
    trainee.begin()
    with progress("Screening", 1) as update:
        screen = Screen(config.seed, config.metric, trainee.forbidden, folder.work / "scout", site)
        found = trainee.screen(screen, None, update).screening
    profile = trainee.profile

    space = KnobSpace(profile.starters, found, profile.has_large_images)
    schedule = schedule_without(space.first_guess(profile.epochs), trainee.forbidden)
    schedule = replace(schedule, source=trainee.source())
    schedule.save(folder.path / "schedule.json")
    commands = {
        "Train with it:": trainee.next_command("train"),
        "Search for a better one:": command_line("search", config, trainee.recipe()),
    }
    write_screen_report(trainee.page(schedule, commands), found)
    seconds = round(time.monotonic() - started, 2)
    return ScreenSummary(
        error_is_share=profile.is_share,
        metric=config.metric,
        screen=found,
        seconds=seconds,
        next=commands,
    )
