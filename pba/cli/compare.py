"""pba compare, and pba.compare"""

from functools import partial

from pba.cli.terminal import on_terminal, say, say_next, table
from pba.commands import compare as command
from pba.core.settings import CompareConfig
from pba.core.wording import shown_error
from pba.runs.results import Arm, CompareResult, CompareSummary


@on_terminal()
def compare(config: CompareConfig) -> CompareResult:
    """Train a schedule and the free policies alike, and say which to use. Resumes like the rest."""
    out, found = command.compare(config)
    say(f"\n{_table_of_arms(found)}")
    for name, reason in found.stopped.items():
        if name not in found.arms:
            say(f"stopped: {reason}", heading=f"{name} ".ljust(max(map(len, found.stopped)) + 3))
    say(f"\n{found.message}\nReport: {out / 'report.html'}")
    say_next(found.next)
    arms = {
        name: Arm(arm.test_error, arm.interval, arm.test_errors, arm.val_error, arm.home_error)
        for name, arm in found.arms.items()
    }
    return CompareResult(
        out, found.verdict, found.rival, found.use, found.message, arms, found.stopped
    )


def _table_of_arms(found: CompareSummary) -> str:
    shown = partial(shown_error, is_share=found.error_is_share)
    headings = ["", "test error", "95% interval", "validation error"]
    if any(arm.home_error is not None for arm in found.arms.values()):
        headings.append("at home")
    if found.other_score:
        headings += [f"{found.other_score}: test", "validation"]
    if found.stopped.keys() & found.arms.keys():
        headings.append("stopped")
    rows = []
    for name, arm in found.arms.items():
        low, high = map(shown, arm.interval)
        row = [name, shown(arm.test_error), f"{low} to {high}", shown(arm.val_error)]
        if arm.home_error is not None:
            row.append(shown(arm.home_error))
        if found.other_score:
            row += [found.shown_score(arm.test_score), found.shown_score(arm.val_score)]
        if "stopped" in headings:
            row.append(found.stopped.get(name, ""))
        rows.append(row)
    return table(headings, rows)
