"""What the reports share, and what those of a comparison and a model say."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.report import plots
from pba.report.describe import describe_stages, span_name
from pba.report.html import Frame, write_page

if TYPE_CHECKING:  # `pba show` needs no torch
    from pba.analysis.verdict import Verdict
    from pba.evolution.learner import Epoch
    from pba.evolution.scores import Scores
    from pba.report.mistakes import Examination
    from pba.tasks.composed import ComposedTask

Samples = Callable[[Policy, int], Sequence[Image.Image]]
_EXAMPLE_STAGES = 4
_PARTS = 100
_SCATTERED = 4


class Page(NamedTuple):
    """What every report of a schedule has."""

    frame: Frame
    schedule: Schedule
    samples: Samples
    labels: Sequence[str]
    commands: Mapping[str, str]
    legend: Sequence[tuple[str, tuple[int, int, int]]] = ()  # of what is drawn on the samples


def example_rows(schedule: Schedule, samples: Samples) -> list[tuple[str, Sequence[Image.Image]]]:
    """The originals, then draws from stages spread over the schedule."""
    spans = schedule.spans()
    rows = [("original", samples(Policy(), 0))]
    previous = None
    for row in range(_EXAMPLE_STAGES):
        span = spans[round(row * (len(spans) - 1) / (_EXAMPLE_STAGES - 1))]
        start, stop, policy = span
        name = "another draw" if span == previous else span_name(schedule, start, stop)
        rows.append((name, samples(policy, row)))
        previous = span
    return rows


def write_comparison_report(
    page: Page,
    found: "Verdict",
    curves: Sequence[tuple[str, list["Epoch"]]],
    stopped: Mapping[str, str],
) -> None:
    headlines = {"ties": "Too close to call", "none": "No verdict"}
    lines = [(name, _points(curve)) for name, curve in curves]
    write_schedule_report(
        page,
        verdict=found.verdict,
        headline=headlines.get(found.verdict, f"The searched schedule {found.verdict}"),
        message=found.message,
        arms=found.arms,
        stopped=stopped,
        rival=found.rival,
        score=found.other_score,
        shown_score=found.shown_score,
        intervals=plots.arm_errors(found.arms, "searched", page.frame.is_share),
        tree=None,
        findings=None,
        screen=None,
        curves=plots.learning_curves(lines, "searched", page.frame.is_share),
    )


def write_model_report(
    frame: Frame,
    task: "ComposedTask",
    found: "Examination | None",
    which: str,
    curve: list["Epoch"],
    stress: Mapping[str, list[float]] | None = None,
    weakest: Sequence[str] = (),
) -> None:
    """Writes a model's page. `which` names the images, and `stress` their errors if changed."""
    curves = scatter = None
    if curve:
        curves = plots.learning_curves([("model", _points(curve))], "model", frame.is_share)
    numbers = task.reporting.true_and_predicted(found.evaluation) if found else None
    if numbers:
        true, predicted = numbers
        scatter = plots.predicted_against_true(true[:, :_SCATTERED], predicted[:, :_SCATTERED])
    parts = {"task": task, "found": found, "which": which, "curves": curves, "scatter": scatter}
    chart = (
        plots.stress_lines(found.scores.error, stress, frame.is_share) if stress and found else None
    )
    write_page(
        "model.html",
        frame,
        **parts,
        stress=chart,
        weakest=weakest,
        most_parts=_PARTS,
        most_scattered=_SCATTERED,
    )


def write_program_report(page: Page, scores: Mapping[str, float], curve: list["Epoch"]) -> None:
    """Writes the page of a program's training. `scores` are under a summary's keys."""
    titles = {"val_error": "Validation error", "test_error": "Test error"}
    errors = [f"{titles[key]}: {page.frame.shown(scores[key])}." for key in titles if key in scores]
    write_schedule_report(
        page,
        verdict="untested",
        headline="Your program followed this schedule",
        message=" ".join(errors),
        **dict.fromkeys(["arms", "findings", "screen", "tree"]),
        curves=plots.learning_curves([("model", _points(curve))], "model", page.frame.is_share),
    )


def point_of(
    epoch: int, val: "Scores | None", home: "Scores | None", train_loss: float | None
) -> plots.Point:
    return plots.Point(epoch, val.error if val else None, home.error if home else None, train_loss)


def _points(curve: list["Epoch"]) -> list[plots.Point]:
    return [
        point_of(number, epoch.val, epoch.home, epoch.train_loss)
        for number, epoch in enumerate(curve, 1)
    ]


def write_schedule_report(page: Page, **parts: Any) -> None:
    write_page(
        "report.html",
        page.frame,
        page=page,
        maps=plots.schedule_maps(page.schedule),
        stages=describe_stages(page.schedule),
        examples=example_rows(page.schedule, page.samples),
        **parts,
    )
