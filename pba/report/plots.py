"""The figures of the reports. No text of the user's in them can be misread as maths."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator, PercentFormatter, ScalarFormatter
from PIL import Image

from pba.analysis.effects import Effect
from pba.evolution.history import Round, ancestry
from pba.policy.chances import operation_shares
from pba.policy.knobs import KNOBS, knob_named
from pba.policy.operations import OPERATIONS
from pba.policy.schedule import Schedule

_WIDTH = 10
_ACCENT = "#d1495b"
_MUTED = "#8d99ae"
_PALETTE = [
    "#00798c",
    "#edae49",
    "#30638e",
    "#66a182",
    "#7b4b94",
    "#8c564b",
    "#e377c2",
    "#333333",
    "#17becf",
    "#bcbd22",
    "#ff7f0e",
]
_RATIO_TICKS = (
    [0.9, 0.92, 0.94, 0.96, 0.98, 1, 1.02, 1.04, 1.06, 1.08, 1.1],
    [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 2.5],
    [0.1, 0.25, 0.5, 1, 2, 4, 11, 31],
    [0.01, 0.1, 1, 11, 101, 1001],
)


def _picture(figure: Figure) -> Image.Image:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, pil_kwargs={"compress_level": 1})
    return Image.open(buffer)


def _figure(height: float) -> Figure:
    return Figure((_WIDTH, height), layout="constrained")


def _errors(is_share: bool) -> Formatter:
    return PercentFormatter(1) if is_share else ScalarFormatter()


def _epoch_axis(axes: Axes) -> None:
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)


def schedule_maps(schedule: Schedule) -> Image.Image:
    policies = [policy for _, policy in schedule.stages]
    edges = [start for start, _ in schedule.stages] + [schedule.epochs]
    shares = np.array([list(operation_shares(policy).values()) for policy in policies]).T
    levelled = [name for name, operation in OPERATIONS.items() if operation.has_level]
    levels = np.array([[np.mean(p.levels(name) or np.nan) for p in policies] for name in levelled])
    knobs = [name for name in KNOBS if any(name in p.knobs() for p in policies)]
    knobs = [*schedule.operations, *knobs] or ["shift"]
    strengths = np.array([[knob_named(k).strength(p.level(k)) for p in policies] for k in knobs])
    has_levels = np.isfinite(levels).any()
    panels = [("Each knob, from off to its most", strengths, knobs, 1.0, "Greens")]
    if has_levels or shares.any():
        top = max(0.1, shares.max())
        panels.append(("Share of images, by operation", shares, list(OPERATIONS), top, "Blues"))
    if has_levels:
        panels.append(("Mean level of its slots", levels, levelled, 9, "YlOrRd"))
    heights = [len(panel[2]) for panel in panels]
    figure = _figure(0.7 + 0.35 * len(panels) + 0.17 * sum(heights))
    all_axes = figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for axes, (title, values, names, top, colours) in zip(all_axes, panels, strict=True):
        rows = np.arange(len(names) + 1) - 0.5
        mesh = axes.pcolormesh(edges, rows, values, cmap=colours, vmin=0, vmax=top)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.invert_yaxis()
        axes.set_title(title, loc="left", fontsize=10)
        figure.colorbar(mesh, pad=0.01, aspect=len(names) * 1.5)
    _epoch_axis(all_axes[-1])
    return _picture(figure)


def family_tree(rounds: list[Round], winner: int, is_share: bool) -> Image.Image:
    """Each member is a row; a slanted line is a copy."""
    population = len(rounds[0].members)
    figure = _figure(min(8, 1.2 + 0.2 * population))
    axes = figure.subplots()
    edges = [
        [(finished.start, outcome.parent), (finished.stop, member)]
        for finished in rounds
        for member, outcome in finished.active.items()
    ]
    axes.add_collection(LineCollection(edges, colors=_MUTED, linewidths=0.7, zorder=1))
    line = ancestry(rounds, winner)
    stops = [0] + [finished.stop for finished in rounds]
    axes.plot(stops, [line[0], *line], color=_ACCENT, linewidth=2.5, zorder=2)
    points = np.array(
        [
            (finished.stop, member, outcome.scores.error)
            for finished in rounds
            for member, outcome in enumerate(finished.members)
            if outcome.scores
        ]
    )
    x, y, errors = points.T
    top = np.quantile(errors, 0.9)
    if is_share:
        top += 1e-3
    dots = axes.scatter(x, y, 22, errors, cmap="viridis_r", vmax=top, zorder=3)
    figure.colorbar(dots, label="validation error", format=_errors(is_share), pad=0.01)
    axes.set_ylabel("member")
    axes.yaxis.set_major_locator(MaxNLocator(16, integer=True))
    axes.invert_yaxis()
    _epoch_axis(axes)
    return _picture(figure)


class Point(NamedTuple):
    """A point of a learning curve. What was not measured after that epoch is None."""

    epoch: int
    val_error: float | None
    home_error: float | None
    train_loss: float | None


Curves = Sequence[tuple[str, Sequence[Point]]]


def learning_curves(curves: Curves, highlight: str, is_share: bool) -> Image.Image:
    """Curves that share a name share a colour."""
    figure = _figure(3.4)
    names = list(dict.fromkeys(name for name, _ in curves if name != highlight))
    palette = _PALETTE if len(names) > 1 else [_MUTED]
    colours = {highlight: _ACCENT, **dict(zip(names, cycle(palette)))}
    titles = {"val_error": "validation error"}
    if any(point.home_error is not None for _, points in curves for point in points):
        titles["home_error"] = "error at home"
    if any(point.train_loss is not None for _, points in curves for point in points):
        titles["train_loss"] = "training loss"
    panels = figure.subplots(1, len(titles), squeeze=False)[0]
    handles = {}
    for axes, (field, title) in zip(panels, titles.items(), strict=True):
        for name, points in curves:
            pairs = [(point.epoch, getattr(point, field)) for point in points]
            measured = [(epoch, value) for epoch, value in pairs if value is not None]
            if measured:
                style: dict[str, Any] = (
                    {"linewidth": 2, "zorder": 3} if name == highlight else {"linewidth": 0.8}
                )
                marker = "o" if len(measured) == 1 else ""
                (handles[name],) = axes.plot(
                    *np.array(measured).T, color=colours[name], marker=marker, **style
                )
        axes.set_title(title, loc="left", fontsize=10)
        _epoch_axis(axes)
        if field != "train_loss":
            axes.yaxis.set_major_formatter(_errors(is_share))
    if names:
        figure.legend(
            handles.values(), handles, loc="outside right upper", frameon=False, fontsize=8
        )
    return _picture(figure)


def effect_intervals(effects: Sequence[Effect], score: str) -> Image.Image:
    labels = [textwrap.fill(effect.words, 45) for effect in effects]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = _figure(0.9 + (0.12 + 0.16 * lines) * len(effects))
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=0.8)
    ratios = [1.0]
    for row, effect in enumerate(effects):
        colour = {"harms": _ACCENT, "helps": "#2a9d5c", "unclear": _MUTED}[effect.verdict]
        ends = [max(0.01, 1 + end) for end in effect.interval]
        marker = "s" if effect.basis == "screen" else "o"
        axes.plot(ends, [row, row], color=colour, linewidth=6, alpha=0.35, solid_capstyle="butt")
        axes.plot(max(0.01, 1 + effect.change), row, marker, color=colour)
        ratios += ends
    # By ratio, so that half and double lie equally far from no change.
    axes.set_xscale("log")
    ticks = ratio_ticks(min(ratios), max(ratios))
    axes.set_xlim(ticks[0], ticks[-1])
    axes.set_xticks(ticks, [f"{tick - 1:+.0%}" if tick != 1 else "0" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(effects)), labels, fontsize=9)
    axes.set_ylim(len(effects) - 0.5, -0.5)
    about = f"change in validation {score} when it is on, with the 90% interval"
    if any(effect.basis == "screen" for effect in effects):
        about += "\n(a square is the scout's, on changed images)"
    axes.set_xlabel(about)
    axes.spines[["top", "right"]].set_visible(False)
    return _picture(figure)


def ratio_ticks(low: float, high: float) -> list[float]:
    """Round ratios from below `low` to above `high`, with at least one on either side of 1."""
    for ticks in _RATIO_TICKS:
        if ticks[0] < low and high < ticks[-1]:
            break
    first = max((tick for tick in ticks if tick < low), default=ticks[0])
    last = min((tick for tick in ticks if tick > high), default=ticks[-1])
    return [tick for tick in ticks if first <= tick <= last]


def predicted_against_true(truths: np.ndarray, numbers: np.ndarray) -> Image.Image:
    """A panel for each column."""
    figure = Figure((min(_WIDTH, 4 * truths.shape[1]), 3.6), layout="constrained")
    panels = figure.subplots(1, truths.shape[1], squeeze=False)[0]
    for axes, true, found in zip(panels, truths.T, numbers.T, strict=True):
        axes.axline((true[0], true[0]), slope=1, color=_MUTED, linewidth=0.8)
        axes.plot(true, found, ".", color=_ACCENT, alpha=0.4)
        axes.set(xlabel="true", ylabel="predicted")
        axes.spines[["top", "right"]].set_visible(False)
    return _picture(figure)


def arm_errors(arms: Mapping[str, Any], highlight: str, is_share: bool) -> Image.Image:
    figure = _figure(0.9 + 0.35 * len(arms))
    axes = figure.subplots()
    for row, (name, arm) in enumerate(arms.items()):
        colour = _ACCENT if name == highlight else "#30638e"
        axes.plot(arm.interval, [row, row], color=colour, linewidth=6, alpha=0.3)
        axes.plot(arm.test_errors, [row] * len(arm.test_errors), "|", color=colour, ms=12)
        axes.plot(arm.test_error, row, "o", color=colour)
    axes.set_yticks(range(len(arms)), list(arms))
    axes.set_ylim(len(arms) - 0.5, -0.5)
    axes.set_xlabel("test error: mean, each seed, and the 95% interval")
    axes.xaxis.set_major_formatter(_errors(is_share))
    axes.spines[["top", "right"]].set_visible(False)
    return _picture(figure)


def stress_lines(plain: float, errors: Mapping[str, list[float]], is_share: bool) -> Image.Image:
    figure = _figure(2.4)
    for axes, (kind, own) in zip(
        figure.subplots(1, len(errors), sharey=True), errors.items(), strict=True
    ):
        axes.axhline(plain, color=_MUTED, linewidth=1)
        axes.plot([plain, *own], "o-", color=_ACCENT)
        axes.set_title(kind)
        axes.set_xticks([0, len(own)], ["none", "strong"])
        axes.yaxis.set_major_formatter(_errors(is_share))
        axes.spines[["top", "right"]].set_visible(False)
    return _picture(figure)
