"""The default preset, on simulated trainings whose true effects are known."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from screenings import finding, screening

import pba
from pba.analysis.contrasts import measure_effects
from pba.analysis.effects import Effect, findings
from pba.evolution.history import Outcome, Round, ancestry, schedule_of
from pba.evolution.knob_search import KnobSearch
from pba.evolution.phases import trunk_epochs
from pba.evolution.scores import Scores
from pba.evolution.screening import Screening
from pba.policy.forbid import forbidden_names
from pba.policy.knobs import SEARCHED_KNOBS
from pba.policy.starters import FOR_TEXT
from pba.policy.strength import is_clean, strength
from pba.report.plots import ratio_ticks

MEDIUM, FLIPS, HEAVY, LIGHT = range(4)
BRANCHED = 60  # the first epoch after the trunk
UNJUDGED = Screening(scout_epochs=1, images=1)


def search(population=4, seed=0, **options):
    return KnobSearch(population, seed, **{"screening": screening(), **options})


def starters(pbt):
    return [policy for _, policy in pbt.next_round([]).values()]


class Simulated(list):
    """The rounds of a search."""

    winner = None


def simulate(pbt, loss, seed=0, run_noise=0.0, image_noise=0.002, epochs=200, interval=None):
    """`loss` gets the policy of each epoch since the trunk, and whether the training is over."""
    rng = np.random.default_rng(seed)
    difficulty = rng.uniform(0.5, 1.5, 32)
    start = trunk_epochs(epochs)
    trunk = Outcome(parent=0, policy=pbt.usual.scout, scores=Scores(9, 9, 9), blocks=9 * difficulty)
    rounds = Simulated([Round.of_trunk(trunk, start, epochs, pbt.population)])
    histories, lucks = {0: []}, {0: 0}
    while start < epochs:
        stop = min(start + (interval or pbt.interval(epochs)), pbt.latest_stop(start, epochs))
        members = pbt.next_round(rounds)
        step = run_noise * ((stop - start) / epochs) ** 0.5
        histories = {n: histories[of] + [on] * (stop - start) for n, (of, on) in members.items()}
        lucks = {n: lucks[parent] + step * rng.normal() for n, (parent, _) in members.items()}
        outcomes = [Outcome.idle(n) for n in range(pbt.population)]
        for n, (parent, policy) in members.items():
            value = loss(histories[n], stop == epochs) * np.exp(lucks[n])
            blocks = value * (difficulty + image_noise * 32**0.5 * rng.normal(size=32))
            scores = Scores(value, value, value)
            outcomes[n] = Outcome(parent=parent, policy=policy, scores=scores, blocks=blocks)
        rounds.append(Round(start=start, stop=stop, epochs=epochs, members=outcomes))
        start = stop
    rounds.winner = pbt.winner(rounds)
    return rounds


def winner(rounds):
    return rounds.winner


def exported(rounds):
    return schedule_of(rounds, winner(rounds))


def trainings(rounds):
    return sum(len(each.active) * (each.stop - each.start) for each in rounds) / rounds[-1].stop


def mean_strength(history):
    return np.mean([strength(policy) for policy in history])


def stronger_is_better(history, is_over):
    return np.exp(-0.2 * mean_strength(history))


def gentler_is_better(history, is_over):
    return np.exp(0.2 * mean_strength(history))


def nothing_matters(history, is_over):
    return 1


def test_the_starters_span_the_range_from_flips_alone_to_heavy():
    policies = starters(search())
    assert policies[FLIPS] == pba.Policy(mirror=True, turn=True, shift=1 / 8, reflect=True)
    strengths = [strength(policies[n]) for n in (FLIPS, LIGHT, MEDIUM, HEAVY)]
    assert strengths == sorted(set(strengths))
    assert not any(each.mirror for each in starters(search(screening=screening(mirror="changes"))))


@given(st.integers(2, 12), st.integers(0, 99))
def test_a_larger_population_only_adds_starters(population, seed):
    smaller, larger = (starters(search(n, seed)) for n in (population, population + 1))
    assert larger[:population] == smaller
    assert len(set(larger[:7])) == len(larger[:7])


def test_a_flip_that_the_screen_left_open_is_settled_by_training():
    pbt = search(screening=screening(turn="unclear"))
    assert [policy.turn for policy in starters(pbt)] == [False, False, False, True]
    for factor, verdict in ((0.6, "helps"), (2, "harms")):
        rounds = simulate(pbt, lambda history, _: factor ** history[0].turn)  # noqa: B023
        assert exported(rounds).at(BRANCHED).turn == (verdict == "helps")
        assert measure_effects(rounds, winner(rounds), pbt.screening)["turn"].verdict == verdict


def test_an_open_flip_for_which_no_starter_has_room_is_tried_by_a_child():
    pbt = search(screening=screening(mirror="unclear", turn="unclear"))
    assert not any(policy.turn for policy in starters(pbt))
    rounds = simulate(pbt, lambda history, _: 0.6 ** (history[-1].mirror + history[-1].turn))
    last = exported(rounds).at(199)
    assert last.mirror and last.turn


def test_an_open_flip_is_tried_even_if_no_member_is_clearly_beaten():
    pbt = search(screening=screening(mirror="unclear", turn="unclear"))
    rounds = simulate(pbt, nothing_matters)
    assert any(each.policy.turn for each in rounds[2].active.values())


def test_two_flips_that_nearly_passed_the_screen_are_tried_together():
    found = screening(mirror="unclear", turn="unclear")
    for flip in ("mirror", "turn"):
        found.finding(flip).skill_lost = 0.2
    twin = starters(search(screening=found))[-1]
    assert twin.mirror and twin.turn


def test_without_a_verdict_only_one_starter_flips_and_none_flips_text():
    policies = starters(search(screening=UNJUDGED))
    assert [policy.mirror for policy in policies] == [False, False, False, True]
    assert not any(policy.turn or policy.invert for policy in policies)
    for finished in simulate(search(8, screening=UNJUDGED, usual=FOR_TEXT), stronger_is_better):
        assert not any(each.policy.mirror or each.policy.turn for each in finished.members)


@given(st.sets(st.sampled_from(list(SEARCHED_KNOBS))), st.integers(2, 12), st.integers(0, 99))
def test_no_member_ever_uses_what_the_screen_ruled_out(knobs, population, seed):
    found = screening(**dict.fromkeys(knobs, "changes"))
    found.findings += [finding("scale", "changes", 0.25), finding("scale", "keeps", 0.125)]
    pbt = search(population, seed, screening=found, zooms=True)
    for finished in simulate(pbt, stronger_is_better, seed, run_noise=0.2, epochs=20)[1:]:
        for outcome in finished.members:
            assert not outcome.policy.knobs().keys() & (knobs - {"scale"})
            assert outcome.policy.scale <= 0.125


LOSSES = st.sampled_from([stronger_is_better, gentler_is_better, nothing_matters])


@given(st.integers(6, 300), st.sampled_from([None, 9, 110, 1000]), st.integers(2, 9), LOSSES)
def test_members_copy_and_mutate_and_no_two_are_alike(epochs, interval, population, loss):
    rounds = simulate(search(population), loss, epochs=epochs, interval=interval)
    assert [each.parent for each in rounds[1].members] == [0] * population
    copies = 0
    for before, after in pairwise(rounds[1:]):
        questions = [(each.parent, each.policy) for each in after.active.values()]
        assert len(set(questions)) == len(questions)
        for member, child in after.active.items():
            assert after.members[child.parent].parent == child.parent  # which goes on beside it
            assert child.parent in before.active
            copies += child.parent != member
    assert copies


@given(st.integers(40, 300), st.sampled_from([None, 1, 9]), LOSSES, st.integers(0, 99))
def test_four_members_train_less_than_three_would_alone(epochs, interval, loss, seed):
    rounds = simulate(search(), loss, seed, 0.05, epochs=epochs, interval=interval)
    assert trainings(rounds) < 2.65


def test_members_stop_when_no_question_is_left():
    last = simulate(search(), gentler_is_better)[-1]
    assert len(last.active) < 3


def test_a_starter_that_lags_far_behind_gentler_ones_until_it_finishes_clean_still_wins():
    """The losses are like those of real trainings on satellite tiles."""
    order = starters(search())
    before = {FLIPS: 0.22, LIGHT: 0.2, MEDIUM: 0.28, HEAVY: 0.3}
    after = {FLIPS: 0.19, LIGHT: 0.165, MEDIUM: 0.145, HEAVY: 0.175}

    def loss(history, is_over):
        return (after if len(history) > 110 else before)[order.index(history[0])]

    rounds = simulate(search(), loss)
    assert ancestry(rounds, winner(rounds))[1] == MEDIUM


def test_where_stronger_is_better_evolution_goes_beyond_the_strongest_starter():
    rounds = simulate(search(), lambda history, _: np.exp(-0.5 * mean_strength(history)))
    strongest = max(strength(policy) for _, policy in exported(rounds).stages)
    assert strongest > 1.1 * strength(rounds[1].members[HEAVY].policy)


def test_where_gentler_is_better_evolution_goes_beyond_flips_and_shifts():
    schedule = exported(simulate(search(), lambda history, _: np.exp(3 * mean_strength(history))))
    assert all(is_clean(policy) for _, policy in schedule.stages)
    assert schedule.at(199).shift < schedule.at(BRANCHED).shift


@pytest.mark.parametrize("best_clean_epochs", [0, 30, 60])
def test_when_to_finish_clean_evolves(best_clean_epochs):
    def loss(history, is_over):
        epochs_left = 200 - BRANCHED - len(history)
        if not any(map(is_clean, history)):
            clean_epochs = 0 if epochs_left < 30 else 30
        else:
            clean_epochs = sum(map(is_clean, history)) + epochs_left * is_clean(history[-1])
        miss = abs(clean_epochs - best_clean_epochs) / 200
        return np.exp(miss + abs(strength(history[0]) - strength(starters(search())[MEDIUM])))

    schedule = exported(simulate(search(), loss))
    assert sum(is_clean(schedule.at(epoch)) for epoch in range(BRANCHED, 200)) == best_clean_epochs


def test_where_nothing_matters_a_mutation_is_seldom_exported():
    mutated = 0
    for seed in range(100):
        rounds = simulate(search(seed=seed), nothing_matters, seed, 0.04, 0.02, epochs=20)
        mutated += len(set(ancestry(rounds, winner(rounds))[1:])) > 1
    assert mutated <= 20


@given(st.integers(2, 12), st.integers(0, 999), st.sampled_from(["keeps", "unclear", "changes"]))
def test_what_helps_is_exported_and_what_harms_is_not(population, seed, verdict):
    truth = dict(zip(SEARCHED_KNOBS, np.random.default_rng(seed).normal(0, 0.3, 99), strict=False))

    def loss(history, is_over):
        knobs = [knob for policy in history for knob in policy.knobs() if knob in truth]
        return np.exp((1 if is_over else -1) * sum(map(truth.get, knobs)) / len(history))

    pbt = search(population, seed, screening=screening(turn=verdict, invert=verdict))
    rounds = simulate(pbt, loss, seed, run_noise=0.05, epochs=40)
    stages = [policy for _, policy in exported(rounds).stages]
    used = {knob for policy in stages for knob in policy.knobs()}
    if is_clean(stages[-1]):
        used.add("clean_finish")
    effects = measure_effects(rounds, winner(rounds), pbt.screening)
    assert effects.keys() >= SEARCHED_KNOBS.keys()
    for knob, effect in effects.items():
        assert effect.interval[0] <= effect.change <= effect.interval[1]
        assert effect.verdict != ("harms" if knob in used else "helps")
    if verdict == "changes":
        assert (effects["turn"].verdict, effects["turn"].basis) == ("harms", "screen")


@pytest.mark.parametrize("population", [4, 8])
@pytest.mark.parametrize(("run_noise", "image_noise"), [(0.04, 0.002), (0, 0.1), (0.04, 0.04)])
def test_nine_searches_in_ten_find_no_effect_that_is_not_there(population, run_noise, image_noise):
    false_alarms = 0
    for seed in range(50):
        pbt = search(population, seed)
        rounds = simulate(pbt, nothing_matters, seed, run_noise, image_noise, epochs=20)
        effects = measure_effects(rounds, winner(rounds), pbt.screening)
        false_alarms += any(effect.verdict != "unclear" for effect in effects.values())
    assert false_alarms <= 5


def test_a_known_effect_lies_in_its_interval():
    hits = 0
    for seed in range(30):
        pbt = search(seed=seed, screening=screening(turn="unclear"))
        rounds = simulate(pbt, lambda history, _: 0.7 ** history[0].turn, seed, 0.04, 0.02, 20)
        low, high = measure_effects(rounds, winner(rounds), pbt.screening)["turn"].interval
        hits += low < -0.3 < high < 0
    assert hits >= 27


def test_a_forbidden_knob_is_not_reported_and_its_neighbours_are():
    pbt = search(screening=UNJUDGED, forbidden=forbidden_names(["rotate", "zoom"]), zooms=True)
    rounds = simulate(pbt, stronger_is_better)
    effects = measure_effects(rounds, winner(rounds), UNJUDGED)
    assert "shear" in effects
    assert not effects.keys() & {"rotate", "zoom"}
    assert not any(word in each.words for each in effects.values() for word in ("rotat", "crop"))


def test_the_findings_in_words():
    both = Effect.of("hue and cutout", -0.2, -0.3, -0.1, "training")
    effects = {
        "mirror": Effect.of("mirror", 3, 2, 4, "screen"),
        "hue": both,
        "cutout": both,
        "clean_finish": Effect.of("a clean finish", -0.003, -0.004, -0.002, "training"),
        "blur": Effect.of("blur", 0.1, -1, 0.2, "screen"),
    }
    assert findings(effects) == {
        "Harms": "mirror (+300% validation loss in the screen)",
        "Helps": "hue and cutout (-20% validation loss); a clean finish (-0.3%)",
        "Unclear": "blur",
    }


@given(st.floats(0.01, 1), st.floats(1, 200))
def test_the_effects_chart_has_ticks_on_both_sides_of_no_change(low, high):
    ticks = ratio_ticks(low, high)
    assert ticks[0] <= low <= 1 <= high <= ticks[-1]
    assert ticks[0] < 1 < ticks[-1]
    assert 1 in ticks
