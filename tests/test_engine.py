"""Both back ends against Pillow, on plans written out by hand."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pillow_ops import OPS, apply_op
from torchvision.transforms import v2

import pba
from pba.augment import backends, torch_backend, triton_backend
from pba.augment.colours import Colours
from pba.augment.plan import Column, blank_plan, sample_plan
from pba.augment.steps import all_steps
from pba.augment.stream import Plan, Window

FILL = (125, 122, 113)
GEOMETRIC = {"Rotate", "TranslateX", "TranslateY", "ShearX", "ShearY"}
EVERYTHING = pba.Policy(
    slots=pba.Policy.from_vector([5, 7] * 30).slots,
    zoom=0.3, trivial=0.3, shift=0.2, mirror=True, turn=True, cutout=0.35,
)  # fmt: skip
TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKENDS = [
    pytest.param((torch_backend, "cpu"), id="torch"),
    pytest.param((triton_backend, TRITON_DEVICE), id="triton"),
    pytest.param((torch_backend, "cuda"), id="torch-cuda", marks=pytest.mark.gpu),
]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


def run(backend, images, rows, sizes=None, fill=FILL, **normalisation):
    module, device = backend
    colours = Colours.checked(fill, **normalisation)
    return module.apply_plan(images.to(device), sizes, Window(Plan(rows)), colours).cpu()


def noise(height, width, mode="RGB"):
    pixels = np.random.default_rng(height * width).beta(2, 3, (height, width, 3)) * 230 + 9
    return Image.fromarray(pixels.astype(np.uint8)).convert(mode)


def assert_like_pillow(backend, image, chains):
    """Each chain is a list of (operation, level, sign)."""
    fill = FILL if image.mode == "RGB" else (90, 90, 90)
    rows, wanted = blank_plan(len(chains)), []
    rng = np.random.default_rng(0)
    for row, chain in zip(rows, chains, strict=True):
        result = image.convert("RGB")
        for turn, (op, level, sign) in enumerate(chain):
            centre = rng.integers(image.size)
            row[Column.STEP + turn] = all_steps().at_level[op, level] + (sign < 0)
            row[Column.BOX_PLACE + 2 * turn :][:2] = (centre + 0.5) / image.size
            result = apply_op(result, op, level, sign=sign, centre=centre.tolist(), fill=fill)
        wanted.append(pba.to_tensor(result.convert(image.mode)))
    got = run(backend, pba.to_tensor(image).repeat(len(chains), 1, 1, 1), rows, fill=fill)
    for chain, ours, theirs in zip(chains, got, wanted, strict=True):
        allowed = 0.01 if GEOMETRIC & {op for op, _, _ in chain} else 0
        assert (ours != theirs).any(0).float().mean() <= allowed, chain


def singles(levels):
    return [
        [(op, level, sign)]
        for op in OPS
        for level in levels
        for sign in ((1, -1) if op in GEOMETRIC else (1,))
    ]


def pairs(seed):
    rng = np.random.default_rng(seed)
    return [
        [(op, int(rng.integers(10)), int(rng.choice((1, -1)))) for op in pair]
        for pair in itertools.product(OPS, OPS)
    ]


def test_every_operation_level_and_sign(backend):
    assert_like_pillow(backend, noise(27, 35), singles(range(10)))


@pytest.mark.parametrize(
    "image",
    [
        noise(1, 1), noise(2, 9), noise(47, 3), noise(33, 32, "L"),
        Image.new("RGB", (20, 20), (7, 200, 255)), Image.new("L", (19, 21), 0),
    ],
    ids=lambda image: f"{image.mode}-{image.height}x{image.width}",
)  # fmt: skip
def test_awkward_images(backend, image):
    levels = range(10) if backend[0] is torch_backend else [9]  # the interpreter is slow
    assert_like_pillow(backend, image, singles(levels))


def test_every_chain_of_two(backend):
    assert_like_pillow(backend, noise(32, 29), pairs(0))


def test_real_photos(backend, real_data):
    photo = Image.open(min((real_data / "photos" / "roses").iterdir())).convert("RGB")
    if backend[0] is torch_backend:
        assert_like_pillow(backend, photo, singles(range(10)) + pairs(1))
    else:
        assert_like_pillow(backend, photo.resize((53, 37)), singles([3]) + pairs(1)[::7])


def test_trivial_steps_are_torchvisions():
    rival = v2.TrivialAugmentWide(fill=FILL)
    assert set(rival._AUGMENTATION_SPACE) == {"Identity", *all_steps().trivial}
    image = noise(48, 40)
    for name, first in all_steps().trivial.items():
        magnitudes_of, signed = rival._AUGMENTATION_SPACE[name]
        magnitudes = magnitudes_of(31, 48, 40)
        rows = blank_plan(62)
        rows[:, Column.STEP] = first + np.arange(62)
        got = run((torch_backend, "cpu"), pba.to_tensor(image).repeat(62, 1, 1, 1), rows)
        for number, ours in enumerate(got):
            # Rounded, because torchvision's float32 makes 15.999999 of 16 pixels.
            magnitude = 0.0 if magnitudes is None else round(float(magnitudes[number // 2]), 5)
            magnitude *= -1 if signed and number % 2 else 1
            theirs = rival._apply_image_or_video_transform(
                image, name, magnitude, rival.interpolation, rival._fill
            )
            wrong = (ours.int() - pba.to_tensor(theirs).int()).abs().amax(0) > 1
            if name == "Solarize":  # a pixel exactly at the threshold is a matter of rounding
                wrong &= ((pba.to_tensor(image) - 255 * magnitude).abs() > 0.01).all(0)
            assert wrong.float().mean() <= 0.01, (name, magnitude)


@pytest.mark.parametrize("size", [(24, 24), (16, 40)])
def test_shift_mirror_turn_and_cutout_follow_in_that_order(backend, size):
    image, (height, width) = noise(*size), size
    policy = pba.Policy(shift=0.25, mirror=True, turn=True, cutout=0.5)
    rows = sample_plan(policy, 24, np.random.default_rng(0))
    got = run(backend, pba.to_tensor(image).repeat(24, 1, 1, 1), rows)
    for row, ours in zip(rows, got, strict=True):
        dx, dy = (
            int(place * (side // 2 + 1)) - side // 4
            for place, side in zip(row[Column.SHIFT_PLACE :], image.size, strict=False)
        )
        wanted = Image.new("RGB", image.size, FILL)
        wanted.paste(image, (-dx, -dy))
        for on, method in (
            (row[Column.MIRROR], Image.Transpose.FLIP_LEFT_RIGHT),
            (row[Column.FLIP], Image.Transpose.FLIP_TOP_BOTTOM),
            (row[Column.TRANSPOSE] and height == width, Image.Transpose.TRANSPOSE),
        ):
            wanted = wanted.transpose(method) if on else wanted
        x, y = (row[Column.CUTOUT_PLACE :][:2] * image.size).astype(int).tolist()
        half = min(size) // 4
        wanted.paste(FILL, (x - half, y - half, x + half, y + half))
        assert torch.equal(ours, pba.to_tensor(wanted))


def test_zoom_is_a_bilinear_resized_crop(backend):
    image = noise(30, 44)
    rows = sample_plan(pba.Policy(zoom=0.08), 12, np.random.default_rng(0))
    got = run(backend, pba.to_tensor(image).repeat(12, 1, 1, 1), rows)
    for row, ours in zip(rows, got, strict=True):
        extent = row[Column.ZOOM_WIDTH :][:2] * image.size
        corner = row[Column.ZOOM_PLACE :][:2] * (image.size - extent)
        wanted = image.resize(image.size, Image.BILINEAR, box=(*corner, *(corner + extent)))
        assert (ours.int() - pba.to_tensor(wanted).int()).abs().max() <= 2


def random_batch(seed, count, channels, height, width):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(20, 240, (count, channels, height, width), generator=generator).byte()
    sides = [torch.randint(1, side + 1, (count,), generator=generator) for side in (height, width)]
    sizes = torch.stack(sides, 1)
    sizes[::3] = sizes[::3].amin(1, keepdim=True)  # only squares are transposed
    return images, sizes, sample_plan(EVERYTHING, count, np.random.default_rng(seed))


@given(st.integers(0, 999), st.sampled_from([1, 3]), st.integers(1, 45), st.integers(1, 45))
def test_a_padded_image_comes_out_as_it_would_alone(seed, channels, height, width):
    images, sizes, rows = random_batch(seed, 12, channels, height, width)
    backend = (torch_backend, "cpu")
    wanted = images.clone()
    for i, (h, w) in enumerate(sizes.tolist()):
        wanted[i, :, :h, :w] = run(backend, images[i : i + 1, :, :h, :w], rows[i : i + 1])[0]
    assert torch.equal(run(backend, images, rows, sizes), wanted)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([1, 3]), st.integers(1, 45), st.booleans())
def test_the_back_ends_agree_exactly_on_padded_batches(seed, channels, side, channels_last):
    images, sizes, rows = random_batch(seed, 8, channels, side, 41)
    if channels_last:
        images = images.contiguous(memory_format=torch.channels_last)
    before = images.clone()
    ours = run((triton_backend, TRITON_DEVICE), images, rows, sizes)
    assert torch.equal(ours, run((torch_backend, "cpu"), images, rows, sizes))
    assert torch.equal(images, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_normalisation(backend, dtype):
    images, _, rows = random_batch(0, 4, 3, 16, 16)
    mean, std = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
    wanted = v2.functional.normalize(run(backend, images, rows) / 255, mean, std)
    got = run(backend, images, rows, mean=mean, std=std, dtype=dtype)
    torch.testing.assert_close(got, wanted.to(dtype))


def test_the_torch_back_end_never_reads_from_the_device():
    """Tensors on the meta device have no values, so any read-back raises."""
    images, sizes, rows = random_batch(0, 200, 3, 20, 24)
    for given_sizes in (None, sizes, sizes.to("meta")):
        window = Window(Plan(rows))
        out = torch_backend.apply_plan(images.to("meta"), given_sizes, window, Colours.checked(0))
        assert out.shape == images.shape


def test_a_failing_kernel_falls_back_with_one_warning(monkeypatch):
    def broken(*_):
        raise RuntimeError("no compiler")

    images = random_batch(0, 8, 3, 16, 16)[0]
    wanted = pba.Augment(EVERYTHING)(images)
    monkeypatch.setattr(triton_backend, "apply_plan", broken)
    monkeypatch.setattr(backends, "_suits_triton", lambda _: True)
    monkeypatch.setattr(backends, "_triton_failed", False)
    with pytest.warns(UserWarning, match="no compiler") as caught:
        results = [pba.Augment(EVERYTHING)(images) for _ in range(2)]
    assert len(caught) == 1
    assert all(torch.equal(result, wanted) for result in results)
    monkeypatch.setenv("PBA_BACKEND", "triton")
    with pytest.raises(RuntimeError, match="no compiler"):
        pba.Augment(EVERYTHING)(images)


def test_the_kernel_compiles_for_sm_90(tmp_path):
    env = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_kernel.py")
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("compiled for sm_90") == 3


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["triton", "torch"])
def test_a_call_on_cuda_does_not_synchronise(name, monkeypatch):
    images, sizes, _ = random_batch(0, 64, 3, 40, 40)
    wanted = pba.Augment(EVERYTHING)(images, sizes)
    monkeypatch.setenv("PBA_BACKEND", name)
    images, sizes = images.cuda(), sizes.cuda()
    pba.Augment(EVERYTHING)(images, sizes)
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = pba.Augment(EVERYTHING)(images, sizes)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(got.cpu(), wanted)
