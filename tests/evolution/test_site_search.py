"""The rules of a search for another site, on made-up scores."""

from random import Random

import pytest
from screenings import screening

import pba
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.history import Outcome, Round
from pba.evolution.scores import Scores
from pba.evolution.site_search import LabelledSiteSearch, UnlabelledSiteSearch
from pba.evolution.site_space import wanted_levels
from pba.policy.starters import FOR_BOXES, FOR_PICTURES, FOR_TEXT

BLURRED = Diagnosis(
    images=50, size=(32, 32), differs=True, match=pba.Policy(defocus=0.06, share=1), explained=0.9
)


def search(kind, site=BLURRED, seed=0, **verdicts):
    found = screening(**verdicts)
    found.site = site
    found.site_levels = wanted_levels(site, FOR_PICTURES)
    return kind(4, seed, screening=found)


def played(pbt, loss):
    """All rounds of a search in which a policy's loss is known."""
    rounds = []
    start = 0
    while start < 100:
        members = [Outcome.idle(n) for n in range(4)]
        for n, (parent, policy) in pbt.next_round(rounds).items():
            blocks = [loss(policy) * (1 + Random(n + 9 * k).gauss(0, 0.01)) for k in range(20)]
            scores = Scores(loss(policy), 0.1, 0.1)
            members[n] = Outcome(parent=parent, policy=policy, scores=scores, blocks=blocks)
        stop = min(start + 21, pbt.latest_stop(start, 100))
        rounds.append(Round(start=start, stop=stop, epochs=100, members=members))
        start = stop
    return rounds


def winning_policy(pbt, loss):
    rounds = played(pbt, loss)
    return rounds[-1].members[pbt.winner(rounds)].policy


@pytest.mark.parametrize(("lead", "stays"), [(0.02, True), (0.4, False)])
def test_robust_is_replaced_only_by_a_clear_lead(lead, stays):
    found = winning_policy(search(LabelledSiteSearch), lambda p: 1 - lead * bool(p.defocus))
    assert (found == pba.Policy.named("robust")) is stays


@pytest.mark.parametrize(("child", "winner"), [(0.8, 2), (1.0, 0)])
def test_a_lead_over_one_that_clearly_beat_robust_counts_however_unsure(child, winner):
    steady, uneven = [1, 1] * 10, [0, 2] * 10

    def outcome(member, loss, blocks):
        return Outcome(
            parent=member,
            policy=pba.Policy(),
            scores=Scores(loss, 0.1, 0.1),
            blocks=[loss * block for block in blocks],
        )

    members = [outcome(0, 1, steady), outcome(1, child, steady), outcome(2, 0.78, uneven)]
    rounds = [Round(start=0, stop=100, epochs=100, members=members)]
    assert search(LabelledSiteSearch).winner(rounds) == winner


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


def test_the_hedge_widens_with_what_is_unexplained_and_keeps_text_in_its_frame():
    assert wanted_levels(BLURRED, FOR_TEXT).keys() == {"defocus", "blur", "noise"}
    unexplained = BLURRED.model_copy(update={"explained": 0.2})
    assert wanted_levels(unexplained, FOR_PICTURES).keys() > {"defocus", "scale", "hue", "tint"}


def test_a_large_rest_adds_the_variety_that_suits_the_task():
    far = BLURRED.model_copy(update={"rest": 4})
    added = wanted_levels(far, FOR_PICTURES).items() - wanted_levels(BLURRED, FOR_PICTURES).items()
    assert dict(added) == {"trivial": 0.5, "cutout": 0.25}
    assert wanted_levels(far, FOR_BOXES) == wanted_levels(BLURRED, FOR_BOXES)
    assert "trivial" not in wanted_levels(far, FOR_PICTURES.for_bands())
