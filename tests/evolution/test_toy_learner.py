"""The screen, PBT, the journal and the comparison, on a learner that has no images.

Its weights are one number, its skill. An epoch adds to that by how well the policy suits it, so
the best policy is known.
"""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from without_ray import evolve

import pba
from pba.analysis.arms import SEARCHED, ArmTraining, baselines
from pba.analysis.contrasts import measure_effects
from pba.analysis.verdict import judge
from pba.core.errors import RunError, UserCodeError
from pba.evolution.budget import Budget
from pba.evolution.history import schedule_of
from pba.evolution.journal import Journal
from pba.evolution.learner import Diverged, Epoch, Flip, Mismatch, Profile, TrainingSpec
from pba.evolution.population import Population
from pba.evolution.presets import pbt_for, preset_named
from pba.evolution.scores import Scores
from pba.evolution.screen import Screen

EPOCHS = 48
HARDNESS = np.random.default_rng(0).uniform(0.5, 1.5, 320)


class MeanLoss:
    names = []

    def scores(self, evaluation):
        return Scores(*[float(evaluation["loss"].mean())] * 3)

    def image_errors(self, evaluation, *_):
        return evaluation["loss"]

    image_scores = smooth_scores = image_errors

    def smooth_score(self, metric):
        return "loss"

    def true_and_found(self, evaluation):
        return None


def likes_turns_and_cutout(policy):
    """Best: turn, a cutout of 0.25, and no mirror."""
    return 1 + policy.turn - 2 * policy.mirror - 4 * abs(policy.cutout - 0.25)


class Toy:
    """Mirroring and inverting change its label. `fault` may go wrong at the start of a span."""

    profile = Profile(
        scoring=MeanLoss(),
        epochs=EPOCHS,
        steps_per_epoch=50,
        units=dict.fromkeys(["train", "val", "test"], np.arange(len(HARDNESS))),
    )

    def __init__(self, gain=likes_turns_and_cutout, fault=lambda span: None):
        self.gain = gain
        self.fault = fault

    def train(self, span, examine, on_epoch=None):
        self.fault(span)
        skill = json.loads((span.origin / "state/skill").read_text()) if span.origin else 0
        for epoch in span.epochs:
            skill += self.gain(span.training.schedule.at(epoch, span.training.epochs)) / EPOCHS
        (span.target / "state").mkdir(parents=True, exist_ok=True)
        (span.target / "state/skill").write_text(json.dumps(skill))

        def evaluate(split, images=slice(None), change=None, exact=False):
            is_lost = isinstance(change, Mismatch) or change is Flip.MIRROR
            is_lost |= isinstance(change, pba.Policy) and change.invert > 0
            loss = 0.6 if is_lost else 0.1 * np.exp(-skill / 2)
            return {"loss": loss * HARDNESS[np.sort(np.arange(len(HARDNESS))[images])]}

        curve = [Epoch(train_loss=1)] * len(span.epochs)
        return examine(SimpleNamespace(curve=curve, seconds={}, evaluate=evaluate))


def search(learner, work, preset="knobs", population=4):
    kind = preset_named(preset)
    journal = Journal(work)
    screening = None
    if kind.SCREENS:
        folder = work / "screen" if journal.rounds else journal.trunk_folder
        screening, trunk = Screen(0, "accuracy", (), folder).run(Toy(learner.gain))
        if not journal.rounds:
            journal.begin_with(trunk, screening.scout_epochs, EPOCHS, population)
    pbt = pbt_for(pba.SearchConfig(preset=preset), population, learner.profile, screening)
    budget = Budget(kind, EPOCHS, population, kind.interval(EPOCHS), 1)
    evolve(Population(pbt, budget, journal), learner)
    rounds = journal.rounds
    winner = pbt.winner(rounds)
    return SimpleNamespace(
        rounds=rounds,
        winner=winner,
        screening=screening,
        schedule=schedule_of(rounds, winner),
        skill=json.loads((journal.checkpoint(winner) / "state/skill").read_text()),
    )


def test_the_default_search_finds_the_best_policy_and_the_comparison_confirms_it(tmp_path):
    found = search(Toy(), tmp_path)
    verdicts = [found.screening.verdict(knob) for knob in ("mirror", "invert", "turn")]
    assert verdicts == ["changes", "changes", "keeps"]
    best = found.schedule.at(EPOCHS // 2)
    assert (best.turn, best.mirror, best.cutout) == (True, False, 0.25)
    effects = measure_effects(found.rounds, found.winner, found.screening)
    assert (effects["cutout"].verdict, effects["mirror"].verdict) == ("helps", "harms")

    arms = {SEARCHED: found.schedule}
    arms |= {name: pba.Schedule.load(name) for name in baselines(Toy.profile)}
    results = {}
    for name, schedule in arms.items():
        training = ArmTraining(name, TrainingSpec(schedule, EPOCHS, seed=1), tmp_path)
        training.run(Toy(), lambda curve: None)
        results[name] = [training.result()]
    verdict = judge(Toy.profile, results, "accuracy")
    assert (verdict.verdict, verdict.use) == ("wins", SEARCHED)
    assert verdict.arms[SEARCHED].test_error == pytest.approx(
        0.1 * np.exp(-found.skill / 2) * HARDNESS.mean()
    )


def test_evolution_reaches_a_policy_that_no_member_starts_with(tmp_path):
    found = search(Toy(lambda policy: 8 * policy.shift), tmp_path, "wide", population=12)
    assert {member.policy.shift for member in found.rounds[0].members} == {1 / 8}
    assert found.schedule.at(EPOCHS - 1).shift >= 7 / 32
    followed = [found.schedule.at(epoch).shift for epoch in range(EPOCHS)]
    assert found.skill == pytest.approx(8 * np.mean(followed))


def test_a_search_resumes_from_its_journal_to_the_same_end(tmp_path):
    def stop_late(span):
        if span.epochs.start > EPOCHS / 2 and span.training.member == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(Toy(fault=stop_late), tmp_path / "cut")
    starts = []
    resumed = search(Toy(fault=lambda span: starts.append(span.epochs.start)), tmp_path / "cut")
    whole = search(Toy(), tmp_path / "whole")
    assert min(starts) > EPOCHS / 2
    assert (resumed.schedule, resumed.skill) == (whole.schedule, whole.skill)
    assert len(list(tmp_path.glob("cut/tune/*/*/checkpoint_*"))) == len(whole.rounds[-1].active)
    assert not (tmp_path / "cut/trunk").exists()


def test_weights_that_are_not_the_parents_are_never_trained(tmp_path):
    def stop(span):
        if span.epochs.start >= EPOCHS / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(Toy(lambda policy: 1, stop), tmp_path)
    journal = Journal(tmp_path)
    first, second = journal.checkpoint(0), journal.checkpoint(2)
    first.rename(tmp_path / "aside")
    second.rename(first)
    (tmp_path / "aside").rename(second)
    members = search(Toy(lambda policy: 1), tmp_path).rounds[2].active.values()
    refused = {(each.parent in (0, 2), "other weights" in str(each.failure)) for each in members}
    assert (True, True) in refused
    assert refused <= {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (ValueError("it is broken"), "ValueError: it is broken"),
        (UserCodeError("--model mine failed"), "--model mine failed"),
        (Diverged(), "diverged to NaN"),
    ],
)
def test_failing_members_are_replaced_with_one_warning(tmp_path, caplog, error, words):
    def fail(span):
        if span.training.member < 2:
            raise error

    found = search(Toy(fault=fail), tmp_path)
    assert caplog.text.count(words) == 1
    assert all(each.parent >= 2 for later in found.rounds[2:] for each in later.active.values())
    assert found.winner >= 2


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (ValueError("it is broken"), RunError, "Every member failed by epoch 24: ValueError"),
        (MemoryError(), RunError, "Lower --concurrency"),
        (pba.PBAError("a.png is missing"), pba.PBAError, "a.png is missing"),
    ],
)
def test_what_no_member_can_get_past_ends_the_search(tmp_path, error, kind, words):
    def fail(span):
        raise error

    with pytest.raises(pba.PBAError, match=words) as caught:
        search(Toy(fault=fail), tmp_path)
    assert type(caught.value) is kind


def test_none_of_it_needs_torch_or_ray():
    code = """if True:
        import sys
        import pba.analysis.contrasts, pba.analysis.verdict
        import pba.evolution.population, pba.evolution.presets, pba.evolution.screen
        assert not {"torch", "ray", "pba.training", "pba.data", "pba.tasks"} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
