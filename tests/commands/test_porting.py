"""Schedules as files for other libraries."""

import random
import runpy

import albumentations as A
import numpy as np
import pytest
import torch
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from task_data import scene
from torchvision import tv_tensors

import pba
from pba.augment.interop.pipelines import Sample
from pba.cli.main import main
from pba.policy.knobs import SEARCHED_KNOBS
from pba.policy.operations import OPERATIONS
from pba.training.rivals import Rival

IMAGE = pba.to_tensor(scene(3, (32, 32))[0])
LIBRARIES = ["torchvision", "albumentations"]


def loaded(schedule, library, tmp_path):
    path = pba.export(schedule, tmp_path / "policy.py", to=library)
    assert "import pba" not in path.read_text()
    return runpy.run_path(str(path))["transform"], path.read_text()


def draws(pipeline, library, count, image=IMAGE):
    torch.manual_seed(0)
    random.seed(0)
    if library == "torchvision":
        return torch.stack([pipeline(pba.to_pil(image)) for _ in range(count)])
    pipeline.set_random_seed(0)
    array = image.permute(1, 2, 0).contiguous().numpy()
    found = [pipeline(image=array)["image"] for _ in range(count)]
    return torch.tensor(np.array(found)).permute(0, 3, 1, 2)


def mean_change(images):
    return float((images.float() - IMAGE).abs().mean())


POLICIES = {
    **{
        name: pba.Policy(share=1).with_level(name, knob.usual if name != "grey" else 0.5)
        for name, knob in SEARCHED_KNOBS.items()
        if knob.usual
    },
    **{name: pba.Policy(slots=[(name, 1, 7)]) for name in OPERATIONS if name != "Sharpness"},
    "reflect": pba.Policy(rotate=40, shift=0.2, reflect=True),
    "some trivial": pba.Policy(trivial=1, trivial_excludes=["TranslateX", "TranslateY"]),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_knob_changes_images_about_as_much_as_ours_or_is_listed(library, tmp_path):
    ratios = {}
    for name, policy in POLICIES.items():
        transform, text = loaded(policy, library, tmp_path)
        if f"- {name} is left out." not in text:
            ours = mean_change(pba.Augment(policy, seed=0)(IMAGE.expand(500, -1, -1, -1)))
            count = 400 if policy.trivial else 80  # its operations differ tenfold
            ratios[name] = mean_change(draws(transform(0, 1), library, count)) / ours
    assert len(ratios) >= len(POLICIES) - 5
    assert {name: ratio for name, ratio in ratios.items() if not 0.6 < ratio < 1.5} == {}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("knob", [{"defocus": 0.1}, {"vignetting": 1.5}])
def test_a_sites_lens_gives_our_pixels_on_average(knob, library, tmp_path):
    policy = pba.Policy(**knob, share=1)
    transform, text = loaded(policy, library, tmp_path)
    ours = pba.Augment(policy, seed=0)(IMAGE.expand(2000, -1, -1, -1)).float().mean(0)
    theirs = draws(transform(0, 1), library, 300).float().mean(0)
    assert "left out" not in text
    assert (theirs - ours).abs().mean() < 0.15 * (IMAGE - ours).abs().mean()


@pytest.mark.parametrize("library", LIBRARIES)
def test_borrowed_colours_are_ours(library, tmp_path):
    palette = [
        [120, 110, 100, 50, 40, 30, 0.8, 0.5, 0.6],
        [90, 120, 160, 30, 35, 45, 0.7, 0.2, 0.5],
    ]
    policy = pba.Policy(borrow=1, palette=palette)
    transform, _ = loaded(policy, library, tmp_path)
    ours = pba.Augment(policy)(IMAGE)
    assert mean_change(ours) > 10
    assert (draws(transform(0, 1), library, 1).int() - ours).abs().max() <= 1


@pytest.mark.parametrize("library", LIBRARIES)
def test_stages_stretch_and_sizes_stay(library, tmp_path):
    everything = pba.Policy.from_vector(np.random.default_rng(0).integers(10, size=60))
    for name, knob in SEARCHED_KNOBS.items():
        everything = everything.with_level(name, knob.usual or 0.2)
    everything = everything.with_level("vignetting", 0.5)
    stages = [(0, pba.Policy(invert=1)), (3, everything), (7, pba.Policy())]
    schedule = pba.Schedule(10, stages, {"model": '"""\nraise SystemExit'})
    transform, text = loaded(schedule, library, tmp_path)
    oblong = IMAGE[:, :21]
    assert draws(transform(5, 20), library, 1, oblong).equal(255 - oblong[None])
    assert draws(transform(6, 20), library, 40, oblong).shape == (40, *oblong.shape)
    assert draws(transform(14, 20), library, 1, oblong).equal(oblong[None])
    assert all(f"{name} is left out" in text for name in ("mosaic", "elastic", "band_gain"))
    assert Rival(transform, "exported").at(5, 20)(Sample(oblong)).image.equal(255 - oblong)


def test_ultralytics_and_what_is_never_overwritten(tmp_path, capsys):
    words = ["export", "yolo", "--to", "ultralytics", "--out", str(tmp_path / "y.yaml")]
    assert main(words) == main(words) == 0
    found = yaml.safe_load((tmp_path / "y.yaml").read_text())
    usual = {"hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4, "translate": 0.1, "scale": 0.3333}
    usual |= {"fliplr": 0.5, "flipud": 0, "mosaic": 1, "close_mosaic": 10, "epochs": 100}
    assert found.items() >= usual.items()
    assert "scale enlarges up to 1.33 times, not 1.50" in capsys.readouterr().err
    words[1] = "robust"
    assert main(words) == 0
    assert "tint is left out" in capsys.readouterr().err
    (tmp_path / "y.yaml").write_text("mine: 1")
    assert main(words) == 2


def outcomes(images, original):
    """How much the pixels change on average, and how much the brightness does."""
    changes = images.float() - original
    return float(changes.abs().mean()), float(changes.mean())


EXPRESSED = ["cutout", "shift", "rotate", "scale", "brightness", "contrast", "gamma", "jpeg"]


@pytest.mark.parametrize("library", LIBRARIES)
@settings(max_examples=12)
@given(
    knob=st.sampled_from(EXPRESSED),
    strength=st.floats(0.3, 0.9),
    size=st.sampled_from([(32, 32), (24, 96), (64, 24)]),
)
def test_an_export_does_what_the_engine_does_at_any_level_and_shape(
    library, tmp_path_factory, knob, strength, size
):
    level = {"rotate": 40 * strength, "shift": strength / 3}.get(knob, strength)
    policy = pba.Policy(share=1).with_level(knob, level)
    transform, text = loaded(policy, library, tmp_path_factory.mktemp("port"))
    assume(f"- {knob} " not in text)
    image = pba.to_tensor(scene(3, size)[0])
    ours = outcomes(pba.Augment(policy, seed=0)(image.expand(600, -1, -1, -1)), image)
    theirs = outcomes(draws(transform(0, 1), library, 500, image), image)
    assert theirs[0] == pytest.approx(ours[0], rel=0.25)
    assert theirs[1] == pytest.approx(ours[1], abs=0.3 * ours[0])


@pytest.mark.parametrize("library", LIBRARIES)
def test_exports_move_boxes_and_masks_without_reflecting_them(library, tmp_path):
    policy = pba.Policy(shift=0.2, rotate=5, reflect=True, share=1)
    path = pba.export(policy, tmp_path / "policy.py", to=library)
    path.write_text(path.read_text().replace("MASK_FILL = 0", "MASK_FILL = 255"))
    code = runpy.run_path(str(path))
    image = np.zeros((32, 32, 3), np.uint8)
    image[8:20, 2:14] = 255
    mask = np.full((32, 32), 3, np.uint8)
    values = set()
    for _ in range(10):
        if library == "torchvision":
            boxes = tv_tensors.BoundingBoxes(
                [[2.0, 8, 14, 20]], format="XYXY", canvas_size=(32, 32)
            )
            pixels, boxes, moved = code["transform"](0)(image, boxes, tv_tensors.Mask(mask))
        else:
            steps = code["transform"](0).transforms
            pipeline = code["Compose"](steps, A.BboxParams("pascal_voc"))
            found = pipeline(image=image, bboxes=[[2, 8, 14, 20]], mask=mask)
            pixels, boxes, moved = pba.to_tensor(found["image"]), found["bboxes"], found["mask"]
        (box,) = boxes
        ys, xs = np.nonzero(np.asarray(pixels[0]) > 200)
        assert np.allclose(box, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=2.5)
        values |= set(np.unique(moved).tolist())
    assert values == {3, 255}


def test_workers_draw_differently_from_an_albumentations_export(tmp_path):
    pipeline = loaded("trivial-zoom", "albumentations", tmp_path)[0](0, 1)
    array = IMAGE.permute(1, 2, 0).contiguous().numpy()
    loader = torch.utils.data.DataLoader(
        range(4),
        num_workers=2,
        collate_fn=lambda _: pipeline(image=array)["image"].tobytes(),
        multiprocessing_context="fork",
    )
    assert len({*loader, *loader}) == 8


def test_ultralytics_gets_what_lies_between_the_trunk_and_the_finish(tmp_path):
    policies = [pba.Policy(shift=0.1), pba.Policy(hue=0.1, share=1), pba.Policy(hue=0.2, share=1)]
    stages = zip((0, 30, 55, 70), [*policies, policies[0]], strict=True)
    path = pba.export(pba.Schedule(100, list(stages)), tmp_path / "y.yaml", to="ultralytics")
    assert yaml.safe_load(path.read_text())["hsv_h"] == 0.1


def test_ultralytics_gets_early_mosaics_and_lists_what_it_cannot_say(tmp_path, capsys):
    stages = [(0, pba.Policy()), (10, pba.Policy(mosaic=0.5)), (40, pba.Policy())]
    path = pba.export(pba.Schedule(100, stages), tmp_path / "y.yaml", to="ultralytics")
    found = yaml.safe_load(path.read_text())
    assert (found["mosaic"], found["close_mosaic"]) == (0.5, 60)
    assert "mosaic is 0.5 in all epochs before 40" in capsys.readouterr().err
