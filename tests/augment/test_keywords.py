"""Augment in the place of an albumentations pipeline."""

import albumentations as A
import numpy as np
import pytest

import pba

IMAGE = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
BOXES = {
    "pascal_voc": [2, 4, 11, 10],
    "coco": [2, 4, 9, 6],
    "yolo": [0.2, 0.35, 0.3, 0.3],
    "albumentations": [0.1, 0.2, 0.4, 0.5],
}


@pytest.mark.parametrize("form", BOXES)
def test_a_mirror_gives_what_albumentations_gives(form):
    given = {
        "image": IMAGE,
        "mask": IMAGE[..., 0] // 64,
        "masks": [IMAGE[..., 1], IMAGE[..., 2]],
        "bboxes": [[*BOXES[form], 7]],
        "keypoints": [[3, 5]],
    }
    theirs = A.Compose([A.HorizontalFlip(p=1)], A.BboxParams(form), A.KeypointParams("xy"))(**given)
    augment = pba.Augment(pba.Policy(mirror=True), seed=0, bbox_format=form)
    results = [augment(**given) for _ in range(12)]
    ours = next(result for result in results if (result["image"] != IMAGE).any())
    assert ours.keys() == theirs.keys()
    for key, wanted in theirs.items():
        assert type(ours[key]) is type(wanted) or key == "masks"
        assert np.allclose(ours[key], wanted, atol=1e-5)


def test_what_leaves_the_image_takes_its_label_along():
    augment = pba.Augment(pba.Policy(shift=0.5), seed=0)
    boxes = np.array([[0, 0, 3, 20], [27, 0, 30, 20]], np.float32)
    counts = set()
    for _ in range(20):
        found = augment(image=IMAGE, bboxes=boxes, class_labels=["left", "right"], name="a.jpg")
        counts.add(len(found["bboxes"]))
        sides = ["left" if box[2] <= 18.5 and box[0] < 15.5 else "right" for box in found["bboxes"]]
        assert len(found["class_labels"]) == len(sides)
        assert found["name"] == "a.jpg"
    assert 1 in counts
    assert augment(image=IMAGE, bboxes=[], class_labels=[])["bboxes"] == []


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"bboxes": [BOXES["yolo"]]}, "bbox_format"),
        ({"bboxes": [[20, 10, 5, 5]]}, "bbox_format"),
        ({"depth": IMAGE[..., 0]}, "depth="),
    ],
)
def test_what_would_be_misread_is_refused(keywords, words):
    with pytest.raises(pba.PBAError, match=words):
        pba.Augment("mild", seed=0)(image=IMAGE, **keywords)
