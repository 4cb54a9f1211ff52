"""The sampler against the paper's procedure, written out literally."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from scipy import stats

import pba
from pba.augment.engine.plan import Column, sample_mixed_plan, sample_plan
from pba.augment.engine.transforms import all_transforms
from pba.policy.chances import operation_shares
from pba.report.describe import describe_policy

DRAWS = 100_000
LITERAL_DRAWS = 20_000  # which Python makes one by one
NAMES = {
    first + sign: name for (name, _), first in all_transforms().at_level.items() for sign in (0, 1)
}


def plan_of(policy):
    return sample_plan(policy, DRAWS, np.random.default_rng(0))


def chains(policy):
    return [
        tuple(NAMES[s] for s in row if s) for row in plan_of(policy)[:, :2].astype(int).tolist()
    ]


def the_papers_way(policy, rng):
    limit = rng.choices((0, 1, 2), (0.2, 0.3, 0.5))[0]
    fired = []
    for name, probability, _ in rng.sample(policy.slots, len(policy.slots)):
        if len(fired) < limit and rng.random() < probability:
            fired.append(name)
    return tuple(fired)


@pytest.mark.parametrize(
    "policy",
    [
        pba.Policy(
            slots=[("Rotate", 1, 3), ("Invert", 0.5, 0), ("Color", 0.1, 2), ("Cutout", 0, 2)]
        ),
        pba.Policy(slots=[("Rotate", 0.3, 3)]),
        pba.Policy.from_vector(np.random.default_rng(1).integers(1, 10, 60)),
    ],
)
def test_chains_are_distributed_as_in_the_paper(policy):
    rng = Random(0)
    ours, theirs = (
        Counter(chains(policy)),
        Counter(the_papers_way(policy, rng) for _ in range(LITERAL_DRAWS)),
    )
    table = [[counts[chain] for chain in ours | theirs] for counts in (ours, theirs)]
    assert stats.chi2_contingency(table).pvalue > 0.001


def test_limit_order_and_sign():
    policy = pba.Policy(slots=[("Rotate", 1, 3), ("ShearX", 1, 3), ("ShearY", 1, 3)])
    drawn = chains(policy)
    assert np.bincount(list(map(len, drawn))) / DRAWS == pytest.approx([0.2, 0.3, 0.5], abs=0.006)
    orders = Counter(chain for chain in drawn if len(chain) == 2)
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > 0.001
    transforms = plan_of(policy)[:, 0]
    assert (transforms[transforms > 0] % 2).mean() == pytest.approx(0.5, abs=0.006)


def test_trivial_takes_its_share_in_place_of_the_slots_and_honours_exclusions():
    plan = plan_of(
        pba.Policy(trivial=0.5, trivial_excludes=["Solarize"], slots=[("Invert", 1, 0)] * 2)
    )
    for name, first in all_transforms().trivial.items():
        chosen = (plan[:, 0] >= first) & (plan[:, 0] < first + 62)
        assert chosen.mean() == pytest.approx(0 if name == "Solarize" else 0.5 / 13, rel=0.06)
        assert not plan[chosen, 1].any()


@pytest.mark.parametrize(
    "policy",
    [
        pba.Policy.from_vector(np.random.default_rng(2).integers(0, 10, 60)),
        pba.Policy(slots=[("Invert", 1, 0), ("Invert", 0.5, 0), ("Rotate", 0.2, 1)], trivial=0.4),
        pba.Policy(trivial=1, trivial_excludes=["Color", "Invert"]),
    ],
)
def test_the_shares_that_are_shown_are_those_that_are_drawn(policy):
    trivial = all_transforms().trivial.items()
    names = NAMES | {first + n: name for name, first in trivial for n in range(62)}
    drawn = Counter(
        name for row in plan_of(policy)[:, :2].tolist() for name in {names.get(n) for n in row}
    )
    shares = operation_shares(policy)
    assert shares == pytest.approx({name: drawn[name] / DRAWS for name in shares}, abs=0.005)


def test_a_description_gives_real_shares_and_only_levels_that_matter():
    policy = pba.Policy(slots=[("Invert", 1, 4), ("Rotate", 1, 3), ("Rotate", 1, 7)])
    # Invert is one of one slot in 0.3 / 3 of the images, and one of two in 0.5 * 2 / 3.
    assert describe_policy(policy) == "Rotate 70.0% at level 3 or 7, Invert 43.3%"


def test_flips_are_independent_coins_and_zoom_keeps_its_area():
    plan = plan_of(pba.Policy(mirror=True, turn=True, zoom=0.3))
    _, counts = np.unique(plan[:, Column.MIRROR : Column.CUTOUT], axis=0, return_counts=True)
    assert counts / DRAWS == pytest.approx([1 / 8] * 8, abs=0.005)
    width, height = plan[:, Column.WARP], plan[:, Column.WARP + 3]
    assert max(width.max(), height.max()) <= 1
    assert stats.kstest(width * height, "uniform", (0.3, 0.7)).pvalue > 0.001


def test_a_mixture_follows_its_weights_image_by_image():
    mixture = [(pba.Policy(), 3), (pba.Policy(cutout=1), 1)]
    cut = sample_mixed_plan(mixture, DRAWS, np.random.default_rng(0))[:, Column.CUTOUT]
    assert cut[:5000].mean() == pytest.approx(0.25, abs=0.02)
