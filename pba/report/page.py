"""What the reports of a search, a comparison and a model say."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from pba.evolution.effects import Effect, distinct, findings
from pba.evolution.history import Round, ancestry
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.report import plots
from pba.report.describe import describe_stages, span_name
from pba.report.html import Frame, write_page

if TYPE_CHECKING:  # `pba show` needs no torch
    from pba.comparison.verdict import Verdict
    from pba.report.mistakes import Examination
    from pba.tasks.full import FullTask
    from pba.training.loop import Epoch

Samples = Callable[[Policy, int], Sequence[Image.Image]]
_EXAMPLE_STAGES, _PARTS, _SCATTERED = 4, 100, 4


class Page(NamedTuple):
    """What the reports of a search and of a comparison share."""

    frame: Frame
    schedule: Schedule
    samples: Samples
    labels: Sequence[str]
    commands: Mapping[str, str]


def example_rows(schedule: Schedule, samples: Samples) -> list[tuple[str, Sequence[Image.Image]]]:
    """The originals, then draws from stages spread over the schedule."""
    spans = schedule.spans()
    picks = [round(i * (len(spans) - 1) / (_EXAMPLE_STAGES - 1)) for i in range(_EXAMPLE_STAGES)]
    rows = [
        (span_name(schedule, *spans[pick][:2]), samples(spans[pick][2], seed))
        for seed, pick in enumerate(picks)
    ]
    return [("original", samples(Policy(), 0)), *rows]


def write_search_report(
    page: Page,
    rounds: list[Round],
    winner: int,
    message: str,
    effects: Mapping[str, Effect],
    score: str,
    finalists: Mapping[str, Any],
    exported: str | None,
) -> None:
    lines = [("members", [member] * len(rounds)) for member in range(len(rounds[0].members))]
    errors, losses = [], []
    for name, line in [*lines, ("winner's lineage", ancestry(rounds, winner))]:
        steps = [(r.stop, r.members[member]) for r, member in zip(rounds, line, strict=True)]
        errors.append((name, [(stop, o.scores.error) for stop, o in steps if o.scores]))
        losses.append(
            (name, [(stop, o.train_loss) for stop, o in steps if o.train_loss is not None])
        )
    _write(
        page,
        verdict="untested",
        headline="Not yet compared with TrivialAugment",
        message=message,
        arms=None,
        findings=findings(effects, score),
        score=score,
        effects=plots.effect_intervals(distinct(effects), score) if effects else None,
        finalists=finalists,
        exported=exported,
        tree=plots.family_tree(rounds, winner, page.frame.is_share),
        curves=plots.learning_curves(errors, losses, "winner's lineage", page.frame.is_share),
    )


def write_comparison_report(
    page: Page, found: "Verdict", curves: Sequence[tuple[str, list["Epoch"]]]
) -> None:
    is_tie = found.verdict == "ties"
    _write(
        page,
        verdict=found.verdict,
        headline="Too close to call" if is_tie else f"The searched schedule {found.verdict}",
        message=found.message,
        arms=found.arms,
        rival=found.rival,
        intervals=plots.arm_errors(found.arms, "searched", page.frame.is_share),
        tree=None,
        effects=None,
        curves=plots.learning_curves(*_curves(curves), "searched", page.frame.is_share),
    )


def write_model_report(
    frame: Frame, task: "FullTask", found: "Examination | None", which: str, curve: list["Epoch"]
) -> None:
    """`which` says what images were examined."""
    curves = scatter = None
    if curve:
        curves = plots.learning_curves(*_curves([("model", curve)]), "model", frame.is_share)
    if found and task.NAME == "regression":
        columns = (found.evaluation[key][:, :_SCATTERED] for key in ("truths", "numbers"))
        scatter = plots.predicted_against_true(*columns)
    parts = {"task": task, "found": found, "which": which, "curves": curves, "scatter": scatter}
    write_page("model.html", frame, **parts, most_parts=_PARTS, most_scattered=_SCATTERED)


def _curves(curves: Sequence[tuple[str, list["Epoch"]]]) -> tuple[plots.Curves, plots.Curves]:
    errors = [
        (name, [(epoch, p.val.error) for epoch, p in enumerate(curve, 1) if p.val])
        for name, curve in curves
    ]
    return errors, [(name, [(e, p.train_loss) for e, p in enumerate(c, 1)]) for name, c in curves]


def _write(page: Page, **parts: Any) -> None:
    write_page(
        "report.html",
        page.frame,
        page=page,
        maps=plots.schedule_maps(page.schedule),
        stages=describe_stages(page.schedule),
        examples=example_rows(page.schedule, page.samples),
        **parts,
    )
