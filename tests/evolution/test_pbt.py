"""The search algorithm, without any training."""

import math
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from screenings import screening

import pba
from pba.core.choices import PRESETS
from pba.evolution.history import Outcome, Round, schedule_of
from pba.evolution.presets import preset_named
from pba.evolution.scores import Scores
from pba.evolution.slot_search import mutate_paper, perturb
from pba.policy.forbid import forbidden_names


def numbered(number):
    return pba.Policy(shift=number / 1000)


def ranked(policies, ranking, epoch, epochs):
    """A round that ends at `epoch` with this ranking. Those that it leaves out have failed."""
    scores = {member: Scores(rank, rank, rank) for rank, member in enumerate(ranking)}
    members = [Outcome(parent=n, policy=p, scores=scores.get(n)) for n, p in enumerate(policies)]
    for member, rank in scores.items():
        members[member].blocks = [1 + rank.loss] * 2
    return [Round(start=0, stop=epoch, epochs=epochs, members=members)]


def following(pbt, rounds):
    return list(pbt.next_round(rounds).values())


def test_every_preset_can_be_asked_for():
    assert [pba.SearchConfig(preset=name).preset for name in PRESETS] == list(PRESETS)


def test_the_papers_mutation():
    rng = Random(0)
    counts = Counter(perturb(5, 10, rng) for _ in range(50_000))
    for value in range(11):
        moved = {0: 1 / 4, 1: 1 / 8, 2: 1 / 8, 3: 1 / 8}.get(abs(value - 5), 0)
        assert counts[value] / 50_000 == pytest.approx(0.2 / 11 + 0.8 * moved, abs=0.006)
    assert mutate_paper(pba.Policy.named("standard"), rng).cutout == 0.5


def test_the_papers_selection():
    pbt = preset_named("paper")(16, seed=0)
    start = [each.policy for each in following(pbt, [])]
    assert {(p.mirror, p.shift, p.cutout, sum(p.to_vector())) for p in start} == {
        (True, 1 / 8, 0.5, 0)
    }
    members = following(pbt, ranked(start, list(range(15, -1, -1)), epoch=3, epochs=200))
    assert all(each.parent >= 12 and any(each.policy.to_vector()) for each in members[:4])
    assert members[4:] == [(member, start[member]) for member in range(4, 16)]


def test_the_wide_search_starts_varied_waits_and_replaces_the_failed():
    pbt = preset_named("wide")(16, seed=0)
    start = [each.policy for each in following(pbt, [])]
    assert len(set(start)) == 16
    baselines = {pba.Policy.named("trivial"), pba.Policy.named("trivial-unflipped")}
    assert baselines < {policy.with_slots_of(pba.Policy()) for policy in start}

    def replaced(ranking, epoch):
        members = following(pbt, ranked(start, ranking, epoch, 100))
        return [member for member, each in enumerate(members) if each.parent != member]

    best_last = list(range(15, -1, -1))
    assert replaced(best_last, 10) == []
    assert replaced(best_last, 50) == [0, 1, 2, 3]
    assert replaced(best_last[1:], 10) == [15]


@given(st.integers(0, 1000), st.integers(2, 20), st.sampled_from(list(PRESETS)))
def test_forbidden_things_never_appear(seed, population, preset):
    pbt = preset_named(preset)(
        population,
        seed,
        forbidden=forbidden_names(["Mirror", "invert", "Solarize"]),
        screening=screening(),
    )
    members = following(pbt, [])
    for epoch in range(1, 12):
        for _, policy in members:
            assert not policy.mirror
            assert {"Invert", "Solarize"} <= set(policy.trivial_excludes)
            assert not any(p for name, p, _ in policy.slots if name in ("Invert", "Solarize"))
        ranking = Random(epoch).sample(range(len(members)), len(members))
        members = following(pbt, ranked([each.policy for each in members], ranking, epoch, 12))


def test_the_schedule_is_the_ancestry():
    parents = [(0, 1, 2), (0, 1, 0), (0, 2, 2)]
    rounds = [
        Round(
            start=2 * r,
            stop=2 * r + 2,
            epochs=6,
            members=[Outcome(parent=p, policy=numbered(10 * r + m)) for m, p in enumerate(row)],
        )
        for r, row in enumerate(parents)
    ]
    for member, wanted in ((1, (0, 12, 21)), (0, (0, 10, 20))):
        schedule = schedule_of(rounds, member)
        assert [schedule.at(epoch) for epoch in range(6)] == [
            numbered(n) for n in wanted for _ in "ab"
        ]


def test_each_metric_ranks_its_own_way_and_nan_is_left_out():
    scores = [
        Scores(0.9, 0.1, 0.5),
        Scores(0.5, 0.3, 0.4),
        Scores(0.7, 0.2, 0.3),
        Scores(math.nan, 0, 0),
        None,
    ]
    finished = Round(
        start=0,
        stop=1,
        epochs=1,
        members=[Outcome(parent=0, policy=pba.Policy(), scores=s) for s in scores],
    )
    assert finished.ranking("accuracy") == [0, 2, 1]
    assert finished.ranking("loss") == [1, 2, 0]
    assert finished.ranking("balanced-accuracy") == [2, 1, 0]
