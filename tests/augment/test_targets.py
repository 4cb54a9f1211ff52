"""Masks, boxes and keypoints follow their image."""

import pickle
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
import torch
from engine import inputs_of
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors
from torchvision.ops import box_convert, masks_to_boxes
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as TF

import pba
from pba.augment.engine.moving import Target, apply_with_targets
from pba.augment.engine.plan import Column, blank_plan, set_warp
from pba.augment.engine.transforms import all_transforms
from pba.policy import matrices

SIDE = 32
MOVERS = [(name, 0.5, 7) for name in ("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY")]
SHARP = pba.Policy(slots=MOVERS, shift=0.3, mirror=True, turn=True)
GEOMETRY = pba.Policy(
    slots=MOVERS, shift=0.3, mirror=True, turn=True, zoom=0.3, rotate=180, scale=0.5, shear=0.3,
    reflect=True,
)  # fmt: skip
IMAGE = torch.randint(1, 256, (3, 30, 40), generator=torch.Generator().manual_seed(0)).byte()
MASK = IMAGE[0] // 32
BOXES = torch.tensor([[4.0, 6, 20, 18], [15, 10, 30, 25]])
POINTS = torch.tensor([[12.0, 9], [21, 20], [16, 14]])


def row_with(**columns):
    rows = blank_plan(1)
    for name, value in columns.items():
        rows[0, Column[name] : Column[name] + np.size(value)] = value
    return rows


def warp(matrix=None, crop=(1, 1), corner=(0, 0)):
    rows = blank_plan(1)
    matrix = np.eye(2)[None] if matrix is None else matrix
    set_warp(rows, matrix, np.array([crop], float), np.array([corner], float))
    return rows


def affine(angle=0, translate=(0, 0), scale=1, shear=(0, 0), centre=SIDE / 2):
    def apply(target):
        # torchvision flips points as pixel indices, and turns them as if they were not.
        middle = centre - 0.5 * isinstance(target, tv_tensors.KeyPoints)
        return TF.affine(target, angle, list(translate), scale, list(shear), center=[middle] * 2)

    return apply


def crop(target):
    if isinstance(target, tv_tensors.KeyPoints):
        return (target + 0.5 - torch.tensor([8, 4])) * 2 - 0.5
    return TF.resized_crop(target, 4, 8, 16, 16, [SIDE, SIDE], InterpolationMode.NEAREST_EXACT)


def transform(name, level):
    return row_with(TRANSFORM=all_transforms().at_level[name, level])


ONE = np.ones(1)
SAME_PARAMETERS = {
    "mirror": (row_with(MIRROR=1), TF.horizontal_flip),
    "flip": (row_with(FLIP=1), TF.vertical_flip),
    "quarter turn": (row_with(FLIP=1, TRANSPOSE=1), affine(90)),
    "shift": (row_with(SHIFT=0.25, SHIFT_XY=[0.99, 0.2]), affine(translate=(-8, 5))),
    "Rotate": (transform("Rotate", 9), affine(-27)),
    "TranslateX": (transform("TranslateX", 7), affine(translate=(-7, 0))),
    "TranslateY": (transform("TranslateY", 7), affine(translate=(0, -7))),
    "ShearX": (transform("ShearX", 9), affine(shear=(np.degrees(np.arctan(0.27)), 0), centre=0)),
    "ShearY": (transform("ShearY", 9), affine(shear=(0, np.degrees(np.arctan(0.27))), centre=0)),
    "rotate": (warp(matrices.rotation(130 * ONE)), affine(-130)),
    "scale": (warp(matrices.scaling(0.73 * ONE)), affine(scale=0.73)),
    "shear": (warp(matrices.shearing(-0.3 * ONE, 0 * ONE)), affine(shear=(16.6992442, 0))),
    "zoom": (warp(crop=(0.5, 0.5), corner=(0.25, 0.125)), crop),
}


@pytest.mark.parametrize("name", SAME_PARAMETERS)
def test_as_torchvision_moves_them(device, name):
    rows, reference = SAME_PARAMETERS[name]
    canvas = {"canvas_size": (SIDE, SIDE)}
    given = {
        "masks": tv_tensors.Mask(torch.arange(1, SIDE**2 + 1).view(SIDE, SIDE).short()),
        "boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", **canvas),
        "keypoints": tv_tensors.KeyPoints(POINTS, **canvas),
    }
    targets = [Target(kind, value.data.to(device), 0) for kind, value in given.items()]
    images = torch.zeros(1, 3, SIDE, SIDE, dtype=torch.uint8, device=device)
    _, moved = apply_with_targets(inputs_of(images, rows), targets)
    mask, boxes, points = moved[0].cpu(), moved[1].cpu().float(), moved[2].cpu().float()
    assert (mask != reference(given["masks"])).float().mean() < 0.005
    torch.testing.assert_close(boxes.data, reference(given["boxes"]).data, atol=1e-3, rtol=0)
    torch.testing.assert_close(points.data, reference(given["keypoints"]).data, atol=1e-3, rtol=0)


def test_a_mask_moves_pixel_for_pixel_with_its_image(device):
    images = IMAGE.repeat(12, 1, 1, 1).to(device)
    sizes = torch.tensor([[30, 40], [17, 17], [30, 9]] * 4)
    got, masks = pba.Augment(SHARP, seed=0, fill=7, mask_fill=7)(images, sizes, masks=images)
    assert torch.equal(got, masks)
    assert torch.equal(got, pba.Augment(SHARP, seed=0, fill=7)(images, sizes))


@pytest.mark.parametrize("reflect", [False, True])
def test_a_mask_stays_on_its_object_through_a_bilinear_warp(device, reflect):
    mask = torch.zeros(8, 30, 40, dtype=torch.bool, device=device)
    mask[:, :14, 8:25] = True
    policy = pba.Policy(rotate=180, scale=1, zoom=0.5, shift=0.3, reflect=reflect, share=1)
    images, masks = pba.Augment(policy, seed=0, fill=0)(255 * mask[:, None].byte(), masks=mask)
    assert masks[images[:, 0] > 200].all()
    assert not masks[images[:, 0] < 55].any()
    assert masks.any()


def test_colour_and_cutout_never_touch_targets(device):
    colours = [(name, 1, 9) for name in ("Invert", "Solarize", "Equalize", "Cutout", "Brightness")]
    policy = pba.Policy(slots=colours, invert=1, hue=0.5, blur=1, noise=0.3, cutout=0.5, share=1)
    targets = {"masks": MASK, "boxes": BOXES, "keypoints": POINTS}
    image, *got = pba.Augment(policy, seed=0)(IMAGE.to(device), **targets)
    assert not torch.equal(image.cpu(), IMAGE)
    assert all(map(torch.equal, got, targets.values()))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (torch.bool, 1), (torch.uint8, 255), (torch.int16, -1), (torch.uint16, 65535),
        (torch.int32, -100), (torch.int64, -(2**40)), (torch.float16, 0.5),
        (torch.float32, -0.25), (torch.float64, 1e300),
    ],
    ids=str,
)  # fmt: skip
def test_masks_keep_their_values_and_dtype(device, dtype, fill):
    scale = 2**35 if dtype == torch.int64 else 1
    mask, images = (MASK.long() * scale).to(dtype), IMAGE.repeat(2, 1, 1, 1).to(device)
    numbers = pba.Augment(SHARP, seed=0, mask_fill=99)(images, masks=MASK.repeat(2, 1, 1))[1]
    assert (numbers == 99).any()
    wanted = torch.where(numbers == 99, fill, (numbers.double() * scale).to(dtype).double())
    # A list takes another path than a stack.
    for masks in (torch.stack([mask, mask]), [mask, mask]):
        got = torch.stack(list(pba.Augment(SHARP, seed=0, mask_fill=fill)(images, masks=masks)[1]))
        assert got.dtype == dtype
        assert torch.equal(got.double(), wanted)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(8, 40), st.integers(8, 40))
def test_the_box_of_a_moved_mask_lies_in_the_moved_box(seed, height, width):
    rng = np.random.default_rng(seed)
    width = height if seed % 2 else width
    low = rng.integers(0, (width - 1, height - 1), (5, 2))
    boxes = np.hstack([low, rng.integers(low + 1, (width + 1, height + 1))])
    masks = torch.zeros(5, height, width, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    policy = GEOMETRY if seed % 3 else pba.Policy(shift=0.6, mirror=True, turn=True)
    image = torch.zeros(3, height, width, dtype=torch.uint8)
    _, masks, boxes = pba.Augment(policy, seed)(image, masks=masks, boxes=torch.tensor(boxes) * 1.0)
    assert (boxes >= 0).all()
    assert (boxes <= torch.tensor([width, height] * 2)).all()
    shown = masks.flatten(1).any(1)
    tight = masks_to_boxes(masks[shown]) + torch.tensor([0, 0, 1, 1])
    if policy is GEOMETRY:
        # Each of three resamplings may carry a pixel half a pixel further.
        kept = boxes[shown].any(1)
        assert (tight[kept, :2] >= boxes[shown][kept, :2] - 1.6).all()
        assert (tight[kept, 2:] <= boxes[shown][kept, 2:] + 1.6).all()
        assert (masks[shown][~kept].sum((1, 2)) <= 2).all()
    else:
        assert torch.equal(tight, boxes[shown])
        assert not boxes[~shown].any()


def test_a_point_lands_on_its_pixel_or_outside():
    images = torch.zeros(300, 1, 30, 30, dtype=torch.uint8)
    images[..., 3:8, 20:25] = 255
    points = torch.tensor([22.0, 5, 2]).repeat(300, 1, 1)
    policy = pba.Policy(slots=MOVERS, shift=0.4, mirror=True, turn=True, rotate=90, zoom=0.4)
    images, points = pba.Augment(policy, seed=0, fill=0)(images, keypoints=points)
    x, y, visibility = points[:, 0].T
    inside = (points[:, 0, :2].round() >= 0).all(1) & (points[:, 0, :2].round() < 30).all(1)
    assert torch.equal(visibility, 2.0 * inside)
    assert 50 < inside.sum() < 250
    assert (x == -1).any()
    under = images[inside, 0, y[inside].round().long(), x[inside].round().long()]
    assert (under > 0).float().mean() > 0.97  # one on an edge may round onto the fill


def test_borders_are_filled_when_boxes_or_points_come_along(device):
    image, policy = IMAGE.to(device), pba.Policy(rotate=45, shift=0.4, share=1, reflect=True)
    assert pba.Augment(policy, seed=0, fill=0)(image, masks=MASK)[0].all()
    for targets in ({"boxes": BOXES}, {"keypoints": POINTS}, {"boxes": BOXES[:0]}):
        assert not pba.Augment(policy, seed=0, fill=0)(image, **targets)[0].all()


def wanted(seed=3):
    return pba.Augment(GEOMETRY, seed)(IMAGE, masks=MASK, boxes=BOXES, keypoints=POINTS)


def wrapped(box_format="XYXY"):
    boxes = box_convert(BOXES, "xyxy", box_format.lower())
    return (
        tv_tensors.Image(IMAGE),
        tv_tensors.Mask(MASK),
        tv_tensors.BoundingBoxes(boxes, format=box_format, canvas_size=(30, 40)),
        tv_tensors.KeyPoints(POINTS, canvas_size=(30, 40)),
    )


Pair = namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    "nest",
    [
        lambda i, m, b, k: (i, m, b, k),
        lambda i, m, b, k: ((i, m, b, k),),
        lambda i, m, b, k: ([m, "name", i, b, None, k],),
        lambda i, m, b, k: (i, {"masks": m, "boxes": b, "id": 7, "more": [k, torch.ones(2)]}),
        lambda i, m, b, k: (
            {"a": Pair(m, i), "b": {"c": (b,), "d": k}, "caption": torch.ones(77, 8)},
        ),
        lambda i, m, b, k: (i.data, {"mask": m.data, "boxes": b.data, "keypoints": k.data}, 3),
    ],
)
def test_targets_in_any_nesting_and_through_compose(nest):
    given = nest(*wrapped())
    got = v2.Compose([v2.Identity(), pba.Augment(GEOMETRY, 3)])(*given)
    results = [tv_tensors.wrap(new, like=old) for new, old in zip(wanted(), wrapped(), strict=True)]
    assert repr(got if len(given) > 1 else (got,)) == repr(nest(*results))
    assert not torch.equal(results[1], MASK)


@pytest.mark.parametrize("box_format", ["XYWH", "CXCYWH"])
def test_boxes_keep_their_format(box_format):
    image, _, boxes, _ = wrapped(box_format)
    _, got = pba.Augment(GEOMETRY, 3)(image, boxes)
    assert (got.format, got.canvas_size) == (boxes.format, (30, 40))
    torch.testing.assert_close(box_convert(got.data, box_format.lower(), "xyxy"), wanted()[2])


def test_arrays_lists_and_pil_masks_come_back_as_they_came():
    image, mask, boxes, points = wanted()
    array = IMAGE.permute(1, 2, 0).numpy()
    layered = np.dstack([MASK, MASK])
    got = pba.Augment(GEOMETRY, 3)(
        array, masks=layered, boxes=BOXES.tolist(), keypoints=POINTS.numpy()
    )
    np.testing.assert_array_equal(got[0], image.permute(1, 2, 0))
    np.testing.assert_array_equal(got[1], np.dstack([mask, mask]), strict=True)
    assert isinstance(got[2], list)
    np.testing.assert_allclose(got[2], boxes, atol=1e-4)
    np.testing.assert_array_equal(got[3], points.numpy(), strict=True)

    palette = Image.fromarray(MASK.numpy()).convert("P")
    palette.putpalette(list(range(24)))
    for picture in (
        palette,
        Image.fromarray(MASK.numpy() > 0),
        Image.fromarray(MASK.int().numpy()),
    ):
        _, moved, _ = pba.Augment(GEOMETRY, 3)(Image.fromarray(array), masks=picture, boxes=[])
        assert (moved.mode, moved.getpalette()) == (picture.mode, picture.getpalette())
        np.testing.assert_array_equal(np.asarray(moved) > 0, mask > 0)


def test_boxes_of_whole_numbers_are_rounded_outwards():
    _, got = pba.Augment(GEOMETRY, 3)(IMAGE, boxes=BOXES.long())
    exact = wanted()[2]
    assert got.dtype == torch.int64
    assert got.tolist() == torch.cat([exact[:, :2].floor(), exact[:, 2:].ceil()], 1).tolist()


def samples():
    """Of several sizes, and with 2, 0 and 1 objects."""
    for height, width, objects in ((30, 40, 2), (25, 25, 0), (12, 33, 1)):
        masks = torch.stack([MASK > 3, MASK == 1])[:objects, :height, :width]
        boxes = tv_tensors.BoundingBoxes(
            BOXES[:objects], format="XYXY", canvas_size=(height, width)
        )
        target = {"masks": masks, "boxes": boxes, "labels": torch.arange(objects), "name": "x"}
        yield IMAGE[:, :height, :width], target


def test_batches_and_lists_equal_one_by_one(device):
    alone = pba.Augment(GEOMETRY, seed=0, mask_fill=1)
    wanted = [alone(*sample) for sample in samples()]
    images, targets = zip(*samples(), strict=True)
    listed = pba.Augment(GEOMETRY, seed=0, mask_fill=1)(
        [i.to(device) for i in images], list(targets)
    )
    batch = pba.pad_collate(list(samples()), multiple=8, target_fill=0).to(device)
    batch = pba.Augment(GEOMETRY, seed=0, mask_fill=1)(batch).to("cpu")
    as_samples = pba.Augment(GEOMETRY, seed=0, mask_fill=1)(list(samples()))
    for number, (image, target) in enumerate(wanted):
        own = (..., *map(slice, image.shape[1:]))
        labels = {key: values[number] for key, values in batch.labels.items()}
        assert labels["masks"].sum() == target["masks"].sum()  # the padding stays 0
        for got_image, got in (
            (listed[0][number].cpu(), listed[1][number]),
            (batch.images[number], labels),
            as_samples[number],
        ):
            assert torch.equal(got_image[own], image)
            assert torch.equal(got["masks"][own], target["masks"])
            torch.testing.assert_close(got["boxes"].data, target["boxes"].data)
            assert (len(got["labels"]), got["name"]) == (len(target["boxes"]), "x")


def test_the_masks_of_pad_collate_move_and_keep_their_padding():
    pairs = [(IMAGE[:, :h, :w], MASK[:h, :w]) for h, w in ((30, 20), (10, 40))]
    collate = partial(pba.pad_collate, transforms=[pba.Augment(SHARP, seed=0, mask_fill=9)])
    batch = pickle.loads(pickle.dumps(collate))(pairs)
    alone = pba.Augment(SHARP, seed=0, mask_fill=9)
    for (image, mask), got, own in zip(pairs, batch.labels, batch.mask, strict=True):
        assert got[own].tolist() == alone(image, masks=mask)[1].flatten().tolist()
        assert (got[~own] == -1).all()


def test_stacked_boxes_and_points_belong_to_their_images():
    alone = pba.Augment(GEOMETRY, seed=0)
    wanted = [alone(IMAGE, boxes=BOXES[0], keypoints=POINTS)[1:] for _ in range(4)]
    got = pba.Augment(GEOMETRY, seed=0)(
        IMAGE.repeat(4, 1, 1, 1), boxes=BOXES[0].repeat(4, 1), keypoints=POINTS.repeat(4, 1, 1)
    )
    for ours, theirs in zip(got[1:], zip(*wanted, strict=True), strict=True):
        torch.testing.assert_close(ours, torch.stack(theirs))


def test_eval_leaves_targets_alone():
    image, mask, boxes = pba.Augment(GEOMETRY, seed=0, mean=0, std=1).eval()(
        IMAGE, masks=MASK, boxes=BOXES
    )
    torch.testing.assert_close(image, IMAGE / 255)
    assert mask is MASK
    assert boxes is BOXES


def test_labels_that_only_look_like_targets_pass_through():
    batch, soft = IMAGE.repeat(5, 1, 1, 1), torch.rand(5, 10)
    assert pba.Augment(SHARP, seed=0)(batch, soft)[1] is soft
    names = {"mask": "cat.png", "boxes": 3, "keypoints": None}
    assert pba.Augment(SHARP, seed=0)(IMAGE, names)[1] == names
    assert pba.Augment(SHARP, seed=0)([IMAGE, IMAGE[0, :9, :4]])[1].shape == (9, 4)
    tags = pba.pad_collate([(IMAGE, torch.ones(4))] * 5, transforms=[pba.Augment(SHARP, seed=0)])
    assert tags.labels.tolist() == [[1] * 4] * 5
    colour_only = pba.Augment(
        pba.Policy(slots=[("Invert", 1, 0), ("Rotate", 0, 3)], cutout=0.5), seed=0
    )
    assert torch.equal(colour_only(pba.pad_collate([(IMAGE, BOXES)])).labels[0], BOXES)


ROTATED = tv_tensors.BoundingBoxes(torch.ones(1, 5), format="XYWHR", canvas_size=(30, 40))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a(IMAGE, MASK), "masks="),
        (lambda a: a(IMAGE, MASK[:15, :20]), "masks="),
        (lambda a: a((IMAGE, MASK)), "masks="),
        (lambda a: a([IMAGE, MASK.long()]), "masks="),
        (lambda a: a((pba.to_pil(IMAGE), pba.to_pil(MASK))), "masks="),
        (lambda a: a(pba.to_pil(IMAGE), pba.to_pil(MASK)), "masks="),
        (lambda a: a(IMAGE[None], MASK[None]), "masks="),
        (lambda a: a(([IMAGE, IMAGE], [MASK, MASK])), "masks="),
        (lambda a: a({"image": IMAGE, "label": MASK}), "'label'.*masks="),
        (lambda a: a(tv_tensors.Mask(MASK)), "masks="),
        (lambda a: a(IMAGE, BOXES), "boxes="),
        (lambda a: a((IMAGE, BOXES)), "boxes="),
        (lambda a: a(IMAGE, BOXES.tolist()), "boxes="),
        (lambda a: a(IMAGE, {"bboxes": BOXES}), "'bboxes'.*boxes="),
        (lambda a: a(pba.pad_collate([(IMAGE, BOXES), (IMAGE, BOXES[:1])])), "boxes="),
        (lambda a: a(IMAGE, POINTS), "keypoints="),
        (lambda a: a(IMAGE, POINTS.long()), "keypoints="),
        (lambda a: a(IMAGE, ROTATED), "keypoints="),
        (lambda a: a(IMAGE, masks=MASK.T), r"size, \(30, 40\)"),
        (lambda a: a(IMAGE[None], masks=MASK), "each of the 1 images"),
        (lambda a: a(IMAGE, boxes=torch.ones(2, 5)), "x1, y1"),
        (lambda a: a(IMAGE, boxes="all"), "tensors or arrays"),
        (lambda a: a(IMAGE[:, :20], wrapped()[2]), "canvas"),
        (lambda a: a(IMAGE.repeat(3, 1, 1, 1), boxes=[BOXES] * 2), "2 entries for 3"),
        (lambda a: a([IMAGE] * 2, masks=MASK.repeat(2, 1, 1)), "a list as long"),
        (lambda a: pba.Augment(SHARP, seed=0, mask_fill=-1)(IMAGE, masks=MASK), "mask_fill=-1"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_in_a_line(call, message):
    with pytest.raises(pba.PBAError, match=message) as caught:
        call(pba.Augment(SHARP, seed=0))
    assert "\n" not in str(caught.value)


def test_targets_are_never_read_back_from_the_device():
    """Tensors on the meta device have no values, so any read-back raises."""
    images = IMAGE.repeat(9, 1, 1, 1)
    sizes, *given = (
        tensor.to("meta")
        for tensor in (torch.tensor([[20, 20]] * 9), images, images[:, 0], BOXES, POINTS)
    )
    got = pba.Augment(GEOMETRY, seed=0)(
        given[0], sizes, masks=given[1], boxes=[given[2]] * 9, keypoints=[given[3]] * 9
    )
    assert [got[0].shape, got[1].shape, got[2][8].shape, got[3][8].shape] == [
        g.shape for g in given
    ]
