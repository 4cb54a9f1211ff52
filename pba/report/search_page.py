"""What the report of a search says."""

from collections.abc import Mapping

from pba.evolution.effects import Effect, distinct, findings
from pba.evolution.history import Round, ancestry
from pba.report import plots
from pba.report.describe import describe_policy
from pba.report.page import Page, write_schedule_report
from pba.report.screen_page import screen_section
from pba.screening.findings import Screening

_WINNER = "winner's lineage"


def write_search_report(
    page: Page,
    rounds: list[Round],
    winner: int,
    message: str,
    effects: Mapping[str, Effect],
    score: str,
    screening: Screening | None,
) -> None:
    measured = [effect for effect in distinct(effects) if not effect.is_only_a_bound]
    errors, losses = _curves(rounds, winner)
    write_schedule_report(
        page,
        verdict="untested",
        headline="Not yet compared with the free policies",
        message=message,
        arms=None,
        findings=findings(effects, score),
        effects=plots.effect_intervals(measured, score) if measured else None,
        screen=screen_section(page, screening) if screening else None,
        starters=[describe_policy(outcome.policy) for outcome in rounds[0].members],
        tree=plots.family_tree(rounds, winner, page.frame.is_share),
        curves=plots.learning_curves(errors, losses, _WINNER, page.frame.is_share),
    )


def _curves(rounds: list[Round], winner: int) -> tuple[plots.Curves, plots.Curves]:
    """Of the validation error, and of the training loss."""
    lines = [("members", [member] * len(rounds)) for member in range(len(rounds[0].members))]
    lines.append((_WINNER, ancestry(rounds, winner)))
    all_errors = []
    all_losses = []
    for name, line in lines:
        errors = []
        losses = []
        for finished, member in zip(rounds, line, strict=True):
            outcome = finished.members[member]
            if outcome.scores:
                errors.append((finished.stop, outcome.scores.error))
            if outcome.train_loss is not None:
                losses.append((finished.stop, outcome.train_loss))
        all_errors.append((name, errors))
        all_losses.append((name, losses))
    return all_errors, all_losses
