import numpy as np
import pytest

from pba.analysis.arms import ArmResult
from pba.analysis.verdict import estimate, judge
from pba.evolution.learner import Profile
from pba.tasks.classification import Classes, ClassScorer

IMAGES = 1000
PROFILE = Profile(
    scoring=ClassScorer(Classes(["a", "b"])),
    epochs=1,
    steps_per_epoch=1,
    units={"test": np.arange(IMAGES)},
)


@pytest.mark.parametrize(("seed_noise", "images"), [(0, 300), (0.03, 5000), (0.02, 500)])
def test_intervals_cover_the_truth(seed_noise, images):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        hardness = rng.random(images)
        ours, theirs = (hardness < rng.normal(error, seed_noise, (3, 1)) for error in (0.2, 0.25))
        alone, paired = estimate(ours), estimate(ours, theirs)
        covered.append([alone.low < 0.2 < alone.high, paired.low < -0.05 < paired.high])
    assert np.mean(covered, 0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_a_group_counts_as_one_observation():
    wrong = np.repeat(np.arange(50) < 10, 16)[None]
    plain, grouped = estimate(wrong), estimate(wrong, units=np.arange(800) // 16)
    assert (grouped.high - grouped.low) / (plain.high - plain.low) == pytest.approx(4, rel=0.05)


def arm(val_error, test_error):
    def evaluation(error):
        wrong = np.arange(IMAGES) < error * IMAGES
        return {"labels": np.arange(IMAGES) // 900, "wrong": wrong, "losses": wrong * 2.0}

    return [ArmResult([], evaluation(val_error), evaluation(test_error))] * 3


@pytest.mark.parametrize("metric", ["accuracy", "balanced-accuracy", "loss"])
@pytest.mark.parametrize(
    ("error", "verdict", "use"),
    [
        (0.1, "wins", "searched"),
        (0.199, "ties", "searched"),
        (0.201, "ties", "trivial"),
        (0.3, "loses", "trivial"),
    ],
)
def test_the_verdict_is_against_the_best_on_validation(error, verdict, use, metric):
    arms = {"searched": arm(0.1, error), "none": arm(0.3, 0.19), "trivial": arm(0.2, 0.2)}
    summary = judge(PROFILE, arms, metric)
    assert (summary.rival, summary.verdict, summary.use) == ("trivial", verdict, use)
    advice = {"searched": "the searched schedule.", "trivial": "the policy `trivial`."}[use]
    assert summary.message.startswith(f"Train with {advice}")
    scale = {"accuracy": 1, "balanced-accuracy": 1000 / 900 / 2, "loss": 2}[metric]
    assert summary.arms["trivial"].test_score == pytest.approx(0.2 * scale)


@pytest.mark.parametrize(
    ("other", "stopped", "verdict"),
    [(0.101, [], "ties"), (0.101, ["mild"], "wins"), (0.09, ["mild"], "ties"), (0.2, [], "wins")],
)
def test_a_poor_pick_on_validation_does_not_flatter_the_schedule(other, stopped, verdict):
    arms = {"searched": arm(0.1, 0.1), "trivial": arm(0.2, 0.3), "mild": arm(0.21, other)}
    summary = judge(PROFILE, arms, "accuracy", stopped=stopped)
    assert (summary.rival, summary.verdict) == ("trivial", verdict)
    assert ("but not `mild`" in summary.message) == (verdict == "ties")


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", "9.0% and 18.0%"),
        ("balanced-accuracy", "5.0% and 10.0%"),
        ("loss", "0.180 and 0.360"),
    ],
)
def test_the_verdict_scores_home_as_it_scores_the_test_images(metric, expected):
    arms = {}
    for name, error in {"searched": 0.09, "none": 0.18}.items():
        home = arm(error, error)[0].test
        arms[name] = [result._replace(home=home) for result in arm(0.5, 0.5)]
    summary = judge(PROFILE, arms, metric)
    assert summary.message.endswith(f"At home they have {expected}.")
