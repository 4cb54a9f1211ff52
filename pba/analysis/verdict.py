"""Intervals and the verdict of a comparison."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from pba.analysis.arms import SEARCHED, ArmResult
from pba.core.records import Record
from pba.evolution.learner import Profile
from pba.evolution.scores import METRICS, score_name

_JACKKNIFE_BLOCKS = 100


class ArmScores(Record):
    test_error: float
    interval: tuple[float, float]
    test_errors: tuple[float, ...]
    val_error: float
    val_score: float
    test_score: float
    home_error: float | None = None  # only with another site


class Verdict(Record):
    verdict: Literal["wins", "ties", "loses", "none"]  # the last if no model learned anything
    rival: str  # the baseline that was best on validation
    use: str
    message: str
    metric: str
    difference: float
    difference_interval: tuple[float, float]
    arms: dict[str, ArmScores]

    @property
    def other_score(self) -> str | None:
        """What it was judged by, if that is not the plain error."""
        return None if self.metric == "accuracy" else score_name(self.metric)

    def shown_score(self, value: float) -> str:
        """A value of `other_score`. Only classes have a balanced error, so it is a share."""
        return format(value, _number_format(self.metric, is_share=True))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate(
    ours: np.ndarray,
    theirs: np.ndarray | None = None,
    units: np.ndarray | None = None,
    miss: float = 1,
    hidden_error: float = 0,
) -> Estimate:
    """The mean of a (seeds, images) table, or its difference from another, with a 95% interval.

    The variance is that between images plus that between seeds. A difference is paired image by
    image, and the images of a unit count as one observation. Degrees of freedom follow Welch and
    Satterthwaite, so that few seeds widen the interval as they should.
    """
    per_image = ours.mean(0) - (0 if theirs is None else theirs.mean(0))
    value = float(per_image.mean())
    count = len(per_image)
    deviations = np.bincount(np.arange(count) if units is None else units, per_image - value)
    freedom = max(1, len(deviations) - 1)
    squares = (deviations**2).sum() * len(deviations) / freedom
    # One imagined miss keeps the interval open when every image came out the same.
    between_images = (squares + miss**2) / count**2 + hidden_error**2
    parts = [(between_images, freedom)]
    for table in (ours, theirs):
        if table is not None and len(table) > 1:
            between_seeds = table.mean(1).var(ddof=1) / len(table)
            parts.append((between_seeds, len(table) - 1))
    variance = sum(part for part, _ in parts)
    joint_freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    margin = float(stdtrit(joint_freedom, 0.975) * np.sqrt(variance))
    return Estimate(value, value - margin, value + margin)


def judge(
    profile: Profile,
    results: dict[str, list[ArmResult]],
    metric: str,
    yours: Sequence[str] = (),
    stopped: Collection[str] = (),
    rival: str | None = None,
) -> Verdict:
    """The baseline, which the advice goes by, is chosen on validation data alone, unless it is
    named as the `rival`.

    `yours` are the arms that are the user's own pipelines, and `stopped` those that fell out of
    the race. To win, the schedule must clearly beat all the others, and be behind none.
    """
    scoring = profile.scoring
    units = profile.units["test"]
    if scoring.image_errors(results[SEARCHED][0].test, "error") is None:
        units = units % _JACKKNIFE_BLOCKS

    def table(arm: str, score: str = METRICS[metric]) -> np.ndarray:
        return np.array(
            [scoring.image_scores(each.test, score, units) for each in results[arm]], float
        )

    def on_validation(arm: str, by: str) -> float:
        return fmean(scoring.scores(each.val).by(by) for each in results[arm])

    def scores_at_home(arm: str, by: str) -> list[float]:
        return [scoring.scores(each.home).by(by) for each in results[arm] if each.home]

    tables = {arm: table(arm, "error") for arm in results}
    miss: float = 1
    if not profile.is_share:
        miss = float(np.abs(tables[SEARCHED]).mean()) or 1e-9

    def estimated(ours: np.ndarray, theirs: np.ndarray | None = None) -> Estimate:
        means = [float(each.mean()) for each in (ours, theirs) if each is not None]
        return estimate(ours, theirs, units, miss, profile.hidden_error("test", *means))

    arms = {}
    for arm, errors in tables.items():
        error = estimated(errors)
        arms[arm] = ArmScores(
            test_error=error.value,
            interval=_clipped_interval(error, profile.is_share),
            test_errors=errors.mean(1).tolist(),
            val_error=on_validation(arm, "accuracy"),
            val_score=on_validation(arm, metric),
            test_score=fmean(scoring.scores(each.test).by(metric) for each in results[arm]),
        )
        homes = scores_at_home(arm, "accuracy")
        if homes:
            arms[arm].home_error = fmean(homes)
    others = [arm for arm in results if arm != SEARCHED]
    baseline = rival or min(
        (arm for arm in others if len(results[arm]) == len(results[SEARCHED])),
        key=lambda arm: (arms[arm].val_score, on_validation(arm, "loss")),
    )
    gaps = {arm: estimated(table(SEARCHED), table(arm)) for arm in others}
    gap = gaps[baseline]
    unbeaten = [
        arm for arm in others if (gaps[arm].value if arm in stopped else gaps[arm].high) >= 0
    ]
    verdict: Literal["wins", "ties", "loses"]
    if gap.high < 0 and not unbeaten:
        verdict = "wins"
        finding = "The searched schedule clearly beats every free choice that could be the best."
    elif gap.high < 0:
        verdict = "ties"
        closest = min(unbeaten, key=lambda arm: arms[arm].test_score)
        finding = f"It clearly beats `{baseline}`, but not `{closest}`, so that may do as well."
    elif gap.low > 0:
        verdict = "loses"
        finding = "The searched schedule is clearly worse."
    else:
        verdict = "ties"
        finding = "The gap is within noise, so either would do; more --seeds would look closer."
    use = SEARCHED if gap.value < 0 else baseline
    form = _number_format(metric, profile.is_share)
    at_home = ""
    ours = scores_at_home(SEARCHED, metric)
    theirs = scores_at_home(baseline, metric)
    if ours and theirs:
        at_home = f" At home they have {fmean(ours):{form}} and {fmean(theirs):{form}}."
    why = (
        "is the free policy for other sites" if rival else "was the best free choice on validation"
    )
    against_yours = ""
    for arm in yours:
        against_yours += " " + _against_yours(arm, gaps[arm], arms[arm].test_score)
    return Verdict(
        verdict=verdict,
        rival=baseline,
        use=use,
        message=f"{advice(use, yours)}. {finding}{against_yours} Test "
        f"{score_name(metric)}: {arms[SEARCHED].test_score:{form}} with the "
        f"searched schedule, and {arms[baseline].test_score:{form}} {_with(baseline, yours)}, "
        f"which {why}. The difference is {gap.value:+{form}}, "
        f"with a 95% interval of {gap.low:+{form}} to {gap.high:+{form}}.{at_home}",
        metric=metric,
        difference=gap.value,
        difference_interval=(gap.low, gap.high),
        arms=arms,
    )


def _clipped_interval(error: Estimate, is_share: bool) -> tuple[float, float]:
    low = error.low
    high = error.high
    if error.value >= 0:
        low = max(0, low)
    if is_share and error.value <= 1:
        high = min(1, high)
    return low, high


def _number_format(metric: str, is_share: bool) -> str:
    if metric == "loss":
        return ".3f"
    return ".1%" if is_share else ".4g"


def _against_yours(arm: str, gap: Estimate, theirs: float) -> str:
    noise = ", which is within noise" if gap.low <= 0 <= gap.high else ""
    if not theirs or not gap.value:
        how = "more error than" if gap.value else "the same error as"
    else:
        how = f"{abs(gap.value / theirs):.0%} {'less' if gap.value < 0 else 'more'} error than"
    return f"The searched schedule has {how} yours, `{arm}`{noise}."


def advice(use: str, yours: Sequence[str] = ()) -> str:
    return f"Train {_with(use, yours)}"


def _with(arm: str, yours: Sequence[str]) -> str:
    if arm in yours:
        return f"with your own pipeline `{arm}`"
    plain = {SEARCHED: "with the searched schedule", "none": "without augmentation"}
    return plain.get(arm, f"with the policy `{arm}`")
