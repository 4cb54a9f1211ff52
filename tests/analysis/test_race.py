"""The race, on simulated trainings whose true errors are known."""

import numpy as np
import pytest
from screenings import screening

import pba
from pba.analysis.arms import SEARCHED, ArmResult, baselines
from pba.analysis.race import Race
from pba.analysis.verdict import estimate, judge
from pba.evolution.learner import Profile
from pba.tasks.classification import Classes, ClassScorer

SIZES = {"val": 500, "test": 2000}
SEEDS = 3


class Scorer(ClassScorer):
    def smooth_scores(self, evaluation, metric, blocks):
        return evaluation["losses"]


PROFILE = Profile(
    scoring=Scorer(Classes(["a", "b"])),
    epochs=100,
    steps_per_epoch=10,
    units={split: np.arange(count) for split, count in SIZES.items()},
)
FREE = {name: pba.Policy.named(name) for name in baselines(PROFILE)}


class Training:
    """Hard images are hard for all, and each seed has its luck. It is done when it is told so."""

    def __init__(self, error, hardness, rng):
        def evaluation(split, error):
            chance = error * rng.normal(1, 0.03) * hardness[split]
            wrong = rng.random(len(chance)) < chance
            return {"labels": np.arange(len(wrong)) % 2, "wrong": wrong, "losses": 0.1 + wrong}

        self.early = evaluation("val", 1.5 * error)
        self.final = ArmResult([], evaluation("val", error), evaluation("test", error))
        self.share = 0

    def is_done(self):
        return self.share == 1

    def has_early_look(self):
        return self.share > 0

    def share_done(self):
        return self.share

    def early_look(self):
        return self.early

    def result(self):
        assert self.is_done()
        return self.final


def train(legs):
    for training, early_stop in legs:
        training.share = max(training.share, early_stop / PROFILE.epochs if early_stop else 1)


def race_of(errors, rng):
    hardness = {split: 5 * (rng.random(count) < 0.2) for split, count in SIZES.items()}
    trainings = {
        arm: [Training(error, hardness, rng) for _ in range(SEEDS)] for arm, error in errors.items()
    }
    return Race(PROFILE, "accuracy", trainings, FREE)


def verdict_of_the_full_table(race):
    """Every policy gets every seed, and only the best on validation has to be beaten."""

    def wrong(arm, split):
        return np.array(
            [getattr(each.final, split)["wrong"] for each in race.trainings[arm]], float
        )

    rival = min(FREE, key=lambda arm: wrong(arm, "val").mean())
    gap = estimate(wrong(SEARCHED, "test"), wrong(rival, "test"))
    return "wins" if gap.high < 0 else "loses" if gap.low > 0 else "ties"


def test_verdicts_are_wrong_no_more_often_than_from_the_full_table_for_half_the_work():
    rng = np.random.default_rng(0)
    wrong = {"race": 0, "full": 0}
    clear_wins = {"race": 0, "full": 0}
    work = []
    for _ in range(200):
        errors = {arm: 0.08 * np.exp(rng.exponential(0.3)) for arm in FREE}
        ratio = rng.choice([0.75, 0.97, 1.03, 1.1])
        errors[SEARCHED] = ratio * min(errors.values())
        race = race_of(errors, rng)
        race.run(train)
        work.append(race.work_done())
        raced = judge(PROFILE, race.results(), "accuracy", (), race.stopped).verdict
        for way, verdict in (("race", raced), ("full", verdict_of_the_full_table(race))):
            wrong[way] += verdict == ("loses" if ratio < 1 else "wins")
            clear_wins[way] += verdict == "wins" and ratio == 0.75
    assert wrong["race"] <= wrong["full"]
    assert clear_wins["race"] >= 0.9 * clear_wins["full"] > 0
    assert np.mean(work) < 0.55 * SEEDS * len(errors)


def test_who_stops_and_who_gets_every_seed():
    errors = dict.fromkeys([SEARCHED, "yours", *FREE], 0.02)
    errors |= {"yours": 0.19, "none": 0.12, "mild-unflipped": 0.001}
    race = race_of(errors, np.random.default_rng(0))
    race.rule_out(screening(mirror="changes"))
    race.run(train)
    shares = {arm: [each.share for each in seeds] for arm, seeds in race.trainings.items()}
    assert shares[SEARCHED] == shares["yours"] == shares["mild-unflipped"] == [1, 1, 1]
    assert shares["standard"] == shares["trivial"] == shares["mild"] == [0, 0, 0]
    assert race.stopped["mild"] == "the screen ruled out mirror"
    assert (shares["none"], race.stopped["none"]) == ([0.3, 0, 0], "far behind after 30 epochs")
    assert race.results().keys() == {arm for arm, share in shares.items() if share[0] == 1}


@pytest.mark.parametrize("seed", range(3))
def test_the_test_images_stop_nobody(seed):
    races = []
    for is_spoilt in (False, True):
        rng = np.random.default_rng(seed)
        race = race_of({arm: rng.uniform(0.08, 0.12) for arm in [SEARCHED, *FREE]}, rng)
        for training in race.trainings["mild"] if is_spoilt else []:
            training.final.test["wrong"][:] = True
        race.run(train)
        races.append(race.stopped)
    assert races[0] == races[1] != {}
