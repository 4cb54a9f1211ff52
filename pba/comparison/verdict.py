"""Intervals and the verdict of a comparison."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from pba.comparison.arms import SEARCHED, ArmResult
from pba.data.index.entries import NO_GROUP
from pba.records import Record
from pba.tasks.scores import METRICS
from pba.tasks.task import Task


class ArmScores(Record):
    test_error: float
    interval: tuple[float, float]
    test_errors: tuple[float, ...]
    val_error: float
    val_score: float
    test_score: float


class Verdict(Record):
    verdict: Literal["wins", "ties", "loses"]
    rival: str  # the baseline that was best on validation
    use: str
    message: str
    metric: str
    difference: float
    difference_interval: tuple[float, float]
    arms: dict[str, ArmScores]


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


def judge(
    task: Task, results: dict[str, list[ArmResult]], metric: str, groups: np.ndarray
) -> Verdict:
    """The baseline to beat is chosen on validation data alone."""

    def table(arm: str, split: str, score: str = METRICS[metric]) -> np.ndarray:
        evaluations = (getattr(result, split) for result in results[arm])
        return np.array([task.image_scores(each, score) for each in evaluations], float)

    arms = {}
    for arm in results:
        error = estimate(errors := table(arm, "test", "error"), groups=groups)
        arms[arm] = ArmScores(
            test_error=error.value,
            interval=(max(0, error.low), min(1, error.high)),
            test_errors=errors.mean(1).tolist(),
            val_error=table(arm, "val", "error").mean(),
            val_score=table(arm, "val").mean(),
            test_score=table(arm, "test").mean(),
        )
    baseline = min(
        (arm for arm in results if arm != SEARCHED),
        key=lambda arm: (arms[arm].val_score, table(arm, "val", "loss").mean()),
    )
    gap = estimate(table(SEARCHED, "test"), table(baseline, "test"), groups)
    verdict: Literal["wins", "ties", "loses"]
    verdict, outcome = "ties", "ties with"
    advice = f"That is within noise. Use {baseline}, or raise --seeds to look closer."
    if gap.high < 0:
        verdict, outcome, advice = "wins", "wins against", "Use the schedule."
    elif gap.low > 0:
        verdict, outcome, advice = "loses", "loses to", f"Use {baseline}."
    form = ".3f" if metric == "loss" else ".1%"
    return Verdict(
        verdict=verdict,
        rival=baseline,
        use=SEARCHED if verdict == "wins" else baseline,
        message=f"The schedule {outcome} {baseline}, the best baseline on validation: test "
        f"{METRICS[metric].replace('_', ' ')} {arms[SEARCHED].test_score:{form}} against "
        f"{arms[baseline].test_score:{form}} (difference {gap.value:+{form}}, 95% interval "
        f"{gap.low:+{form}} to {gap.high:+{form}}). {advice}",
        metric=metric,
        difference=gap.value,
        difference_interval=(gap.low, gap.high),
        arms=arms,
    )
