"""Other people's pipelines and operations do here what they do at home."""

import albumentations as A
import numpy as np
import pytest
import torch
from folders import make_folder, splits
from task_data import scene
from torchvision.transforms import v2

import pba
from pba.augment.interop.fairness import check_fairness
from pba.augment.interop.pipelines import Pipeline, Sample

IMAGE = pba.to_tensor(scene(3, (32, 32))[0])
BOXES = torch.tensor([[10.0, 12, 30, 28, 0, 1], [1, 1, 5, 5, 1, 1]])


@pytest.mark.parametrize(
    "pipeline",
    [
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([120] * 3, [58] * 3)]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32)]),
        A.Compose([A.ToFloat(), A.Normalize(max_pixel_value=1)]),
        A.Compose([A.Normalize((120,) * 3, (58,) * 3, max_pixel_value=1)]),
        A.Compose([A.Normalize(), A.ToTensorV2()]),
        lambda image: np.asarray(image).transpose(2, 0, 1),
    ],
)
def test_a_rivals_unit_and_layout_are_undone(pipeline):
    assert Pipeline(pipeline, "mine")(Sample(IMAGE)).image.equal(IMAGE)


def test_a_normalisation_that_cannot_be_undone_is_refused():
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])]
    with pytest.raises(pba.PBAError, match="normalisation"):
        Pipeline(v2.Compose([*steps, v2.Lambda(lambda x: x - 3)]), "mine")(Sample(IMAGE))


def test_a_rivals_box_format_and_limits_hold():
    converting = v2.Compose([v2.ToImage(), v2.ConvertBoundingBoxFormat("CXCYWH")])
    assert Pipeline(converting, "mine")(Sample(IMAGE, boxes=BOXES)).boxes.equal(BOXES)
    choosy = A.Compose([A.NoOp()], A.BboxParams("coco", min_area=100))
    assert Pipeline(choosy, "mine")(Sample(IMAGE, boxes=BOXES)).boxes.equal(BOXES[:1])


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        (v2.Compose([v2.RandomHorizontalFlip(), v2.Grayscale(3)]), "Grayscale"),
        (A.Compose([A.CLAHE(p=1), A.HorizontalFlip()]), "CLAHE"),
        (A.Compose([A.PadIfNeeded(256, 256), A.RandomCrop(224, 224)]), "--image-size 224"),
        (v2.Compose([v2.RandomCrop(12)]), "--image-size 12"),
    ],
)
def test_a_rival_that_would_lose_for_another_reason_is_refused(tmp_path, pipeline, cause):
    data = make_folder(tmp_path / "data", splits(), (32, 32))
    config = pba.CompareConfig(data=data, schedule="mild", rival=[pipeline], out=tmp_path / "run")
    with pytest.raises(pba.PBAError, match=cause):
        pba.compare(config)


@pytest.mark.parametrize(
    "pipeline",
    [
        v2.Compose([v2.Resize(256), v2.RandomCrop(224), v2.ColorJitter(0.4), v2.RandAugment()]),
        v2.Compose([v2.RandomCrop(32, 4), v2.ToImage(), v2.RandomErasing(), v2.RandomGrayscale()]),
        A.Compose([A.CLAHE(p=0.3), A.Rotate(p=1), A.Normalize(), A.ToTensorV2()]),
    ],
)
def test_ordinary_rivals_are_fair(pipeline):
    torch.manual_seed(0)
    assert check_fairness(Pipeline(pipeline, "mine"), IMAGE[None]) is None


def seldom_mirrors(images, strength):
    return images.flip(3) if torch.rand(()) < 0.02 else images


@pytest.mark.parametrize(
    "operation",
    [
        seldom_mirrors,
        pba.as_operation(A.Compose([A.CLAHE(), A.RandomRotate90(p=0.001)]), "seldom_mirrors"),
    ],
)
def test_an_operation_that_seldom_moves_pixels_is_caught(operation):
    augment = pba.Augment(pba.Policy(operations=[("seldom_mirrors", 1, 1)]), operations=[operation])
    with pytest.raises(pba.PBAError, match="moves pixels"):
        augment(IMAGE, masks=IMAGE[0])
