"""What the report of a search says."""

from collections.abc import Mapping

from pba.analysis.effects import Effect, distinct, findings, measured_on
from pba.evolution.history import Round, after_the_trunk, ancestry
from pba.evolution.screening import Screening
from pba.report import plots
from pba.report.describe import describe_policy
from pba.report.page import Page, point_of, write_schedule_report
from pba.report.screen_page import screen_section

_WINNER = "winner's lineage"


def write_search_report(
    page: Page,
    rounds: list[Round],
    winner: int,
    answer: str | None,
    message: str,
    effects: Mapping[str, Effect],
    score: str,
    screening: Screening | None,
) -> None:
    measured = [effect for effect in distinct(effects) if not effect.is_only_a_bound]
    is_imitated = bool(rounds[-1].members[winner].estimate)
    axis = score + measured_on(is_imitated)
    write_schedule_report(
        page,
        verdict="untested",
        headline=answer or "Not yet compared with the free policies",
        message=message,
        arms=None,
        findings=findings(effects, score, is_imitated),
        effects=plots.effect_intervals(measured, axis) if measured else None,
        screen=screen_section(page, screening) if screening else None,
        starters=[describe_policy(each.policy) for each in after_the_trunk(rounds)[0].members],
        tree=plots.family_tree(rounds, winner, page.frame.is_share),
        curves=plots.learning_curves(_curves(rounds, winner), _WINNER, page.frame.is_share),
    )


def _curves(rounds: list[Round], winner: int) -> plots.Curves:
    lines = [("members", [member] * len(rounds)) for member in range(len(rounds[0].members))]
    lines.append((_WINNER, ancestry(rounds, winner)))
    curves = []
    for name, line in lines:
        points = []
        for finished, member in zip(rounds, line, strict=True):
            outcome = finished.members[member]
            point = point_of(finished.stop, outcome.scores, outcome.home, outcome.train_loss)
            points.append(point)
        curves.append((name, points))
    return curves
