"""Each knob of the table, from the policy to the pixels, against another library's answer."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from engine import FILL, NUMBA, noise, run
from PIL import Image, ImageOps
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as TF

import pba
from pba.augment.engine.plan import Column, sample_plan
from pba.policy.forbid import forbidden_names, without
from pba.policy.knobs import KNOBS
from pba.report.describe import describe_policy

PICTURE = noise(21, 26)
IMAGE = pba.to_tensor(PICTURE)
NEW = [name for name, knob in KNOBS.items() if knob.draw]


class Evenly:
    """A generator whose uniform draws are evenly spaced, so that a test knows each image's."""

    def __init__(self):
        self._rng = np.random.default_rng(0)

    def uniform(self, low, high, size):
        return np.linspace(low, high, np.prod(size)).reshape(size)

    def random(self, size):
        return self.uniform(0, 0.8, size)

    def spawn(self, count):
        return self._rng.spawn(count)

    def integers(self, *limits, **options):
        return self._rng.integers(*limits, **options)


AMOUNTS = np.linspace(-1, 1, 6).tolist()
PAIRS = np.linspace(-1, 1, 12).reshape(2, 6).T.tolist()


def outputs(backend, image=IMAGE, count=6, **knobs):
    rows = sample_plan(pba.Policy(share=1, **knobs), count, Evenly())
    return run(backend, image.repeat(count, 1, 1, 1), rows)


def assert_within(levels, got, wanted):
    wanted = torch.stack([torch.as_tensor(each).double() for each in wanted]).clamp(0, 255)
    assert (got.double() - wanted).abs().max() <= levels


def turned_hue(image, turns):
    rotation = Rotation.from_rotvec(2 * np.pi * turns * np.ones(3) / 3**0.5)
    return rotation.apply(image.flatten(1).T.double().numpy()).T.reshape(image.shape)


@pytest.mark.parametrize(
    ("name", "strength", "reference"),
    [
        ("brightness", 0.8, lambda a: 255 * TF.adjust_brightness(IMAGE / 255, 1 + a)),
        ("contrast", 0.8, lambda a: 255 * TF.adjust_contrast(IMAGE / 255, 1 + a)),
        ("saturation", 0.8, lambda a: 255 * TF.adjust_saturation(IMAGE / 255, 1 + a)),
        ("hue", 0.4, lambda a: turned_hue(IMAGE, a)),
    ],
)
def test_colour_strengths(backend, name, strength, reference):
    wanted = [reference(strength * amount) for amount in AMOUNTS]
    assert_within(1, outputs(backend, **{name: strength}), wanted)


def test_a_third_of_a_turn_of_hue_is_torchvisions(backend):
    got = outputs(backend, count=2, hue=1 / 3)
    assert_within(0.6, got, [255 * TF.adjust_hue(IMAGE / 255, a) for a in (-1 / 3, 1 / 3)])


def test_tint_grey_invert_and_channel_order(backend):
    gains = [torch.tensor([1 + red / 2, 1, 1 + blue / 2]).view(3, 1, 1) for red, blue in PAIRS]
    assert_within(0.6, outputs(backend, tint=0.5), [IMAGE * gain for gain in gains])
    assert_within(1, outputs(backend, grey=1), [pba.to_tensor(PICTURE.convert("L"))])
    assert_within(0, outputs(backend, invert=1), [pba.to_tensor(ImageOps.invert(PICTURE))])
    orders = {
        Image.merge("RGB", order).tobytes() for order in itertools.permutations(PICTURE.split())
    }
    got = {pba.to_pil(image).tobytes() for image in outputs(backend, count=24, channel_order=1)}
    assert got == orders - {PICTURE.tobytes()}


def test_colour_knobs_chain_and_clip_once(backend):
    wanted = []
    for amount in AMOUNTS:
        image = TF.adjust_contrast(IMAGE / 255 / 4, 1 + amount / 8)  # dim, or torchvision clips
        wanted.append(255 - 4 * 255 * TF.adjust_brightness(image, 1 + amount / 2))
    assert_within(1, outputs(backend, contrast=1 / 8, brightness=0.5, invert=1), wanted)


def test_knobs_of_colour_leave_one_channel_alone(backend):
    grey = IMAGE[:1]
    knobs = {"hue": 0.5, "tint": 1, "saturation": 1, "channel_order": 1, "grey": 0.5}
    assert_within(0, outputs(backend, grey, **knobs), [grey])
    assert_within(0.6, outputs(backend, grey, brightness=1), [grey * (1 + a) for a in AMOUNTS])


def moved(matrix):
    """Pillow's bilinear transform by a matrix about the centre."""
    back, centre = np.linalg.inv(matrix), np.array(PICTURE.size) / 2
    values = np.c_[back, centre - back @ centre].flatten()
    return PICTURE.transform(PICTURE.size, Image.AFFINE, values, Image.BILINEAR, fillcolor=FILL)


@pytest.mark.parametrize(
    ("knobs", "pictures"),
    [
        (
            {"rotate": 170},
            [PICTURE.rotate(170 * a, Image.BILINEAR, fillcolor=FILL) for a in AMOUNTS],
        ),
        ({"scale": 0.7}, [moved(np.eye(2) * 1.7**a) for a in AMOUNTS]),
        (
            {"shrink": 0.5},
            [moved(np.diag(1 - 0.5 * sides)) for sides in np.linspace(0, 0.8, 12).reshape(2, 6).T],
        ),
        (
            {"shear": 0.6},
            [moved(np.array([[1, 0], [0.6 * y, 1]]) @ [[1, 0.6 * x], [0, 1]]) for x, y in PAIRS],
        ),
    ],
    ids=["rotate", "scale", "shrink", "shear"],
)
def test_geometry(backend, knobs, pictures):
    wanted = torch.stack([pba.to_tensor(picture) for picture in pictures])
    wrong = (outputs(backend, **knobs).int() - wanted).abs().amax(1) > 2
    assert wrong.float().mean() < 0.002  # a centre may fall on the very edge


@pytest.mark.parametrize("size", [(21, 26), (2, 40), (1, 1)])
def test_reflected_borders(backend, size):
    image, (height, width) = pba.to_tensor(noise(*size)), size
    wanted = []
    for amount in AMOUNTS:
        cos, sin = (f(np.radians(80 * amount)) / 2**amount for f in (np.cos, np.sin))
        theta = torch.tensor([[[cos, -sin * height / width, 0], [sin * width / height, cos, 0]]])
        grid = F.affine_grid(theta, (1, 3, *size), align_corners=False)
        wanted += F.grid_sample(image[None].double(), grid, "bilinear", "reflection", False)
    assert_within(2, outputs(backend, image, rotate=80, scale=1, reflect=True), wanted)


def test_a_reflected_shift_is_a_crop_of_the_padded_image(backend):
    framed = np.pad(IMAGE, ((0, 0), (10, 10), (13, 13)), "symmetric")
    crops = {framed[:, y : y + 21, x : x + 26].tobytes() for y in range(21) for x in range(27)}
    got = {image.numpy().tobytes() for image in outputs(backend, shift=0.5, reflect=True)}
    assert len(got) == 6
    assert got <= crops


def test_blur(backend):
    kernel = np.outer([1, 2, 1], [1, 2, 1])[None] / 16
    blurred = torch.tensor(ndimage.convolve(IMAGE.double().numpy(), kernel, mode="nearest"))
    wanted = [IMAGE.double().lerp(blurred, 0.9 * weight) for weight in np.linspace(0, 0.8, 6)]
    assert_within(0.8, outputs(backend, blur=0.9), wanted)


def test_noise_is_white_and_close_to_gaussian(backend):
    flat = torch.full((3, 64, 64), 128, dtype=torch.uint8)
    none, weak, strong = outputs(backend, flat, count=3, noise=0.1).double().numpy() - 128
    assert not none.any()
    for values, deviation in ((weak, 0.04 * 255), (strong, 0.08 * 255)):
        assert values.std() == pytest.approx(deviation, rel=0.02)
        assert stats.kstest(values.ravel(), "norm", (0, deviation)).statistic < 0.035
    others = [np.roll(strong, 1, axis) for axis in range(3)] + [weak]
    assert all(abs(np.corrcoef(strong.ravel(), each.ravel())[0, 1]) < 0.03 for each in others)


@pytest.mark.parametrize("name", NEW)
def test_a_knob_acts_on_its_share_and_leaves_the_rest_untouched(name):
    knob = KNOBS[name]
    policy = pba.Policy(**{name: 0.3} if knob.is_share else {name: knob.most, "share": 0.3})
    rows = sample_plan(policy, 2000, np.random.default_rng(1))
    changed = (run(NUMBA, IMAGE.repeat(2000, 1, 1, 1), rows) != IMAGE).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.3, abs=0.035)


def test_the_knobs_of_a_group_pick_the_same_images_and_groups_their_own():
    policy = pba.Policy(rotate=10, scale=0.1, shear=0.1, brightness=0.5, hue=0.1)
    rows = sample_plan(policy, 20_000, np.random.default_rng(0))
    _, counts = np.unique(rows[:, [Column.WARPED, Column.RECOLOURED]], axis=0, return_counts=True)
    assert counts / 20_000 == pytest.approx([0.25] * 4, abs=0.01)


@pytest.mark.parametrize("name", [*NEW, "reflect"])
def test_a_row_of_the_table_brings_the_rest(name, tmp_path):
    knob = KNOBS[name]
    policy = pba.Policy(**{name: knob.most}, mirror=True)
    with pytest.raises(pba.PBAError, match=f"{name} must be"):
        replace(policy, **{name: knob.most + 1})
    assert name in describe_policy(policy)
    assert without(policy, forbidden_names([name.upper().replace("_", "-")])).knobs() == {
        "mirror": True
    }
    schedule = pba.Schedule(2, [(0, pba.Policy()), (1, policy)])
    schedule.save(tmp_path / "schedule.json")
    assert pba.Schedule.load(tmp_path) == schedule
    written = json.loads(schedule.to_json())
    assert written["version"] == 2
    assert written["stages"][1]["policy"].keys() - written["stages"][0]["policy"].keys() == {name}
    assert eval(repr(policy), {"Policy": pba.Policy}) == policy


def test_a_knob_and_its_operations_are_forbidden_together():
    policy = pba.Policy(rotate=9, shear=0.1, slots=[("Rotate", 1, 3), ("ShearY", 1, 3)], trivial=1)
    for word in ("rotate", "Rotate"):
        left = without(policy, forbidden_names([word]))
        assert (left.rotate, left.slots[0].probability, left.shear) == (0, 0, 0.1)
        assert left.trivial_excludes == ("Rotate",)
    assert forbidden_names(["shear"]) == ("ShearX", "ShearY")
