"""Floats, 16 bits, bands, volumes and elastic warps, beside SciPy and the 8-bit engine."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from torch.nn import functional as F

import pba
from pba.policy.knobs import KNOBS, RGB_KNOBS
from pba.policy.operations import OPERATIONS

FLIPS = pba.Policy(mirror=True, turn=True)
MOVES = pba.Policy(
    rotate=30, scale=0.3, shear=0.1, shift=0.1, elastic=0.08, mirror=True, turn=True, share=1
)
DTYPES = [torch.uint8, torch.uint16, torch.int16, torch.float16, torch.float32, torch.float64]


@pytest.fixture(params=["cpu", "torch"])
def backend(request, monkeypatch):
    monkeypatch.setenv("PBA_BACKEND", request.param)


def random(*shape, dtype=torch.float32):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return (values if dtype.is_floating_point else values * torch.iinfo(dtype).max).to(dtype)


def smooth(*shape):
    coarse = random(*shape[:2], *[4] * (len(shape) - 2))
    mode = "trilinear" if len(shape) == 5 else "bicubic"
    return F.interpolate(0.2 + 0.6 * coarse, shape[2:], mode=mode, align_corners=True).clamp(0, 1)


def ramps(count, *size):
    """Each voxel holds its own indices, so an augmented one says where it came from."""
    grid = torch.stack(torch.meshgrid(*map(torch.arange, size), indexing="ij")).float()
    return torch.cat([grid, grid]).expand(count, -1, *size)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 6, 6), (12, 13, 14), (2, 4, 5, 5)])
def test_flips_are_exact_along_every_axis(backend, dtype, shape):
    image = random(*shape, dtype=dtype).numpy()
    batch = torch.from_numpy(np.stack([image] * 200))
    found = pba.Augment(FLIPS, seed=0)(batch)
    assert found.dtype == dtype
    wanted = [image]
    for axis in range(1, len(shape)):
        wanted += [np.flip(each, axis) for each in wanted]
    if shape[-1] == shape[-2]:
        wanted += [each.swapaxes(-1, -2) for each in wanted]
    assert {each.tobytes() for each in found.numpy()} == {each.tobytes() for each in wanted}


@pytest.mark.parametrize("size", [(19, 23), (9, 12, 11)])
@pytest.mark.parametrize("reflect", [False, True])
def test_values_and_masks_are_read_as_scipy_reads_them(backend, size, reflect):
    """The ramps give the places. Half a voxel from an edge they no longer rise."""
    policy = MOVES.with_level("reflect", reflect)
    places = pba.Augment(policy, seed=1, fill=0)(ramps(6, *size) + 1)[:, : len(size)] - 1
    images = random(6, 2, *size)
    masks = random(6, *size, dtype=torch.uint8) % 7
    found, moved = pba.Augment(policy, seed=1, fill=0, mask_fill=9)(images, masks=masks)
    for n, place in enumerate(places.numpy()):
        is_covered = place[0] > -0.5
        assert is_covered.all() == reflect or is_covered.all()
        wanted = ndimage.map_coordinates(images[n, 1], place, order=1, mode="nearest")
        assert found[n, 1].numpy() == pytest.approx(wanted * is_covered, abs=1e-4)
        nearest = ndimage.map_coordinates(masks[n], place, order=0, mode="nearest")
        assert (moved[n].numpy() == np.where(is_covered, nearest, 9)).mean() > 0.995


def test_a_volume_turns_rigidly_about_all_axes_and_scales_alike_along_them(backend):
    policy = pba.Policy(rotate=25, scale=0.2, share=1)
    places = pba.Augment(policy, seed=0)(ramps(30, 11, 13, 15))[:, :3]
    centres = places[..., 5, 6, 7]
    assert centres.numpy() == pytest.approx(np.tile([5, 6, 7], (30, 1)), abs=1e-4)
    neighbours = [places[..., 6, 6, 7], places[..., 5, 7, 7], places[..., 5, 6, 8]]
    steps = torch.stack(neighbours, 2) - centres[..., None]
    squares = steps.mT @ steps
    assert (squares / squares[:, :1, :1] - torch.eye(3)).abs().max() < 1e-3
    assert steps.std(0).min() > 0.05


@pytest.mark.parametrize("size", [(60, 90), (20, 24, 28)])
def test_elastic_displacements_are_smooth_and_have_the_deviation_asked_for(size):
    before = ramps(150, *size)
    policy = pba.Policy(elastic=0.04, share=1, reflect=True)
    moves = (pba.Augment(policy, seed=0)(before) - before)[:, : len(size)]
    inner = moves[(..., *[slice(side // 6, -side // 6) for side in size])]  # which never reflects
    deviations = inner.movedim(1, 0).flatten(1).std(1)
    assert deviations.tolist() == pytest.approx([0.02 * side for side in size], rel=0.1)
    assert inner.diff(n=2).abs().max() < 0.15


@pytest.mark.parametrize("reflect", [False, True])
def test_8_bits_bend_as_floats_do_on_every_back_end(monkeypatch, reflect):
    policy = pba.Policy(elastic=0.1, mirror=True, shift=0.1, cutout=0.3, reflect=reflect)
    ys, xs = torch.meshgrid(torch.arange(50), torch.arange(230), indexing="ij")
    images = torch.stack([5 * ys, xs, 2 * ys + xs // 2]).byte().expand(12, -1, -1, -1)
    given = {"masks": images[:, 1] // 20, "sizes": torch.tensor([[50, 230], [31, 47]] * 6)}
    floats, masks = pba.Augment(policy, 0)(images / 255, **given)
    results = []
    for backend in ("cpu", "torch", "triton"):
        monkeypatch.setenv("PBA_BACKEND", backend)
        results.append(pba.Augment(policy, 0)(images, **given))
    assert all(map(torch.equal, results[0] * 2, results[1] + results[2]))
    assert ((results[0][0] - 255 * floats).abs() > 1).float().mean() < 0.01  # the fill's edge
    assert (results[0][1] != masks).float().mean() < 0.001


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from([torch.uint8, torch.float32]))
def test_masks_boxes_and_points_stay_on_their_object_under_elastic(seed, dtype):
    mask = torch.zeros(80, 100, dtype=torch.uint8)
    mask[28:52, 35:65] = 1
    image = torch.stack([mask, 0 * mask, 0 * mask]).to(dtype)
    image[1, 39:42, 44:47] = 1
    image = image * 255 if dtype == torch.uint8 else image
    policy = pba.Policy(elastic=0.1, share=1, mirror=True, shift=0.1)
    targets = {"boxes": torch.tensor([[35.0, 28, 65, 52]]), "keypoints": torch.tensor([[45.0, 40]])}
    found, moved, boxes, points = pba.Augment(policy, seed, fill=0)(image, masks=mask, **targets)
    assert ((found[0] > found.max() / 2) != moved).float().mean() < 0.003
    ys, xs = moved.nonzero().T
    around = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    assert boxes[0].tolist() == pytest.approx(list(map(int, around)), abs=1.5)
    assert points[0].tolist() == pytest.approx(
        ndimage.center_of_mass(found[1].numpy())[::-1], abs=0.3
    )


_AS_IN_8_BITS = {
    **{
        name: pba.Policy(share=1).with_level(name, knob.usual or 0.3)
        for name, knob in KNOBS.items()
        if knob.usual is not None and name not in ("elastic", "mosaic", "noise", "trivial")
    },
    **{name: pba.Policy(slots=[(name, 1, 3)]) for name in OPERATIONS},
}


@pytest.mark.parametrize("name", _AS_IN_8_BITS)
def test_floats_get_what_8_bits_get_from_the_same_seed(name):
    pixels = (255 * smooth(24, 3, 40, 40)).round().byte()
    wanted = pba.Augment(_AS_IN_8_BITS[name], seed=3)(pixels).float()
    found = 255 * pba.Augment(_AS_IN_8_BITS[name], seed=3)(pixels / 255)
    gap = (found - wanted).abs().mean()
    # In 8 bits these take the nearest pixel, and Equalize rounds its step to whole pixels.
    assert gap < {"Equalize": 5, "Rotate": 3, "ShearX": 3, "ShearY": 3}.get(name, 0.6)
    assert gap < (wanted - pixels).abs().mean() or name in ("blur", "defocus", "Sharpness")


def test_noise_has_its_deviation_and_follows_a_dim_16_bit_image():
    policy = pba.Policy(noise=0.1, share=1)
    image = torch.full((40, 3, 32, 32), 2000.0)
    image[..., 0, 0] = 4000
    found = pba.Augment(policy, seed=0)(image.to(torch.uint16)).float() / 4000
    wanted = pba.Augment(policy, seed=0)((image * 255 / 4000).byte()) / 255
    found, wanted = (each[..., 1:, :].flatten(1).std(1).tolist() for each in (found, wanted))
    assert found == pytest.approx(wanted, rel=0.06, abs=0.002)


def test_a_dim_image_keeps_its_levels():
    dim = torch.arange(4096.0).view(1, 1, 64, 64) / 200_000
    policy = pba.Policy(mirror=True, brightness=0.3, contrast=0.2, gamma=0.3, share=1)
    assert len(pba.Augment(policy, seed=0)(dim).unique()) > 3600
    deep = (dim * 200_000).to(torch.uint16)
    filled = pba.Augment(pba.Policy(cutout=0.5), seed=0)(deep).int()
    assert filled.max() <= 4095 and filled.flatten().mode().values in (2047, 2048)


def test_each_band_gets_its_own_gain_and_its_own_normalisation():
    bands = torch.full((500, 6, 8, 8), 0.5)
    gains = 2 * pba.Augment(pba.Policy(band_gain=0.2, share=1), seed=0)(bands)[..., 0, 0]
    assert (gains.min(), gains.max()) == pytest.approx((0.8, 1.2), abs=0.01)
    assert (gains.T.corrcoef() - torch.eye(6)).abs().max() < 0.15
    means = [0.1 * band for band in range(6)]
    found = pba.Augment("none", mean=means, std=0.5)((bands[:1] * 65535).to(torch.uint16))
    assert found[0, :, 0, 0].tolist() == pytest.approx([1 - 2 * mean for mean in means], abs=1e-4)
    with pytest.raises(pba.PBAError, match="mean has 3 numbers, for images of 6"):
        pba.Augment("none", mean=means[:3], std=0.5)(bands)


def test_values_beyond_0_and_1_and_pixels_without_data_survive():
    scan = 4 * random(8, 2, 6, 7, 8) - 1
    scan[:, :, 0, 0, 0] = torch.nan
    policy = pba.Policy(brightness=0.01, contrast=0.01, gamma=0.01, defocus=0.001, share=0.5)
    found = pba.Augment(policy, seed=0)(scan)
    assert found.isnan().equal(scan.isnan())
    assert (found - scan).nan_to_num().abs().max() < 0.1


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float32])
def test_padded_volumes_come_out_as_they_would_alone(dtype):
    sizes = [(5, 8, 6), (7, 6, 6), (5, 8, 6)]
    samples = [(random(2, *s, dtype=dtype), random(*s, dtype=torch.uint8).long()) for s in sizes]
    policy = MOVES.with_level("noise", 0.1).with_level("contrast", 0.3).with_level("cutout", 0.3)
    batch = pba.pad_collate(samples, fill=1, transforms=[pba.Augment(policy, seed=0)])
    alone = pba.Augment(policy, seed=0)
    for n, (volume, mask) in enumerate(samples):
        wanted, wanted_mask = alone(volume[None], masks=mask[None])
        own = (..., *map(slice, sizes[n]))
        assert batch.images[n][own].float().equal(wanted[0].float())
        assert batch.labels[n][own].equal(wanted_mask[0])
    assert (batch.images.float().movedim(1, 0)[:, ~batch.mask] == 1).all()
    assert (batch.labels[~batch.mask] == -1).all()


def test_arrays_have_their_channels_last():
    volumes, masks = random(3, 2, 4, 6, 7), random(3, 2, 4, 6, 7, dtype=torch.uint8)
    wanted = pba.Augment(MOVES, seed=0)(volumes, masks=masks)
    arrays = [each.movedim(1, -1).numpy() for each in (volumes, masks)]
    found = pba.Augment(MOVES, seed=0)(arrays[0], masks=arrays[1])
    for array, tensor in zip(found, wanted, strict=True):
        assert array == pytest.approx(tensor.movedim(1, -1).numpy(), abs=1e-6)


@pytest.mark.parametrize("shape", [(2, 5, 9, 9), (2, 1, 4, 9, 9)])
def test_knobs_for_colours_are_refused_by_name_and_named_policies_say_what_they_drop(shape):
    images = random(*shape)
    for name in set(RGB_KNOBS) - {"borrow"}:
        with pytest.raises(pba.PBAError, match=f"has {name}, which cannot"):
            pba.Augment(pba.Policy().with_level(name, 0.1))(images)
    with pytest.warns(UserWarning, match="`colour` goes without saturation and hue"):
        found = pba.Augment("colour", seed=0)(images)
    rest = pba.Policy(brightness=0.3, contrast=0.3, share=0.8)
    assert found.numpy() == pytest.approx(pba.Augment(rest, seed=0)(images).numpy(), abs=1e-3)
    assert pba.Augment("trivial", seed=0)(images.repeat_interleave(100, 0)).isfinite().all()


@pytest.mark.parametrize(
    "images", [random(32, 40, 3), random(2, 32, 32, 12), random(12, 32, 32).numpy()]
)
def test_channels_at_the_wrong_end_are_not_taken_for_bands(images):
    with pytest.raises(pba.PBAError, match="but the shape is"):
        pba.Augment("mild")(images)


def test_an_older_schedule_keeps_its_own_operation_called_elastic(tmp_path):
    def elastic(images, strength):
        return 255 - images

    stages = [{"start": 0, "policy": {"operations": [["elastic", 1, 1]]}}]
    document = {"format": "pba-schedule", "version": 3, "epochs": 1, "stages": stages}
    (tmp_path / "schedule.json").write_text(json.dumps(document))
    images = random(2, 3, 8, 8, dtype=torch.uint8)
    assert pba.Augment(tmp_path, operations=[elastic])(images).equal(255 - images)


def test_only_masks_follow_a_volume():
    volumes = random(2, 1, 8, 8, 8)
    with pytest.raises(pba.PBAError, match="Only masks"):
        pba.Augment("mild")(volumes, boxes=torch.tensor([[[1.0, 1, 4, 4]]] * 2))
    with pytest.raises(pba.PBAError, match="as masks="):
        pba.Augment("mild")(volumes, volumes[:, 0].long())
