"""The rules of a search for another site, on made-up scores."""

from random import Random

import pytest
from screenings import screening

import pba
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.history import Outcome, Round, ancestry
from pba.evolution.scores import Scores
from pba.evolution.site_search import LabelledSiteSearch, UnlabelledSiteSearch
from pba.evolution.site_space import wanted_levels
from pba.evolution.standings import Standings
from pba.policy.starters import FOR_BOXES, FOR_PICTURES, FOR_TEXT

BLURRED = Diagnosis(
    images=50, size=(32, 32), differs=True, match=pba.Policy(defocus=0.06, share=1), explained=0.9
)


def search(kind, site=BLURRED, seed=0, population=4, **verdicts):
    found = screening(**verdicts)
    found.site = site
    found.site_levels = wanted_levels(site, FOR_PICTURES)
    return kind(population, seed, screening=found)


def played(pbt, loss, luck=0):
    """All rounds of a search in which a policy's loss is known.

    `luck` is how unevenly that falls on the images, in a way that a copy of the weights inherits.
    """
    rounds = []
    start = 0
    while start < 100:
        members = [Outcome.idle(n) for n in range(pbt.population)]
        for n, (parent, policy) in pbt.next_round(rounds).items():
            starter = ancestry(rounds, parent)[0] if rounds else n
            uneven = Random(starter).sample([-luck, luck] * 10, 20)
            noise = [Random(n + 9 * k).gauss(0, 0.01) for k in range(20)]
            blocks = [loss(policy) * (1 + a + b) for a, b in zip(uneven, noise, strict=True)]
            scores = Scores(loss(policy), 0.1, 0.1)
            members[n] = Outcome(parent=parent, policy=policy, scores=scores, blocks=blocks)
        stop = min(start + 21, pbt.latest_stop(start, 100))
        rounds.append(Round(start=start, stop=stop, epochs=100, members=members))
        start = stop
    return rounds


def winning_policy(pbt, loss, luck=0):
    rounds = played(pbt, loss, luck)
    return rounds[-1].members[pbt.winner(rounds)].policy


@pytest.mark.parametrize(("lead", "stays"), [(0.02, True), (0.4, False)])
def test_robust_is_replaced_only_by_a_clear_lead(lead, stays):
    found = winning_policy(search(LabelledSiteSearch), lambda p: 1 - lead * bool(p.defocus))
    assert (found == pba.Policy.named("robust")) is stays


@pytest.mark.parametrize("population", [3, 4, 8])
def test_a_gap_that_luck_hides_between_two_trainings_shows_in_a_copy_of_robust(population):
    pbt = search(LabelledSiteSearch, population=population)
    rounds = played(pbt, lambda p: 1 - 0.2 * bool(p.defocus), luck=1)
    standings = Standings(rounds, "accuracy")
    assert pbt.is_robust(rounds, 0) and not standings.beats(1, 0)
    assert ancestry(rounds, pbt.winner(rounds)) == [1] * len(rounds)


@pytest.mark.parametrize(
    ("lead", "luck", "stays"), [(0.02, 0, True), (0.2, 1, True), (0.2, 0, False)]
)
def test_the_screens_schedule_is_replaced_only_by_a_clear_lead(lead, luck, stays):
    def loss(policy):
        return (1 - 0.5 * bool(policy.defocus)) * (1 - lead * (not policy.noise))

    pbt = search(LabelledSiteSearch)
    screens = pbt.next_round([])[1].policy
    assert (winning_policy(pbt, loss, luck) == screens) is stays


def test_the_screens_schedule_has_no_claim_once_it_is_behind_robust():
    def loss(policy):
        if not policy.defocus:
            return 1
        return 1.05 if policy.noise else 0.8

    assert not winning_policy(search(LabelledSiteSearch), loss).noise


def test_a_population_of_two_keeps_robusts_rival_to_the_end():
    pbt = search(LabelledSiteSearch, population=2)
    rounds = played(pbt, lambda p: 1 - 0.2 * bool(p.defocus))
    assert ancestry(rounds, pbt.winner(rounds)) == [1] * len(rounds)


def test_robust_starts_where_the_sites_are_alike_too_but_never_with_a_harmful_mirror():
    alike = Diagnosis(images=50, size=(32, 32), differs=False)
    first = search(LabelledSiteSearch, alike, mirror="changes").next_round([])
    assert first[0].policy == pba.Policy.named("robust").with_level("mirror", False)
    assert not any(first[n].policy.noise for n in (1, 2, 3))


def test_mutation_moves_the_knobs_that_were_found():
    rounds = played(search(LabelledSiteSearch), lambda p: 1 - 5 * p.defocus)
    levels = {each.policy.defocus for finished in rounds for each in finished.active.values()}
    assert {0.042, 0.06, 0.084} & levels > {0.06}


@pytest.mark.parametrize("seed", range(5))
def test_an_imitation_cannot_talk_the_search_out_of_its_hedge(seed):
    pbt = search(UnlabelledSiteSearch, seed=seed)
    assert pbt.imitation == pba.Policy(defocus=0.06, share=1, reflect=True)
    for finished in played(pbt, lambda p: 1 + p.scale + p.blur + p.brightness):
        for policy in (each.policy for each in finished.active.values()):
            assert policy.defocus >= 0.06 and policy.scale >= 0.5 and policy.blur == 1
            assert policy.brightness >= 0.35 and policy.hue >= 0.05


def test_the_hedge_widens_with_what_is_unexplained_and_keeps_text_in_its_frame():
    assert wanted_levels(BLURRED, FOR_TEXT).keys() == {"defocus", "blur", "noise"}
    unexplained = BLURRED.model_copy(update={"explained": 0.2})
    levels = wanted_levels(unexplained, FOR_PICTURES)
    assert levels.keys() > {"defocus", "scale", "brightness"} and "hue" not in levels
    unexplained.colours_differ = True
    assert wanted_levels(unexplained, FOR_PICTURES).keys() > {*levels, "hue", "tint"}


def test_a_large_rest_adds_the_variety_that_suits_the_task():
    far = BLURRED.model_copy(update={"rest": 4})
    added = wanted_levels(far, FOR_PICTURES).items() - wanted_levels(BLURRED, FOR_PICTURES).items()
    assert dict(added) == {"trivial": 0.5, "cutout": 0.25}
    assert wanted_levels(far, FOR_BOXES) == wanted_levels(BLURRED, FOR_BOXES)
    assert "trivial" not in wanted_levels(far, FOR_PICTURES.for_bands())
