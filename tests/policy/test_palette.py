"""The knob `borrow`, and the version of the schedule's format that holds it."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pba
from pba.policy.forbid import forbidden_names, without
from pba.policy.palette import colour_maps, row_of

HOME = np.random.default_rng(0).normal(120, 22, (4096, 3)) @ [[1, 0.3, 0], [0, 0.7, 0.2], [0, 0, 1]]
IMAGE = torch.tensor(HOME.T.reshape(3, 64, 64)).round().clamp(0, 255).byte()
BLUE = (row_of(HOME), row_of(HOME * [0.6, 1, 1.1] + [5, 0, 20]))


@given(st.tuples(*[st.floats(0.6, 1.1)] * 3), st.tuples(*[st.floats(0, 20)] * 3))
def test_a_cast_is_recovered_from_the_statistics_alone(gains, offsets):
    cast = HOME * gains + offsets
    policy = pba.Policy(borrow=1, palette=[row_of(HOME), row_of(cast)])
    found = pba.Augment(policy)(IMAGE).flatten(1).T.numpy()
    assert np.abs(found - cast.clip(0, 255)).mean() < 1


def test_each_image_takes_one_look_or_keeps_its_own():
    policy = pba.Policy(borrow=0.6, palette=[*BLUE, row_of(HOME / 2)])
    reds = pba.Augment(policy, seed=0)(IMAGE.expand(1000, -1, -1, -1))[:, 0].float()
    means, counts = reds.mean((1, 2)).unique(return_counts=True)
    assert means.tolist() == pytest.approx([60, 77, 120], abs=2)
    assert (counts / 1000).tolist() == pytest.approx([0.3, 0.3, 0.4], abs=0.05)


def test_contrast_keeps_the_borrowed_brightness():
    policy = pba.Policy(borrow=1, palette=[BLUE[0], row_of(HOME / 2)], contrast=0.9, share=1)
    images = pba.Augment(policy, seed=0)(IMAGE.expand(20, -1, -1, -1)).float()
    assert images.mean((1, 2, 3)).tolist() == pytest.approx([HOME.mean() / 2] * 20, abs=3)


_ROWS = st.tuples(*[st.floats(0, 255)] * 6, *[st.floats(-1, 1)] * 3)


@given(st.lists(_ROWS, min_size=2, max_size=4))
def test_any_palette_that_is_accepted_gives_matrices_that_the_kernels_can_hold(rows):
    assert np.abs(colour_maps(pba.Policy(borrow=1, palette=rows).palette)[:, :3, :3]).max() < 200


def test_it_travels_as_one_file_of_version_4(tmp_path):
    policy = pba.Policy(borrow=0.9, palette=BLUE, rotate=5)
    pba.Schedule.constant(policy).save(tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text())["version"] == 4
    assert pba.Schedule.load(tmp_path / "s.json").at(0) == policy
    assert without(policy, forbidden_names(["borrow"])) == pba.Policy(rotate=5)


@pytest.mark.parametrize(
    "palette", [(), BLUE[:1], "blue", [BLUE[0], [1, 2]], [BLUE[0], [300] * 9], [BLUE[0], None]]
)
def test_a_broken_palette_is_named(palette):
    with pytest.raises(pba.PBAError, match="palette"):
        pba.Policy(borrow=1, palette=palette)
