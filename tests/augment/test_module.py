"""The public Augment module."""

import copy
import io
import pickle
import random

import numpy as np
import psutil
import pytest
import torch
from engine import START_METHODS
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

import pba
from pba.augment.engine import moving

BUSY = pba.Policy(zoom=0.3, slots=[("Rotate", 0.5, 9), ("Color", 0.5, 1)], shift=0.2, cutout=0.4)
INVERT_FROM_2 = pba.Schedule(4, [(0, pba.Policy()), (2, pba.Policy(slots=[("Invert", 1, 0)]))])
IMAGE = torch.randint(256, (3, 30, 40), generator=torch.Generator().manual_seed(0)).byte()
BATCH = IMAGE.repeat(16, 1, 1, 1)


def distinct(images):
    return len({image.numpy().tobytes() for image in images})


def test_each_image_seed_epoch_call_and_rank_has_its_own_draws(monkeypatch):
    augment = pba.Augment(BUSY, seed=0)
    outputs = [augment(BATCH), augment(BATCH), pba.Augment(BUSY, seed=1)(BATCH)]
    augment.set_epoch(1)
    outputs.append(augment(BATCH))
    assert torch.equal(pba.Augment(BUSY, seed=0)(BATCH), outputs[0])
    monkeypatch.setenv("RANK", "1")
    outputs.append(pba.Augment(BUSY, seed=0)(BATCH))
    assert distinct(torch.cat(outputs)) == 5 * 16


def test_draws_do_not_depend_on_batch_sizes():
    many = IMAGE[:, :4, :4].repeat(9000, 1, 1, 1)
    augment = pba.Augment(BUSY, seed=0)
    assert torch.equal(
        torch.cat([augment(part) for part in many.split(700)]), pba.Augment(BUSY, seed=0)(many)
    )


def test_global_random_state_is_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    pba.Augment(BUSY, seed=0)(BATCH)
    assert states() == before


def test_every_kind_comes_back_as_it_came_with_the_same_pixels():
    array = IMAGE.permute(1, 2, 0).numpy()
    for given in (
        IMAGE,
        IMAGE / 255,
        tv_tensors.Image(IMAGE),
        array,
        array / 255,
        Image.fromarray(array),
    ):
        got = pba.Augment(BUSY, seed=0)(given)
        assert type(got) is type(given)
        assert getattr(got, "dtype", None) == getattr(given, "dtype", None)
        assert np.shape(got) == np.shape(given)
        is_float = "float" in str(getattr(given, "dtype", ""))
        wanted = pba.Augment(BUSY, seed=0)(IMAGE[None] / 255 if is_float else IMAGE[None])[0]
        assert (pba.to_tensor(got).float() - wanted).abs().max() < 1e-3
    assert pba.Augment(BUSY, seed=0)(Image.new("L", (5, 7))).mode == "L"
    assert pba.Augment(BUSY, seed=0)(array[..., 0]).shape == (30, 40)
    assert pba.Augment(BUSY, seed=0)(BATCH[:0]).shape == (0, 3, 30, 40)


def test_a_list_of_different_sizes_equals_one_by_one():
    images = [IMAGE, IMAGE[:, :9, :9], IMAGE[:, :, :5]]
    alone = pba.Augment(BUSY, seed=0)
    for image, got in zip(images, pba.Augment(BUSY, seed=0)(images), strict=True):
        assert torch.equal(got, alone(image))
    mixed = pba.Augment(BUSY, seed=0)([pba.to_pil(IMAGE), IMAGE[:1]])
    assert (mixed[0].size, mixed[1].shape) == ((40, 30), (1, 30, 40))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a(BATCH.permute(0, 2, 3, 1)), "NCHW"),
        (lambda a: a(BATCH.float()), "0 to 1"),
        (lambda a: a(BATCH.long()), "ambiguous"),
        (lambda a: a(BATCH, sizes=[[31, 40]] * 16), "within"),
        (lambda a: a(BATCH, sizes=[30, 40]), "height, width"),
        (lambda a: a("photo.jpg"), "takes tensors"),
        (lambda a: a.set_epoch(3, epochs=3), "0 to 2"),
        (lambda a: pba.Augment(BUSY, seed=0, mean=(125, 122, 113), std=(1, 1, 1)), "mean"),
    ],
)
def test_bad_calls_are_explained(call, message):
    with pytest.raises(pba.PBAError, match=message):
        call(pba.Augment(BUSY, seed=0))


def test_small_images_of_a_list_are_not_padded_to_a_large_one(monkeypatch):
    shapes, apply_plan = [], moving.apply_plan
    monkeypatch.setattr(
        moving, "apply_plan", lambda given: shapes.append(given.images.shape) or apply_plan(given)
    )
    images = [IMAGE] * 15 + [IMAGE.repeat(1, 20, 20)] + [IMAGE] * 16
    got = pba.Augment(BUSY, seed=0)(images)
    assert len(shapes) <= 4
    assert sum(shape.numel() for shape in shapes) <= 2 * sum(image.numel() for image in images)
    alone = pba.Augment(BUSY, seed=0)
    assert all(torch.equal(each, alone(image)) for each, image in zip(got, images, strict=True))


def test_modules_hold_no_file_descriptors():
    before = psutil.Process().num_fds()
    modules = [pba.Augment(INVERT_FROM_2, seed=0) for _ in range(1000)]
    assert psutil.Process().num_fds() - before <= 8
    modules[1].set_epoch(3, 4)
    assert [each.policy == pba.Policy() for each in modules[:3]] == [True, False, True]


def test_a_module_built_in_inference_mode_works_outside_it():
    with torch.inference_mode():
        augment = pba.Augment(INVERT_FROM_2, seed=0, mean=0.123, std=1).eval()
        augment(BATCH)
    augment.set_epoch(3, 4)
    weight = torch.ones((), requires_grad=True)
    (weight * augment.train()(BATCH)).sum().backward()
    assert weight.grad != 0
    assert augment.policy == INVERT_FROM_2.at(3)


@pytest.mark.parametrize(("ink", "paper"), [(255, 0), (0, 255)])
def test_transparency_is_flattened_as_in_a_file(ink, paper, tmp_path):
    logo = Image.new("RGBA", (4, 4))
    logo.paste((ink, ink, ink, 255), (0, 0, 2, 4))
    logo.save(tmp_path / "logo.png")
    got = pba.to_tensor(pba.Augment("none", seed=0)(logo))
    assert got[0, 0].tolist() == [ink, ink, paper, paper]
    assert torch.equal(got, pba.ImageDataset(tmp_path)[0][0])


def test_eval_only_normalises():
    assert pba.Augment(BUSY, seed=0).eval()(BATCH) is BATCH
    mean, std = [0.1, 0.5, 0.6], [0.2, 0.3, 0.4]
    got = pba.Augment(BUSY, seed=0, mean=mean, std=std).eval()(BATCH)
    torch.testing.assert_close(got, v2.functional.normalize(BATCH / 255, mean, std))


def test_inside_compose_with_and_without_a_label():
    pipeline = v2.Compose(
        [v2.ToImage(), pba.Augment(BUSY, seed=0), v2.ToDtype(torch.float32, scale=True)]
    )
    reference = pba.Augment(BUSY, seed=0)
    torch.testing.assert_close(pipeline(pba.to_pil(IMAGE)), reference(IMAGE) / 255)
    image, label = pipeline(pba.to_pil(IMAGE), 7)
    torch.testing.assert_close(image, reference(IMAGE) / 255)
    assert label == 7


def test_pickles_and_state_dicts_keep_their_place():
    schedule = pba.Schedule(2, [(0, pba.Policy()), (1, BUSY)])
    augment = pba.Augment(schedule, seed=2**40 + 5)
    augment.set_epoch(6, epochs=10)
    augment(BATCH)
    file = io.BytesIO()
    torch.save(augment.state_dict(), file)
    restored = pba.Augment(schedule, seed=0)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    restored.set_epoch(6, epochs=10)
    twins = [restored, pickle.loads(pickle.dumps(augment)), copy.deepcopy(augment)]
    wanted = augment(BATCH)
    augment.set_epoch(0)
    assert distinct(wanted) == 16
    assert all(torch.equal(twin(BATCH), wanted) for twin in twins)


def test_a_pickle_names_nothing_of_the_engine():
    invert = pba.as_operation(v2.RandomInvert(0.5), "flicker")
    augment = pba.Augment(
        pba.Policy(gamma=1, operations=[("flicker", 1, 1)]), seed=0, operations=[invert]
    )
    augment(BATCH)
    stored = pickle.dumps(augment)
    assert b"pba.augment.engine" not in stored
    assert b"Clock" not in stored
    assert torch.equal(pickle.loads(stored)(BATCH), augment(BATCH))


def test_stages_need_the_runs_length_once():
    augment = pba.Augment(INVERT_FROM_2)
    with pytest.raises(pba.PBAError, match="epochs="):
        augment.set_epoch(0)
    augment.set_epoch(0, epochs=2)
    augment.set_epoch(1)
    assert augment.policy == INVERT_FROM_2.at(3)


class Repeated(Dataset):
    def __init__(self, augment):
        self.augment = augment

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.augment(IMAGE)


@pytest.mark.parametrize("context", START_METHODS)
@pytest.mark.slow
def test_set_epoch_reaches_persistent_workers(context):
    augment = pba.Augment(INVERT_FROM_2, seed=0)
    loader = DataLoader(
        Repeated(augment),
        3,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context=context,
    )
    inverted = []
    for epoch in range(4):
        augment.set_epoch(epoch, epochs=4)
        inverted.append(any(torch.equal(image, 255 - IMAGE) for batch in loader for image in batch))
    assert inverted == [False, False, True, True]


@pytest.mark.parametrize("persistent", [True, False])
def test_workers_never_repeat_draws_even_without_set_epoch(persistent):
    loader = DataLoader(
        Repeated(pba.Augment(BUSY, seed=0)), 3, num_workers=2, persistent_workers=persistent,
        generator=torch.Generator().manual_seed(0),
    )  # fmt: skip
    assert distinct(image for _ in range(3) for batch in loader for image in batch) == 36


STAGED = pba.Schedule(4, [(0, pba.Policy()), (2, pba.Policy(mirror=True))])


@pytest.mark.parametrize("images", [BATCH, BATCH[0]])
def test_stages_never_stay_in_the_first_for_lack_of_set_epoch(images):
    augment = pickle.loads(pickle.dumps(pba.Augment(STAGED)))
    augment.load_state_dict(pba.Augment(STAGED).state_dict())
    with pytest.raises(pba.PBAError, match="set_epoch"):
        augment(images)
    assert augment.eval()(images).equal(images)
    assert pba.Augment(STAGED, flatten=True)(images).shape == images.shape


def test_without_a_seed_two_modules_differ_and_torchs_seed_repeats_them():
    def two_draws():
        torch.manual_seed(5)
        return [pba.Augment("trivial")(BATCH) for _ in range(2)]

    first, second = two_draws()
    assert not first.equal(second)
    torch.testing.assert_close(two_draws(), [first, second])


def holder():
    augment = pba.Augment(STAGED, mean=0.5, std=0.25)
    augment.set_epoch(1, 4)
    return torch.nn.Sequential(augment, torch.nn.Conv2d(3, 2, 1))


def test_a_model_that_holds_it_exports_in_eval_mode_alone():
    model = holder()
    images = torch.rand(2, 3, 8, 8)
    with pytest.raises(pba.PBAError, match="eval"):
        torch.export.export(model, (images,))
    exported = torch.export.export(model.eval(), (images,)).module()
    others = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(exported(others), model(others))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_an_averaged_checkpoint_loads(dtype):
    first, second = (holder().state_dict() for _ in range(2))
    model = holder()
    model.load_state_dict({key: ((first[key] + second[key]) / 2).to(dtype) for key in first})
    assert model[0].policy == STAGED.at(1, 4)
    assert model(BATCH).isfinite().all()
