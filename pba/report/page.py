"""report.html: one file that needs no network."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from PIL import Image

from pba.evolution.effects import Effect, distinct, findings
from pba.evolution.history import Round, ancestry
from pba.files import write_atomically
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.report import plots
from pba.report.describe import describe_stages, span_name
from pba.report.sheets import thumbnail

if TYPE_CHECKING:  # `pba show` needs no torch
    from pba.comparison.verdict import Verdict
    from pba.training.loop import Epoch

Samples = Callable[[Policy, int], Sequence[Image.Image]]
_EXAMPLE_STAGES = 4


class Page(NamedTuple):
    """What the reports of a search and of a comparison share."""

    path: Path
    data_name: str
    schedule: Schedule
    samples: Samples
    labels: Sequence[str]
    commands: Mapping[str, str]
    settings: Mapping[str, Any]
    warnings: Sequence[str]
    is_share: bool  # errors are shown in percent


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
        title="Search",
        verdict="untested",
        headline="Not yet compared with TrivialAugment",
        message=message,
        arms=None,
        findings=findings(effects, score),
        score=score,
        effects=plots.effect_intervals(distinct(effects), score) if effects else None,
        finalists=finalists,
        exported=exported,
        tree=plots.family_tree(rounds, winner, page.is_share),
        curves=plots.learning_curves(errors, losses, "winner's lineage", page.is_share),
    )


def write_comparison_report(
    page: Page, found: "Verdict", curves: Sequence[tuple[str, list["Epoch"]]]
) -> None:
    errors = [
        (arm, [(epoch, p.val.error) for epoch, p in enumerate(curve, 1) if p.val])
        for arm, curve in curves
    ]
    losses = [(arm, [(e, p.train_loss) for e, p in enumerate(curve, 1)]) for arm, curve in curves]
    _write(
        page,
        title="Comparison",
        verdict=found.verdict,
        headline=f"The schedule {found.verdict}",
        message=found.message,
        arms=found.arms,
        rival=found.rival,
        intervals=plots.arm_errors(found.arms, "searched", page.is_share),
        tree=None,
        effects=None,
        curves=plots.learning_curves(errors, losses, "searched", page.is_share),
    )


def _write(page: Page, **parts: Any) -> None:
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters.update(uri=_data_uri, small=lambda image: thumbnail(image, (192, 96)))
    jinja.filters["error"] = ("{:.1%}" if page.is_share else "{:.4g}").format
    template = jinja.from_string(files("pba.report").joinpath("report.html").read_text("utf-8"))
    html = template.render(
        page=page,
        maps=plots.schedule_maps(page.schedule),
        stages=describe_stages(page.schedule),
        examples=example_rows(page.schedule, page.samples),
        **parts,
    )
    write_atomically(page.path, html)


def _data_uri(image: Image.Image) -> str:
    png = io.BytesIO()
    image.convert("RGB").save(png, "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
