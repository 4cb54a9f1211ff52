"""Intervals and the verdict of a comparison."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from pba.data.index import NO_GROUP
from pba.training.arms import ArmResult
from pba.training.trainer import Evaluation

SEARCHED = "searched"
_METRIC_NOUNS = {"accuracy": "error", "balanced-accuracy": "balanced error", "loss": "loss"}


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate(
    ours: np.ndarray, theirs: np.ndarray | None = None, groups: np.ndarray | None = None
) -> Estimate:
    """The mean of a (seeds, images) table, or its difference from another, with a 95% interval.

    The variance is that between images plus that between seeds. A difference is paired image by
    image, and the images of a group count as one observation. Degrees of freedom follow Welch and
    Satterthwaite, so that few seeds widen the interval as they should.
    """
    per_image = ours.mean(0) - (0 if theirs is None else theirs.mean(0))
    value, count = float(per_image.mean()), len(per_image)
    units = np.arange(count)
    if groups is not None:
        units = np.unique(np.where(groups == NO_GROUP, -1 - units, groups), return_inverse=True)[1]
    deviations = np.bincount(units, per_image - value)
    freedom = max(1, len(deviations) - 1)
    # One imagined miss keeps the interval open when every image came out the same.
    parts = [(((deviations**2).sum() * len(deviations) / freedom + 1) / count**2, freedom)]
    for table in (ours, theirs):
        if table is not None and len(table) > 1:
            parts.append((table.mean(1).var(ddof=1) / len(table), len(table) - 1))
    variance = sum(part for part, _ in parts)
    joint_freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    margin = float(stdtrit(joint_freedom, 0.975) * np.sqrt(variance))
    return Estimate(value, value - margin, value + margin)


def _table(evaluations: list[Evaluation], metric: str) -> np.ndarray:
    if metric == "loss":
        return np.array([e.losses for e in evaluations], float)
    weights = evaluations[0].class_weights() if metric == "balanced-accuracy" else 1.0
    return np.array([e.wrong for e in evaluations]) * weights


def judge(results: dict[str, list[ArmResult]], metric: str, groups: np.ndarray) -> dict[str, Any]:
    """The fields of a comparison's summary. The rival is chosen on validation data alone."""
    val = {arm: [run.val for run in runs] for arm, runs in results.items()}
    test = {arm: [run.test for run in runs] for arm, runs in results.items()}
    arms = {}
    for arm in results:
        errors = _table(test[arm], "accuracy")
        error = estimate(errors, groups=groups)
        arms[arm] = {
            "test_error": error.value,
            "interval": [max(0, error.low), min(1, error.high)],
            "test_errors": errors.mean(1).tolist(),
            "val_error": float(_table(val[arm], "accuracy").mean()),
            "val_score": float(_table(val[arm], metric).mean()),
            "test_score": float(_table(test[arm], metric).mean()),
        }
    rival = min(
        (arm for arm in results if arm != SEARCHED),
        key=lambda arm: (arms[arm]["val_score"], _table(val[arm], "loss").mean()),
    )
    gap = estimate(_table(test[SEARCHED], metric), _table(test[rival], metric), groups)
    verdict = "wins" if gap.high < 0 else "loses" if gap.low > 0 else "ties"
    return {
        "verdict": verdict,
        "rival": rival,
        "use": SEARCHED if verdict == "wins" else rival,
        "message": _message(verdict, rival, metric, arms, gap),
        "metric": metric,
        "difference": gap.value,
        "difference_interval": [gap.low, gap.high],
        "arms": arms,
    }


def _message(verdict: str, rival: str, metric: str, arms: dict[str, Any], gap: Estimate) -> str:
    form = ".3f" if metric == "loss" else ".1%"
    outcome, advice = {
        "wins": ("wins against", "Use the schedule."),
        "ties": (
            "ties with",
            f"That is within noise. Use {rival}, or raise --seeds to look closer.",
        ),
        "loses": ("loses to", f"Use {rival}."),
    }[verdict]
    return (
        f"The schedule {outcome} {rival}, the best baseline on validation: test "
        f"{_METRIC_NOUNS[metric]} {arms[SEARCHED]['test_score']:{form}} against "
        f"{arms[rival]['test_score']:{form}} (difference {gap.value:+{form}}, 95% interval "
        f"{gap.low:+{form}} to {gap.high:+{form}}). {advice}"
    )
