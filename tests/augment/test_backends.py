"""Every back end against Pillow, on plans written out by hand, and against the reference."""

import itertools

import numpy as np
import pytest
import torch
from engine import FILL, NUMBA, REFERENCE, TRITON, inputs_of, noise, run, run_with_masks
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pillow_ops import OPS, apply_op
from torchvision.transforms import v2

import pba
from pba.augment.engine.backends import reference
from pba.augment.engine.backends.self_check import every_path
from pba.augment.engine.plan import Column, blank_plan, sample_plan
from pba.augment.engine.transforms import all_transforms

GEOMETRIC = {"Rotate", "TranslateX", "TranslateY", "ShearX", "ShearY"}


def assert_like_pillow(backend, image, chains):
    """Each chain is a list of (operation, level, sign)."""
    fill = FILL if image.mode == "RGB" else (90, 90, 90)
    rows, wanted = blank_plan(len(chains)), []
    rng = np.random.default_rng(0)
    for row, chain in zip(rows, chains, strict=True):
        result = image.convert("RGB")
        for nth, (op, level, sign) in enumerate(chain):
            centre = rng.integers(image.size)
            row[Column.TRANSFORM + nth] = all_transforms().at_level[op, level] + (sign < 0)
            row[Column.BOX_XY + 2 * nth :][:2] = (centre + 0.5) / image.size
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
    levels = range(10) if backend != TRITON else [9]  # the interpreter is slow
    assert_like_pillow(backend, image, singles(levels))


def test_every_chain_of_two(backend):
    assert_like_pillow(backend, noise(32, 29), pairs(0))


@pytest.mark.slow
def test_real_photos(backend, real_data):
    photo = Image.open(min((real_data / "photos" / "roses").iterdir())).convert("RGB")
    if backend != TRITON:
        assert_like_pillow(backend, photo, singles(range(10)) + pairs(1))
    else:
        assert_like_pillow(backend, photo.resize((53, 37)), singles([3]) + pairs(1)[::7])


def test_trivial_transforms_are_torchvisions():
    rival = v2.TrivialAugmentWide(fill=FILL)
    assert set(rival._AUGMENTATION_SPACE) == {"Identity", *all_transforms().trivial}
    image = noise(48, 40)
    for name, first in all_transforms().trivial.items():
        magnitudes_of, signed = rival._AUGMENTATION_SPACE[name]
        magnitudes = magnitudes_of(31, 48, 40)
        rows = blank_plan(62)
        rows[:, Column.TRANSFORM] = first + np.arange(62)
        got = run(REFERENCE, pba.to_tensor(image).repeat(62, 1, 1, 1), rows)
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
            for place, side in zip(row[Column.SHIFT_XY :], image.size, strict=False)
        )
        wanted = Image.new("RGB", image.size, FILL)
        wanted.paste(image, (-dx, -dy))
        for on, method in (
            (row[Column.MIRROR], Image.Transpose.FLIP_LEFT_RIGHT),
            (row[Column.FLIP], Image.Transpose.FLIP_TOP_BOTTOM),
            (row[Column.TRANSPOSE] and height == width, Image.Transpose.TRANSPOSE),
        ):
            wanted = wanted.transpose(method) if on else wanted
        x, y = (row[Column.CUTOUT_XY :][:2] * image.size).astype(int).tolist()
        half = min(size) // 4
        wanted.paste(FILL, (x - half, y - half, x + half, y + half))
        assert torch.equal(ours, pba.to_tensor(wanted))


def test_zoom_is_a_bilinear_resized_crop(backend):
    image = noise(30, 44)
    rows = sample_plan(pba.Policy(zoom=0.08), 12, np.random.default_rng(0))
    got = run(backend, pba.to_tensor(image).repeat(12, 1, 1, 1), rows)
    for row, ours in zip(rows, got, strict=True):
        extent, corner = (row[Column.WARP + first :][:4:3] * image.size for first in (0, 4))
        wanted = image.resize(image.size, Image.BILINEAR, box=(*corner, *(corner + extent)))
        assert (ours.int() - pba.to_tensor(wanted).int()).abs().max() <= 2


def random_batch(seed, count, channels, height, width):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(20, 240, (count, channels, height, width), generator=generator).byte()
    sides = [torch.randint(1, side + 1, (count,), generator=generator) for side in (height, width)]
    sizes = torch.stack(sides, 1)
    sizes[::3] = sizes[::3].amin(1, keepdim=True)  # only squares are transposed
    return images, sizes, every_path(count, np.random.default_rng(seed))


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1, 3]), st.integers(1, 45), st.integers(1, 45))
def test_a_padded_image_comes_out_as_it_would_alone(seed, channels, height, width):
    images, sizes, rows = random_batch(seed, 12, channels, height, width)
    wanted = images.clone()
    for i, (h, w) in enumerate(sizes.tolist()):
        wanted[i, :, :h, :w] = run(REFERENCE, images[i : i + 1, :, :h, :w], rows[i : i + 1])[0]
    assert torch.equal(run(REFERENCE, images, rows, sizes), wanted)


def assert_like_the_reference(backend, seed, channels, height, width, channels_last):
    images, sizes, rows = random_batch(seed, 10, channels, height, width)
    if channels_last:
        images = images.contiguous(memory_format=torch.channels_last)
    dtype = (torch.int8, torch.int16, torch.int32, torch.int64)[seed % 4]
    masks, before = (images[:, : 1 + seed % 2].long() * 0x01020304050607).to(dtype), images.clone()
    given = images, masks, rows, sizes if seed % 3 else None
    options = {"mask_fill": -seed % 100 - 50, "may_reflect": seed % 5 > 0}
    ours, theirs = (run_with_masks(each, *given, **options) for each in (backend, REFERENCE))
    assert all(map(torch.equal, ours, theirs))
    assert torch.equal(images, before)


BATCHES = st.integers(0, 999), st.sampled_from([1, 3]), *[st.integers(1, 50)] * 2, st.booleans()


@settings(max_examples=150)
@given(*BATCHES)
@pytest.mark.slow
def test_numba_agrees_exactly_with_the_reference(seed, channels, height, width, channels_last):
    assert_like_the_reference(NUMBA, seed, channels, height, width, channels_last)


@settings(max_examples=8)
@given(*BATCHES)
@pytest.mark.slow
@pytest.mark.triton
def test_triton_agrees_exactly_with_the_reference(seed, channels, height, width, channels_last):
    assert_like_the_reference(TRITON, seed, channels, height, width, channels_last)


@pytest.mark.parametrize("size", [(2, 40_000), (40_000, 2)])
def test_coordinates_beyond_16_bits(size):
    assert_like_the_reference(NUMBA, 3, 1, *size, False)


def test_views_and_sizes_beyond_the_canvas_are_read_safely(backend):
    images, _, rows = random_batch(0, 3, 3, 12, 40)
    view = images[..., ::2].mT
    sizes = torch.tensor([[20, 12], [99, 99], [2**20, 12]])
    got = run(backend, view, rows, sizes if backend[0] != "torch" else None)
    assert torch.equal(got, run(REFERENCE, view.contiguous(), rows))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_normalisation(backend, dtype, layout):
    images, _, rows = random_batch(0, 4, 3, 16, 19)
    images = images.contiguous(memory_format=layout)
    mean, std = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
    wanted = v2.functional.normalize(run(backend, images, rows) / 255, mean, std)
    got = run(backend, images, rows, mean=mean, std=std, dtype=dtype)
    torch.testing.assert_close(got, wanted.to(dtype))


def test_the_torch_back_end_never_reads_from_the_device():
    """Tensors on the meta device have no values, so any read-back raises."""
    images, sizes, rows = random_batch(0, 200, 3, 20, 24)
    for given_sizes in (None, sizes, sizes.to("meta")):
        out = reference.apply(inputs_of(images.to("meta"), rows, given_sizes))
        assert out.images.shape == images.shape


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["triton", "torch"])
def test_a_call_on_cuda_does_not_synchronise(name, monkeypatch):
    policy = pba.Policy(trivial=1, zoom=0.3, rotate=30, contrast=0.5, noise=0.1, turn=True)
    images, sizes, _ = random_batch(0, 64, 3, 40, 40)
    given = [images, sizes, images[:, 0], torch.tensor([1.0, 1, 9, 9]).repeat(64, 1)]

    def call(images, sizes, masks, boxes):
        return pba.Augment(policy, seed=0)(images, sizes, masks=masks, boxes=boxes)

    wanted = call(*given)
    monkeypatch.setenv("PBA_BACKEND", name)
    given = [tensor.cuda() for tensor in given]
    call(*given)
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = call(*given)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close([tensor.cpu() for tensor in got], list(wanted))
