"""The knobs preset, on simulated trainings whose true effects are known."""

from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pba
from pba.evolution.design import Fit, design
from pba.evolution.effects import Effect, findings
from pba.evolution.factors import Factor
from pba.evolution.history import Outcome, Round, schedule_of
from pba.evolution.knob_search import KnobSearch
from pba.policy.forbid import forbidden_names
from pba.tasks.scores import Scores


def simulate(pbt, truth, seed=0, run_noise=0.02, image_noise=0.02, early=None, epochs=200):
    """A knob multiplies the loss by its `truth`; before the end, also by its `early`."""
    rng, rounds, members = np.random.default_rng(seed), [], pbt.start()
    difficulty, start, trained_with = rng.uniform(0.5, 1.5, 32), 0, None
    while start < epochs:
        stop = min(start + pbt.interval(epochs), pbt.latest_stop(start, epochs))
        if start < 0.85 * epochs:
            trained_with = [policy.knobs() for _, policy in members]
        outcomes = []
        for (parent, policy), knobs in zip(members, trained_with, strict=True):
            factors = [truth, *([early] if early and stop < epochs else [])]
            loss = np.prod([each.get(knob, 1) for each in factors for knob in knobs])
            loss *= np.exp(run_noise * rng.normal())
            blocks = loss * (difficulty + image_noise * 32**0.5 * rng.normal(size=32))
            scores = Scores(loss, loss, loss)
            outcomes.append(Outcome(parent=parent, policy=policy, scores=scores, blocks=blocks))
        rounds.append(Round(start=start, stop=stop, epochs=epochs, members=outcomes))
        start, members = stop, pbt.after(rounds)
    return rounds


@given(st.sampled_from([2, 4, 8, 16, 32]), st.integers(1, 12), st.integers(0, 99))
def test_the_starters_are_balanced_and_orthogonal(members, factors, seed):
    rows = design(members, [n % 2 for n in range(factors)], Random(seed))
    assert not rows.sum(0).any()
    assert (rows.T @ rows == members * np.eye(rows.shape[1])).all()


def test_every_member_informs_every_knob():
    starters = [policy for _, policy in KnobSearch(16, seed=0, zooms=True).start()]
    for knob in ("mirror", "turn", "trivial", "rotate", "invert", "zoom", "cutout", "blur", "hue"):
        assert sum(knob in policy.knobs() for policy in starters) == 8


@given(st.integers(0, 99))
def test_every_starter_has_some_geometry(seed):
    for _, policy in KnobSearch(16, seed).start():
        ways = {"mirror", "turn", "trivial", "rotate", "scale"} & policy.knobs().keys()
        assert len(ways) + (policy.shift > 1 / 8) >= 1


def test_it_recovers_known_effects_and_builds_on_them():
    pbt = KnobSearch(16, seed=1)
    rounds = simulate(pbt, {"turn": 0.8, "invert": 1.3, "rotate": 0.85})
    effects = pbt.effects(rounds, {})
    for knob, change in (("turn", -0.2), ("invert", 0.3), ("rotate", -0.15), ("shear", -0.15)):
        assert effects[knob].change == pytest.approx(change, abs=0.04)
        assert effects[knob].verdict == ("harms" if change > 0 else "helps")
    finalists = pbt.finalists(rounds)
    assert finalists["trivial"].at(0).trivial == 1
    for name in ("predicted", "mutated-winner"):
        first, last = finalists[name].at(169), finalists[name].at(170)
        assert (first.turn, first.rotate > 0, first.invert) == (True, True, 0)
        assert set(last.knobs()) <= {"mirror", "turn", "shift", "reflect"}
    assert finalists["mutated-winner"].at(0).rotate > finalists["predicted"].at(0).rotate


@pytest.mark.parametrize("population", [4, 8, 16])
@pytest.mark.parametrize(("run_noise", "image_noise"), [(0, 0.05), (0.08, 0.05), (0.3, 0.005)])
def test_a_knob_without_effect_is_unclear_nine_times_in_ten(population, run_noise, image_noise):
    truth, verdicts = {"mirror": 0.9, "trivial": 1.15, "cutout": 1.1}, []
    for seed in range(40 if population == 16 else 150):
        pbt = KnobSearch(population, seed)
        effects = pbt.effects(simulate(pbt, truth, seed, run_noise, image_noise, epochs=3), {})
        idle = {e.words: e for knob, e in effects.items() if knob not in truth}
        verdicts += [effect.verdict for effect in idle.values()]
    assert verdicts.count("unclear") >= 0.9 * len(verdicts) > 0


def test_strong_augmentation_that_looks_bad_early_stays_in_the_race():
    pbt = KnobSearch(16, seed=0)
    rounds = simulate(pbt, {"trivial": 0.8}, early={"trivial": 3})
    for finished in rounds[:-1]:
        assert sum(member.policy.trivial > 0 for member in finished.members) == 8
    assert schedule_of(rounds, rounds[-1].ranking("accuracy")[0]).at(169).trivial > 0
    assert pbt.finalists(rounds)["predicted"].at(0).trivial > 0


def test_a_ruinous_flip_is_dropped_by_all_and_its_members_copy_sound_ones():
    pbt = KnobSearch(16, seed=0)
    rounds = simulate(pbt, {"mirror": 2})
    judged, following = rounds[1:3]
    for number, (before, after) in enumerate(zip(judged.members, following.members, strict=True)):
        assert not after.policy.mirror
        assert not judged.members[after.parent].policy.mirror
        assert after.policy.knobs().keys() == before.policy.knobs().keys() - {"mirror"}
        assert after.parent != number or not before.policy.mirror
    effect = pbt.effects(rounds, {})["mirror"]
    assert (effect.verdict, effect.change) == ("harms", pytest.approx(1, abs=0.1))
    assert pbt.finalists(rounds)["trivial"].at(0) == pba.Policy.named("trivial-unflipped")


def test_the_choice_among_finalists_discounts_the_best_members_luck():
    pbt = KnobSearch(16, seed=0)
    rounds = simulate(pbt, {}, run_noise=0.1)
    best = min(np.mean(member.blocks) for member in rounds[-1].members)
    assert pbt.choose(rounds, {"a": [best * 1.5], "b": [best * 1.001]}) == "b"
    assert pbt.choose(rounds, {"a": [best * 1.5]}) is None


def test_the_finish_is_measured_on_twins():
    pbt, blocks = KnobSearch(16, seed=0), np.linspace(1, 2, 32)
    twins = {"trivial": blocks, "trivial-clean-finish": 0.7 * blocks}
    effect = pbt.effects(simulate(pbt, {}), twins)["clean_finish"]
    assert (effect.change, effect.verdict) == (pytest.approx(-0.3), "helps")


def test_a_finish_without_effect_is_unclear_nine_times_in_ten():
    pbt, rng = KnobSearch(16, seed=0), np.random.default_rng(0)
    rounds, verdicts = simulate(pbt, {}, epochs=3), []
    for _ in range(200):
        # A few hard images make most of a loss, and twins disagree most on those.
        losses = rng.exponential(size=(32, 15)) ** 3 * rng.lognormal(0, 0.5, (2, 32, 15))
        twins = dict(zip(("trivial", "trivial-clean-finish"), losses.mean(2), strict=True))
        verdicts.append(pbt.effects(rounds, twins)["clean_finish"].verdict)
    assert verdicts.count("unclear") >= 180


def test_forbidden_knobs_are_neither_tried_nor_reported():
    pbt = KnobSearch(16, seed=0, forbidden=forbidden_names(["mirror", "hue", "reflect"]))
    rounds = simulate(pbt, {"mirror": 0.5, "saturation": 0.5})
    assert not {"mirror", "hue"} & pbt.effects(rounds, {}).keys()
    for schedule in pbt.finalists(rounds).values():
        assert not {"mirror", "hue", "reflect"} & schedule.at(0).knobs().keys()


def test_effects_that_failed_members_leave_undecidable_are_not_reported():
    rows = design(8, [0] * 4, Random(0))
    alive = rows[:, 0] > 0
    assert 0 not in Fit(rows[alive], np.random.default_rng(0).uniform(1, 2, (4, 8))).effects


def test_the_findings_in_words():
    def effect(words, change, verdict):
        return Effect(words=words, change=change, interval=(0, 0), verdict=verdict)

    rotations = effect("small rotations", -0.06, "helps")
    assert findings(
        {
            "rotate": rotations,
            "shear": rotations,
            "blur": effect("blur", 0.01, "unclear"),
            "invert": effect("inverting", 0.09, "harms"),
            "mirror": effect("mirror", 0.41, "harms"),
            "clean_finish": effect("a clean finish", -0.0032, "helps"),
        }
    ) == {
        "Harms": "mirror (+41% validation loss), inverting (+9%)",
        "Helps": "small rotations (-6%), a clean finish (-0.3%)",
        "Unclear": "blur",
    }


@pytest.mark.parametrize("task", ["segmentation", "multilabel", "regression", "own"])
def test_other_tasks_stay_near_mild_but_for_clear_effects(task):
    pbt = KnobSearch(16, seed=0, task=task)
    rounds = simulate(pbt, {"mirror": 2, "turn": 0.8}, run_noise=0, image_noise=0.01)
    finalists = pbt.finalists(rounds)
    assert finalists["mild"].at(0) == pba.Policy.named("mild-unflipped")
    predicted = finalists["predicted"].at(0)
    assert (predicted.mirror, predicted.turn) == (False, True)
    assert finalists["predicted-throughout"].at(199) == predicted != finalists["predicted"].at(199)
    blocks = np.linspace(1, 2, 32)
    twins = {"mild": 9 * blocks, "predicted": 0.7 * blocks, "predicted-throughout": blocks}
    assert pbt.effects(rounds, twins)["clean_finish"].change == pytest.approx(-0.3)


def test_an_effect_in_doubt_leaves_a_factor_at_its_usual_level():
    factor = Factor("zooming", {"scale": 0.2}, usual=0.75)
    assert [factor.predicted(z) for z in (-3, -0.5, 0.5, 3)] == [1, 0.75, 0.75, 0]


def test_no_finalist_mirrors_or_turns_text():
    pbt = KnobSearch(16, seed=0, task="text")
    for schedule in pbt.finalists(simulate(pbt, {})).values():
        assert not {"mirror", "turn"} & schedule.at(0).knobs().keys()
