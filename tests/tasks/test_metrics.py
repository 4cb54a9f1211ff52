"""Each task's error against an independent library, and the intervals that the verdict gives it."""

import jiwer
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch.nn import functional as F

from pba.analysis.arms import ArmResult
from pba.analysis.verdict import judge
from pba.evolution.learner import Profile
from pba.tasks.classification import Classes, Classification
from pba.tasks.multilabel import Multilabel, Tags
from pba.tasks.regression import Numbers, Regression
from pba.tasks.segmentation import MaskClasses, Segmentation
from pba.tasks.text import Alphabet, Text

seeds = st.integers(0, 10_000)


def evaluation(task, outputs, targets):
    images = torch.zeros(len(outputs), 3, *outputs.shape[2:])
    learning = task.learning("given")
    rows = learning.score(lambda _: torch.as_tensor(outputs), images, torch.as_tensor(targets))
    return {key: value.numpy() for key, value in rows.items()}


@given(seeds)
def test_balanced_error(seed):
    rng, task = np.random.default_rng(seed), Classification(Classes(list("abc")))
    logits, truth = rng.normal(size=(40, 3)), np.r_[0, 1, 2, rng.choice(3, 37, p=[0.7, 0.2, 0.1])]
    scores = task.scoring.scores(evaluation(task, logits, truth))
    assert scores.error == pytest.approx(1 - metrics.accuracy_score(truth, logits.argmax(1)))
    wanted = 1 - metrics.balanced_accuracy_score(truth, logits.argmax(1))
    assert scores.balanced_error == pytest.approx(wanted)


def test_the_smooth_score_ignores_confidence_and_follows_the_metric():
    rng, task = np.random.default_rng(0), Classification(Classes(list("ab")))
    truth = (np.arange(500) < 50).astype(int)
    logits = rng.normal([1.5, 0], size=(500, 2))  # right on the large class alone

    def smooth(sharpness, metric):
        return task.scoring.smooth_scores(
            evaluation(task, sharpness * logits, truth), metric, truth
        ).mean()

    assert smooth(2, "accuracy") == pytest.approx(smooth(1, "accuracy"), rel=0.01)
    assert smooth(2, "loss") > 1.1 * smooth(1, "loss")
    assert smooth(1, "balanced-accuracy") > 1.3 * smooth(1, "accuracy")


def test_tags_that_are_ranked_better_score_better_however_overconfident():
    rng, task = np.random.default_rng(0), Multilabel(Tags(list("ab")))
    better, worse = ranked_tags(rng, 400, [2, 1])
    bold, timid = (
        evaluation(task, sharpness * rows["logits"], rows["tags"])
        for sharpness, rows in ((9, better), (1, worse))
    )

    def smooth(rows, metric):
        return task.scoring.smooth_scores(rows, metric, np.arange(400) % 32).mean()

    assert smooth(bold, "accuracy") < smooth(timid, "accuracy")
    assert smooth(bold, "loss") > smooth(timid, "loss")


@given(seeds)
def test_mean_average_precision(seed):
    rng, task = np.random.default_rng(seed), Multilabel(Tags(list("abcd")))
    logits, truth = rng.normal(size=(30, 4)).round(1), rng.integers(2, size=(30, 4))  # with ties
    truth[0], truth[:, 3] = 1, 0
    wanted = metrics.average_precision_score(truth[:, :3], logits[:, :3])
    assert task.scoring.error(evaluation(task, logits, truth)) == pytest.approx(1 - wanted)


@given(seeds)
def test_mean_absolute_error(seed):
    rng = np.random.default_rng(seed)
    truth, outputs = rng.normal([100, -3], [20, 0.1], (25, 2)), rng.normal(size=(25, 2))
    task = Regression(Numbers(list("ab")).fitted(truth))
    wanted = metrics.mean_absolute_error(truth, outputs * truth.std(0) + truth.mean(0))
    assert task.scoring.error(evaluation(task, outputs, truth)) == pytest.approx(wanted, rel=1e-4)


@given(seeds)
def test_mean_iou_and_the_loss_leave_out_unlabelled_pixels(seed):
    rng, task = np.random.default_rng(seed), Segmentation(MaskClasses(list("abcd")))
    logits = rng.normal(size=(5, 4, 6, 7)) - np.array([0, 0, 0, 99])[:, None, None]
    truth = rng.choice(np.uint8([0, 1, 2, 255]), (5, 6, 7))
    known = truth != 255
    wanted = metrics.jaccard_score(truth[known], logits.argmax(1)[known], average="macro")
    assert task.scoring.error(evaluation(task, logits, truth)) == pytest.approx(1 - wanted)
    loss = task.learning("given").loss(
        lambda _: torch.tensor(logits), torch.zeros(5, 3, 6, 7), torch.tensor(truth)
    )
    pixels = torch.tensor(logits.transpose(0, 2, 3, 1)[known])
    assert loss == pytest.approx(F.cross_entropy(pixels, torch.tensor(truth[known]).long()))


words = st.text("abc", min_size=1, max_size=5)


@given(st.lists(st.tuples(words, st.text("abc", max_size=5)), min_size=1, max_size=6))
def test_character_error_rate(pairs):
    task = Text(Alphabet(list("abc")))
    steps, truth = np.zeros((len(pairs), 15), int), np.zeros((len(pairs), 5), int)
    for row, (wanted, read) in enumerate(pairs):
        truth[row, : len(wanted)] = [" abc".index(letter) for letter in wanted]
        path = [number for letter in read for number in [" abc".index(letter)] * 2 + [0]]
        steps[row, : len(path)] = path
    outputs = np.eye(4)[steps]
    found = [task.predicting().prediction(output, None) for output in torch.tensor(outputs)]
    assert found == [read for _, read in pairs]
    wanted = jiwer.cer(*map(list, zip(*pairs, strict=True)))
    assert task.scoring.error(evaluation(task, outputs, truth)) == pytest.approx(wanted)


def ranked_tags(rng, count, skills):
    tags = rng.random((count, 2)) < [0.15, 0.4]
    noise = rng.normal(size=tags.shape)
    return [{"tags": tags, "logits": skill * tags + noise} for skill in skills]


def overlaps(rng, count, skills):
    unions = rng.exponential(100, (count, 2)) * (rng.random((count, 2)) < [1, 0.4])
    luck = rng.random(unions.shape)
    return [
        {"unions": unions.astype(int), "intersections": (unions * luck ** (1 / s)).astype(int)}
        for s in skills
    ]


def misreadings(rng, count, skills):
    lengths, hardness = rng.integers(1, 15, count), rng.random(count) ** 2
    return [{"lengths": lengths, "edits": rng.binomial(lengths, hardness / s)} for s in skills]


@pytest.mark.parametrize(
    ("task", "draw"), [(Multilabel, ranked_tags), (Segmentation, overlaps), (Text, misreadings)]
)
def test_intervals_hold_for_errors_that_are_no_mean_over_images(task, draw):
    rng, task, count, covered = np.random.default_rng(0), task(task.LABELS(list("ab"))), 300, []
    ours, theirs = map(task.scoring.error, draw(rng, 200_000, (2, 1.5)))
    for _ in range(100):
        arms = {}
        for name, rows in zip(("searched", "rival"), draw(rng, count, (2, 1.5)), strict=True):
            rows["losses"] = np.zeros(count)
            arms[name] = [ArmResult([], rows, rows)]
        units = {"test": np.arange(count) % 25}
        profile = Profile(scoring=task.scoring, epochs=1, steps_per_epoch=1, units=units)
        found = judge(profile, arms, "accuracy")
        (low, high), (least, most) = found.arms["searched"].interval, found.difference_interval
        assert found.arms["searched"].test_error == pytest.approx(
            task.scoring.error(arms["searched"][0].test)
        )
        covered.append([low < ours < high, least < ours - theirs < most])
    assert np.mean(covered, 0).min() >= 0.88
    assert most - least < 0.2
