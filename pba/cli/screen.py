"""pba screen, and pba.screen"""

from pba.cli.terminal import on_terminal, say, say_next
from pba.commands import screen as command
from pba.core.settings import ScreenConfig
from pba.policy.schedule import Schedule
from pba.report.screen_words import log_screening
from pba.runs.results import ScreenResult


@on_terminal()
def screen(config: ScreenConfig) -> ScreenResult:
    """Find which knobs keep the label, and write a first schedule. Resumes like the rest."""
    out, summary = command.screen(config)
    found = summary.screen
    log_screening(found, summary.error_is_share)
    if not found.can_judge:
        say("So the schedule has no flips, and none of it was checked against your labels.")
    say(f"Schedule: {out / 'schedule.json'}\nReport:   {out / 'report.html'}")
    say_next(summary.next)
    verdicts = {finding.knob: found.verdict(finding.knob) for finding in found.findings}
    return ScreenResult(out, Schedule.load(out), found.can_judge, verdicts, found.site)
