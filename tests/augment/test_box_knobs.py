"""What keeps boxes true: the ellipse, the least visibility, and mosaics."""

import numpy as np
import pytest
import torch
from box_data import NAMES, painted, photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torchvision import ops

import pba
from pba.augment import mosaics
from pba.images import boxes as geometry


def random_boxes(count, generator):
    low = 40 * torch.rand(count, 2, generator=generator)
    return torch.cat([low, low + 1 + 30 * torch.rand(count, 2, generator=generator)], 1)


@given(st.integers(0, 10**6))
def test_overlaps_are_torchvisions(seed):
    generator = torch.Generator().manual_seed(seed)
    these, those = random_boxes(5, generator), random_boxes(7, generator)
    pairs = (these[:, None], those[None])
    assert torch.allclose(geometry.iou(*pairs), ops.box_iou(these, those), atol=1e-6)
    wanted = ops.generalized_box_iou(these, those)
    assert torch.allclose(geometry.generalised_iou(*pairs), wanted, atol=1e-6)


def test_a_turned_ellipse_keeps_a_tight_box_only_with_that_knob():
    picture = Image.new("RGB", (96, 96))
    ImageDraw.Draw(picture).ellipse((22, 36, 73, 59), "red")
    images = torch.tensor(np.array(picture)).permute(2, 0, 1).expand(24, -1, -1, -1)
    boxes = torch.tensor([22.0, 36, 74, 60]).expand(24, 1, 4)

    def slack(**knobs):
        moved, found = pba.Augment(pba.Policy(rotate=45, share=1, **knobs), seed=0)(
            images, boxes=boxes
        )
        return np.abs(found[:, 0].numpy() - [painted(image)["ruby"] for image in moved]).max()

    assert slack(ellipse=True) < 1.5
    assert slack() > 5


@pytest.mark.parametrize("policy", [pba.Policy(shift=0.5), pba.Policy(cutout=0.5)], ids=str)
def test_a_box_is_dropped_when_too_little_of_it_shows(policy):
    images = torch.zeros(200, 3, 32, 32, dtype=torch.uint8)
    images[:, 0, 4:16, 4:16] = 255
    boxes = torch.tensor([4.0, 4, 16, 16]).expand(200, 1, 4)
    images, boxes = pba.Augment(policy, seed=0, fill=0, min_visibility=0.4)(images, boxes=boxes)
    is_in_sight = (images[:, 0] == 255).sum((1, 2)) >= 0.4 * 144
    assert 0 < is_in_sight.sum() < 200
    assert boxes.any(2)[:, 0].tolist() == is_in_sight.tolist()


@given(st.integers(0, 10**6))
def test_the_boxes_of_a_mosaic_lie_on_their_objects(seed):
    shown = [[(n % 3, 10 + n, 8, 30 + n, 28)] for n in range(6)]
    images = torch.tensor(np.array([photo(0, each) for each in shown])).permute(0, 3, 1, 2)
    targets = [{"boxes": [each[0][1:]], "labels": [each[0][0]]} for each in shown]
    torch.manual_seed(seed)
    mixed, found = pba.mosaic(images, targets)
    assert not mixed.equal(images)
    assert sum(len(target["labels"]) for target in found)
    for image, target in zip(mixed, found, strict=True):
        for (x1, y1, x2, y2), label in zip(target["boxes"].long(), target["labels"], strict=True):
            assert (image[label, y1:y2, x1:x2] == 250).all(), NAMES[label]
            assert (x2 - x1) * (y2 - y1) >= 0.4 * 400


@pytest.mark.parametrize(
    "targets", [{"boxes": [[0.1, 0.2, 0.5, 0.6]] * 2}, {"keypoints": [[0.3, 0.4], [0.9, 0.1]]}]
)
def test_shares_are_not_taken_for_pixels(targets):
    with pytest.raises(pba.PBAError, match="from 0 to 1"):
        pba.Augment("mild", seed=0)(photo(0), **targets)


def test_sides_are_not_taken_for_corners():
    with pytest.raises(pba.PBAError, match="x1, y1, x2, y2"):
        pba.Augment("mild", seed=0)(photo(0), boxes=[[30, 20, 10, 8]])


@given(st.integers(1, 1000))
def test_a_gpus_one_gather_makes_the_mosaics_that_a_cpu_pastes(seed):
    images = torch.arange(5 * 2 * 9 * 14).view(5, 2, 9, 14)
    parts = np.stack([mosaics._parts(row, row * seed, 5, 14, 9) for row in range(5)])
    assert mosaics.gathered(images, torch.from_numpy(parts)).equal(mosaics.pasted(images, parts))
