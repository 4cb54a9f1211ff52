"""What is done only for speed gives what the general way gives, which is the torch back end's."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pba
from pba.augment.engine import backends

MOVERS = [(name, 0.6, 7) for name in ("Rotate", "ShearX", "TranslateY", "Cutout")]
POLICIES = st.builds(
    pba.Policy,
    slots=st.sampled_from([(), MOVERS]),
    rotate=st.sampled_from([0, 20, 180]),
    zoom=st.sampled_from([1, 0.4]),
    shift=st.sampled_from([0, 0.3]),
    cutout=st.sampled_from([0, 0.7]),
    brightness=st.sampled_from([0, 0.4]),
    hue=st.sampled_from([0, 0.2]),
    blur=st.sampled_from([0, 1]),
    noise=st.sampled_from([0, 0.1]),
    gamma=st.sampled_from([0, 0, 0.5]),
    mirror=st.booleans(),
    turn=st.booleans(),
    reflect=st.booleans(),
    ellipse=st.booleans(),
)
SIZES = st.sampled_from([(1, 1), (9, 3), (32, 32), (50, 50), (21, 70)])


def on_both(call):
    results = []
    for name in ("cpu", "torch"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PBA_BACKEND", name)
            results.append(call())
    return results


def boxes_in(size, count, rng):
    """Some reach out of the image."""
    low = rng.uniform(-0.1, 0.8, (count, 2)) * size[::-1]
    return np.hstack([low, low + 2 + rng.uniform(0, 0.5, (count, 2)) * size[::-1]])


@given(POLICIES, SIZES, st.data())
def test_a_single_image_with_its_targets(policy, size, data):
    rng = np.random.default_rng(0)
    as_tensor = data.draw(st.booleans())
    channels = data.draw(st.sampled_from([(), (1,), (3,), (3,)]))
    shape = channels + size if as_tensor else size + channels
    arrays = {"images": rng.integers(256, size=shape, dtype=np.uint8)}
    arrays["images"].flags.writeable = as_tensor or data.draw(st.booleans())
    if data.draw(st.booleans()):
        dtype = data.draw(st.sampled_from(["uint8", "int64", "float32"]))
        arrays["masks"] = rng.integers(9, size=size).astype(dtype)
    if data.draw(st.booleans()):
        arrays["boxes"] = boxes_in(size, data.draw(st.integers(0, 5)), rng).astype(np.float32)
    if as_tensor:
        arrays = {name: torch.from_numpy(array) for name, array in arrays.items()}
    normalisation = data.draw(st.sampled_from([{}, {"mean": 0.4, "std": 0.2}]))

    def several_calls():
        augment = pba.Augment(policy, seed=0, mask_fill=255, min_visibility=0.3, **normalisation)
        targets = {name: value for name, value in arrays.items() if name != "images"}
        return [augment(arrays["images"], **targets) for _ in range(4)]

    short, general = on_both(several_calls)
    torch.testing.assert_close(short, general, atol=1e-4, rtol=0)
    assert list(map(type, short)) == list(map(type, general))


@given(POLICIES, st.sampled_from([0, 0.5]))
def test_boxes_and_points_of_a_padded_batch(policy, min_visibility):
    rng = np.random.default_rng(1)
    sizes = [(40, 40), (25, 48), (33, 17)] * 3
    boxes = [boxes_in(size, 12, rng) for size in sizes]
    images = torch.from_numpy(rng.integers(256, size=(9, 3, 40, 48), dtype=np.uint8))
    targets = {"boxes": boxes, "keypoints": [own[:, :2] for own in boxes]}

    def call():
        augment = pba.Augment(policy, seed=0, min_visibility=min_visibility)
        return augment(images, torch.tensor(sizes), **targets)

    torch.testing.assert_close(*on_both(call), atol=1e-9, rtol=0)


def test_the_calls_of_a_data_set_take_the_short_way(monkeypatch):
    monkeypatch.setenv("PBA_BACKEND", "cpu")
    monkeypatch.setattr("pba.augment.module.Call", None)
    image = np.zeros((8, 8, 3), np.uint8)
    augment = pba.Augment(pba.Policy(invert=1), seed=0)
    assert augment(image).min() == 255
    assert augment(torch.zeros(3, 8, 8, dtype=torch.uint8)).min() == 255
    moved = augment(image=image, mask=np.ones((8, 8), np.uint8), bboxes=[[1, 2, 5, 6, "cat"]])
    assert moved["bboxes"] == [[1, 2, 5, 6, "cat"]]
    assert moved["mask"].all()


@pytest.mark.parametrize("broken", ["cpu.kernel", "cpu.coordinate_kernels"])
@pytest.mark.parametrize("batch_axes", [(), (1,)])
def test_a_failure_falls_back_with_one_warning_and_loses_no_draw(monkeypatch, broken, batch_axes):
    image = torch.arange(3 * 20 * 20).view(*batch_axes, 3, 20, 20).byte()
    boxes = torch.tensor([4.0, 4, 15, 12]).view(*batch_axes, 1, 4)

    def calls():
        augment = pba.Augment("mild", seed=0)
        return [augment(image, boxes=boxes) for _ in range(3)]

    _, wanted = on_both(calls)
    monkeypatch.delenv("PBA_BACKEND", raising=False)
    monkeypatch.setattr(backends, "_chosen", {backends.CPU: backends.NUMBA})
    module = backends.module
    monkeypatch.setattr(backends, "module", lambda name: None if name == broken else module(name))
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.testing.assert_close(calls(), wanted)
    is_used = broken != "cpu.kernel" or not batch_axes
    assert ["Numba kernel failed" in str(each.message) for each in caught] == [True] * is_used
