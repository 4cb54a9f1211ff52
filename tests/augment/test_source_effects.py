"""The source knobs, each against another library's answer."""

import io
import os
import subprocess
import sys
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch
from engine import noise
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torchvision.transforms.v2 import functional as TF

import pba
from pba.augment.engine import source_effects as effects
from pba.augment.engine.stream import PlanStream

IMAGE = pba.to_tensor(noise(40, 50))
NAMES = list(effects.EFFECTS)


def once(effect, level, *draws, image=IMAGE):
    return effect(image[None], np.array([level]), np.array([[*draws, *[0.5] * (6 - len(draws))]]))[
        0
    ]


def gap(found, wanted):
    return np.abs(found.numpy().astype(float) - np.asarray(wanted)).max()


@pytest.mark.parametrize(("draw", "exponent"), [(0, 0.4), (0.5, 1), (1, 2.5)])
def test_gamma(draw, exponent):
    assert gap(once(effects.gamma, 1.5, draw), 255 * TF.adjust_gamma(IMAGE / 255, exponent)) < 0.51


_LOOK_UP = """
import numpy as np
from pba.augment.engine.backends.cpu.planes import look_up

rng = np.random.default_rng(0)
tables = rng.integers(256, size=(2, 3, 256), dtype=np.uint8)
for pixels in (5, 64, 1000, 129 * 131):
    images = rng.integers(256, size=(2, 3, pixels), dtype=np.uint8)
    found = np.empty_like(images)
    look_up(images, tables, found)
    assert (found == np.take_along_axis(tables, images.astype(int), 2)).all()
"""


@pytest.mark.slow
def test_tables_are_looked_up_alike_with_and_without_avx_512(tmp_path):
    exec(_LOOK_UP)
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", _LOOK_UP], env=os.environ | plain, check=True)


def test_defocus_spreads_a_point_over_a_disc():
    assert gap(once(effects.defocus, 0.1, 0), IMAGE) == 0
    ys, xs = np.mgrid[-79.5:80, -79.5:80] / 16 * 1.1
    disc = cv2.resize(1.0 * (np.hypot(ys, xs) < 4.5), (11, 11), interpolation=cv2.INTER_AREA)
    wanted = ndimage.convolve(IMAGE.double(), disc[None] / disc.sum(), mode="nearest")
    assert gap(once(effects.defocus, 0.1, 1), wanted) < 2


@pytest.mark.parametrize(("draw", "axis"), [(0, 2), (0.5, 1)])
def test_motion_blur_is_a_mean_along_a_line(draw, axis):
    wanted = ndimage.uniform_filter1d(IMAGE.double(), 7, axis, mode="nearest")
    assert gap(once(effects.motion_blur, 0.15, 1, draw), wanted) < 0.51


@pytest.mark.parametrize("level", [0.6, 2])
def test_vignetting_takes_its_level_from_the_corners_and_nothing_from_the_centre(level):
    image = pba.to_tensor(noise(41, 51))
    is_off_centre = np.ones((41, 51))
    is_off_centre[20, 25] = 0
    distances = ndimage.distance_transform_edt(is_off_centre)
    wanted = image.numpy() * (1 - level * (distances / distances[0, 0]) ** 2).clip(min=0)
    assert gap(once(effects.vignetting, level, 1, image=image), wanted) < 0.6
    volume = torch.stack([image / 255] * 2, 1)
    assert gap(255 * once(effects.vignetting, level, 1, image=volume)[:, 1], wanted) < 0.1


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg(channels):
    image = IMAGE[:channels].contiguous()
    assert gap(once(effects.jpeg, 0.8, 1, image=image), TF.jpeg(image, 24)) <= 1


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from([1, 3]),
    st.integers(5, 100),
    st.sampled_from([2, 256]),
)
def test_jpeg_gives_the_pixels_of_a_file_that_pillow_saved(size, channels, quality, greys):
    pixels = np.random.default_rng(quality).integers(greys, size=(*size, 3)) * (255 // (greys - 1))
    picture = Image.fromarray(pixels.astype(np.uint8)).convert("RGB" if channels == 3 else "L")
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    with patch.dict(os.environ, PBA_BACKEND="cpu"):
        found = once(effects.jpeg, 1, (100 - quality) / 95, image=pba.to_tensor(picture))
    assert found.equal(pba.to_tensor(Image.open(file)))


def test_stain_changes_the_amount_of_each_stain():
    """By Beer and Lambert, twice the haematoxylin lets through the square of its light."""
    haematoxylin, eosin = np.exp(-np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]]) / 2)
    image = torch.tensor(255 * haematoxylin * eosin).round().byte().view(3, 1, 1)
    for draws, wanted in (((1, 0.5), haematoxylin**2 * eosin), ((0.5, 0), haematoxylin)):
        assert gap(once(effects.stain, 1, *draws, image=image).flatten(), 255 * wanted) < 1.5


_STRONGEST = {
    "gamma": 3,
    "band_gain": 1,
    "defocus": 0.2,
    "motion_blur": 0.4,
    "jpeg": 1,
    "vignetting": 2,
}
_SIMPLE = {
    "saturation": 1,
    "brightness": 1,
    "invert": 0.5,
    "mirror": True,
    "turn": True,
    "cutout": 1,
    "zoom": 0.1,
    "scale": 1,
    "shrink": 0.9,
    "reflect": True,
    "rotate": 180,
    "elastic": 0.3,
    "shift": 1,
    "grey": 0.5,
    "blur": 1,
    "noise": 0.1,
}


@settings(max_examples=300)
@given(
    st.sets(st.sampled_from([*_STRONGEST, *_SIMPLE]), min_size=1, max_size=6),
    st.sampled_from([(1, 1), (3, 50), (33, 17), (40, 40), (9, 450), (129, 131)]),
    st.sampled_from([1, 3]),
    st.sampled_from([0.5, 1]),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_numba_gives_torchs_pixels_and_leaves_its_input(names, size, channels, share, layout):
    policy = pba.Policy(**{name: (_STRONGEST | _SIMPLE)[name] for name in names}, share=share)
    images = torch.randint(256, (5, channels, *size), generator=torch.Generator().manual_seed(0))
    images = images.byte().contiguous(memory_format=layout)
    before = images.clone()
    results = []
    for backend in ("cpu", "torch"):
        with patch.dict(os.environ, PBA_BACKEND=backend):
            results.append(pba.Augment(policy, seed=len(names))(images))
    assert results[0].equal(results[1]) and results[0].is_contiguous(memory_format=layout)
    results[0].zero_()
    assert images.equal(before)


@pytest.mark.parametrize("name", NAMES)
def test_it_acts_on_its_share_whatever_the_batch_and_its_padding(name):
    policy = pba.Policy(**{name: 0.2}, share=0.3)
    images = [IMAGE[:, : 30 + n % 3, : 40 + n % 2] for n in range(300)]
    batch = pba.pad_collate(images, fill=7)
    together = pba.Augment(policy, seed=0)(batch)
    alone = pba.Augment(policy, seed=0)
    assert pba.pad_collate([alone(image) for image in images], fill=7).images.equal(together.images)
    changed = (together.images != batch.images).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.3, abs=0.08)
    version = 4 if name in ("band_gain", "vignetting") else 3
    assert f'"version": {version}' in pba.Schedule.constant(policy).to_json()


def test_the_back_ends_agree(monkeypatch):
    policy = pba.Policy(**dict.fromkeys(NAMES, 0.1), rotate=20, hue=0.1)
    results = []
    for name in ("torch", "cpu"):
        monkeypatch.setenv("PBA_BACKEND", name)
        results.append(pba.Augment(policy, seed=0)(IMAGE.expand(16, -1, -1, -1)))
    assert results[0].equal(results[1])


def test_draws_follow_their_policy_across_blocks_and_none_are_made_when_off():
    mixture = [(pba.Policy(gamma=1, share=1), 1), (pba.Policy(shift=0.5), 1)]
    stream = PlanStream(mixture, (0,))
    stream.take(4090)
    window = stream.take(40)
    (gamma,) = window.effects(40)
    assert (gamma.levels == 0).tolist() == (window.rows(40)[:, 10] == 0.5).tolist()
    assert not PlanStream([(pba.Policy.named("robust"), 1)], (0,)).take(1).plan.effects
