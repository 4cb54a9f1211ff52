"""Which classes a flip fits, from predictions whose truth is known."""

import numpy as np
import pytest

from pba.evolution.class_fit import Predictions, class_fit

NAMES = [f"c{number}" for number in range(40)]


def predicted(rng, counts, accuracies, seen_as=None):
    true = np.repeat(np.arange(len(NAMES)), counts)
    meant = true if seen_as is None else seen_as[true]
    is_right = rng.random(len(true)) < accuracies[true]
    return Predictions(true, np.where(is_right, meant, rng.integers(len(NAMES), size=len(true))))


def test_one_pair_among_many_classes_is_found_and_ruins_the_flip():
    rng = np.random.default_rng(0)
    accuracies = np.full(len(NAMES), 0.9)
    swapped = np.array([1, 0, *range(2, len(NAMES))])
    fit = class_fit(NAMES, predicted(rng, 20, accuracies), predicted(rng, 60, accuracies, swapped))
    assert fit.misfits == ["c0", "c1"]
    assert fit.turns_into == {"c0": "c1", "c1": "c0"}
    assert fit.fits == NAMES[2:]
    assert fit.is_ruinous


@pytest.mark.parametrize("most_images", [3, 10, 50])
def test_a_true_symmetry_is_hardly_ever_vetoed_by_rare_or_hard_classes(most_images):
    rng = np.random.default_rng(most_images)
    vetoes = 0
    for _ in range(100):
        counts = rng.integers(most_images + 1, size=len(NAMES))
        accuracies = rng.uniform(0.1, 1, len(NAMES))
        plain = predicted(rng, counts, accuracies)
        vetoes += class_fit(NAMES, plain, predicted(rng, 3 * counts, accuracies)).is_ruinous
    assert vetoes <= 2


def test_one_class_in_five_that_likely_does_not_fit_is_a_doubt_but_no_veto():
    true = np.repeat(np.arange(5), 20)
    found = true.copy()
    found[(true == 4) & (np.arange(100) % 20 >= 14)] = 0  # 70% of the last class are right
    flipped = true.copy()
    flipped[(true == 4) & (np.arange(100) % 20 >= 6)] = 0  # 30% are
    fit = class_fit(NAMES[:5], Predictions(true, found), Predictions(true, flipped))
    assert (fit.misfits, fit.is_doubtful, fit.is_ruinous) == (["c4"], True, False)


@pytest.mark.parametrize("classes", [5, 40])
@pytest.mark.parametrize("most_images", [3, 10, 50])
def test_a_true_symmetry_is_seldom_doubted(classes, most_images):
    rng = np.random.default_rng(most_images)
    doubts = 0
    for _ in range(100):
        counts = rng.integers(1, most_images + 1, size=len(NAMES))
        counts[classes:] = 0
        accuracies = rng.uniform(0.1, 1, len(NAMES))
        plain = predicted(rng, counts, accuracies)
        doubts += class_fit(NAMES, plain, predicted(rng, 3 * counts, accuracies)).is_doubtful
    assert doubts <= 15
