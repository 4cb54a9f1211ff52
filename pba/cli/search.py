"""pba search, and pba.search"""

import time

from pba.analysis.effects import findings
from pba.cli.terminal import on_terminal, say, say_next
from pba.commands import search as command
from pba.core.settings import SearchConfig
from pba.policy.schedule import Schedule
from pba.report.describe import describe_stages
from pba.runs.results import SearchResult


def search(config: SearchConfig) -> SearchResult:
    """Evolve an augmentation schedule. The same call again resumes, or returns the result."""
    return search_since(time.monotonic(), config)


@on_terminal()
def search_since(started: float, config: SearchConfig) -> SearchResult:
    """Runs a search whose time limit counts from `started`."""
    out, summary = command.search(config, started)
    if summary.answer:
        say(summary.answer)
    is_imitated = summary.site_estimate is not None
    for verdict, line in findings(summary.effects, summary.effects_on, is_imitated).items():
        if verdict != "Unclear":  # those are in the report
            say(line, heading=f"{verdict}:".ljust(9))
    schedule = Schedule.load(out)
    if summary.screen:  # the other presets have too many stages to print
        for epochs, policy in describe_stages(schedule):
            say(policy, heading=f"{epochs.capitalize()}:".ljust(17))
    say(summary.message)
    say(f"Schedule: {out / 'schedule.json'}\nReport:   {out / 'report.html'}")
    say_next(summary.next)
    return SearchResult(
        out, schedule, summary.val_error, summary.winner, summary.home_error, summary.site_estimate
    )
