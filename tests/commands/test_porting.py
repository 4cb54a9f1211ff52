"""Schedules as files for other libraries."""

import random
import runpy

import numpy as np
import pytest
import torch
import yaml
from task_data import scene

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
            ours = mean_change(pba.Augment(policy)(IMAGE.expand(500, -1, -1, -1)))
            count = 400 if policy.trivial else 80  # its operations differ tenfold
            ratios[name] = mean_change(draws(transform(0, 1), library, count)) / ours
    assert len(ratios) >= len(POLICIES) - 5
    assert {name: ratio for name, ratio in ratios.items() if not 0.6 < ratio < 1.5} == {}


@pytest.mark.parametrize("library", LIBRARIES)
def test_stages_stretch_and_sizes_stay(library, tmp_path):
    everything = pba.Policy.from_vector(np.random.default_rng(0).integers(10, size=60))
    for name, knob in SEARCHED_KNOBS.items():
        everything = everything.with_level(name, knob.usual or 0.5)
    stages = [(0, pba.Policy(invert=1)), (3, everything), (7, pba.Policy())]
    schedule = pba.Schedule(10, stages, {"model": '"""\nraise SystemExit'})
    transform, text = loaded(schedule, library, tmp_path)
    oblong = IMAGE[:, :21]
    assert draws(transform(5, 20), library, 1, oblong).equal(255 - oblong[None])
    assert draws(transform(6, 20), library, 40, oblong).shape == (40, *oblong.shape)
    assert draws(transform(14, 20), library, 1, oblong).equal(oblong[None])
    assert "mosaic is left out" in text
    assert Rival(transform, "exported").at(5, 20)(Sample(oblong)).image.equal(255 - oblong)


def test_ultralytics_and_what_is_never_overwritten(tmp_path, capsys):
    words = ["export", "yolo", "--to", "ultralytics", "--out", str(tmp_path / "y.yaml")]
    assert main(words) == main(words) == 0
    settings = yaml.safe_load((tmp_path / "y.yaml").read_text())
    usual = {"hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4, "translate": 0.1, "scale": 0.5}
    usual |= {"fliplr": 0.5, "flipud": 0, "mosaic": 1, "close_mosaic": 10, "epochs": 100}
    assert settings.items() >= usual.items()
    assert "differs" not in capsys.readouterr().err
    words[1] = "robust"
    assert main(words) == 0
    assert "tint is left out" in capsys.readouterr().err
    (tmp_path / "y.yaml").write_text("mine: 1")
    assert main(words) == 2
