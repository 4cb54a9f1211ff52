"""What is tied to the image moves with it, or the call is refused by its name."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import v2

import pba

IMAGE = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
BOX = [2, 10, 8, 20]


def shifting(**options):
    return pba.Augment(pba.Policy(shift=0.3, mirror=True), seed=0, **options)


@dataclass
class Annotation:
    boxes: list


TIED = {
    "bboxes2": [BOX],
    "small": IMAGE[::2, ::2],
    "depth": IMAGE[::4, ::4, 0].astype(float),
    "others": [IMAGE, IMAGE],
    "roi": BOX,
    "polygons": [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6, 7, 8]],
    "joints": np.zeros((17, 3)),
    "nose_x": 12.5,
    "bndbox": {"xmin": "2", "ymin": "10", "xmax": "8", "ymax": "20"},
    "annotation": Annotation([BOX]),
}


@pytest.mark.parametrize("name", TIED)
def test_what_could_be_tied_to_the_image_is_refused(name):
    with pytest.raises(pba.PBAError, match=name):
        shifting()(image=IMAGE, **{name: TIED[name]})
    with pytest.raises(pba.PBAError, match="cannot tell"):
        shifting()(IMAGE, {name: TIED[name]})


def test_four_bare_numbers_that_fit_a_box_are_refused():
    with pytest.raises(pba.PBAError, match="boxes="):
        shifting()(IMAGE, torch.tensor(BOX))


def test_what_is_not_tied_passes():
    others = {"path": "a.png", "label": 3, "size": (48, 64), "num_boxes": 2, "soft": [0.2, 0.8]}
    assert shifting()(IMAGE, others)[1] == others
    del others["soft"]
    found = shifting()(image=IMAGE, bboxes=[BOX, BOX], **others)
    assert found.items() >= others.items()


@given(st.integers(0, 4), st.integers(0, 4))
def test_lists_follow_by_their_names_whatever_their_lengths(boxes, points):
    augment = shifting(label_fields=["box_ids", "joint_ids"])
    bboxes = [[14 * n, 10, 14 * n + 6, 20, n] for n in range(boxes)]
    keypoints = [[20 * n, 24, n % 3] for n in range(points)]
    lists = {"box_ids": list(range(boxes)), "joint_ids": np.arange(points) % 3, "tags": [7, 8]}
    for _ in range(6):
        found = augment(image=IMAGE, bboxes=bboxes, keypoints=keypoints, **lists)
        assert found["box_ids"] == [row[4] for row in found["bboxes"]]
        assert found["joint_ids"].tolist() == [row[2] for row in found["keypoints"]]
        assert found["tags"] == [7, 8]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ({"bboxes": [BOX, BOX], "areas": [60, 60]}, {}, "label_fields"),
        ({"bboxes": [BOX], "keypoints": [[1, 1]], "class_labels": ["a"]}, {}, "class_labels"),
        ({"bboxes": [BOX], "labels": [0, 1, 0]}, {}, "3 entries for 1"),
        ({"bboxes": [BOX]}, {"bbox_format": "yolo"}, "from 0 to 1"),
        ({"keypoints": [[1, 1, 30]]}, {}, "angle"),
    ],
)
def test_doubtful_lists_and_units_are_refused(given, options, cause):
    with pytest.raises(pba.PBAError, match=cause):
        shifting(**options)(image=IMAGE, **given)


def test_names_in_an_array_stay_with_their_boxes():
    found = shifting()(image=IMAGE, bboxes=np.array([[20, 15, 40, 30, "cat"]], object))
    assert found["bboxes"][0, 4] == "cat"


def test_masks_of_any_planes_move_in_one_list():
    masks = [IMAGE[..., :1], IMAGE[..., 0], IMAGE]
    found = pba.Augment(pba.Policy(mirror=True), seed=0)(image=IMAGE, masks=masks)
    assert not np.array_equal(found["image"], IMAGE)
    for mask, moved in zip(masks, found["masks"], strict=True):
        assert np.array_equal(moved, mask[:, ::-1])


def test_a_clip_gets_one_draw_and_the_next_another():
    policy = pba.Policy(rotate=30, hue=0.3, gamma=0.5, shift=0.2, reflect=True, share=1)
    augment = pba.Augment(policy, seed=0)
    alone = pba.Augment(policy, seed=0)
    found = augment(images=[IMAGE] * 3, bboxes=[[20, 15, 40, 30]])
    wanted = alone(image=IMAGE, bboxes=[[20, 15, 40, 30]])
    assert np.array_equal(found["images"], [wanted["image"]] * 3)
    assert found["bboxes"] == wanted["bboxes"]

    frame = pba.to_tensor(IMAGE)
    masks = tv_tensors.Mask(frame[:1].repeat(4, 1, 1))
    clip, moved = v2.Compose([augment])(tv_tensors.Video(frame.repeat(4, 1, 1, 1)), masks)
    image, mask = alone(frame, masks=frame[0])
    assert isinstance(clip, tv_tensors.Video)
    assert clip.equal(image.expand(4, -1, -1, -1))
    assert moved.equal(mask.expand(4, -1, -1))


def test_mosaics_honour_the_format_of_boxes():
    boxes = tv_tensors.BoundingBoxes([[30.0, 20, 10, 8]], format="XYWH", canvas_size=(48, 64))
    _, (target,) = pba.mosaic(torch.zeros(1, 3, 48, 64), [{"boxes": boxes, "labels": [1]}], 0)
    assert target["boxes"].tolist() == [[30, 20, 40, 28]]
