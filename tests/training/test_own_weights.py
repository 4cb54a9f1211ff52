"""The user's model and weights, in our trainer."""

import pickle
import shutil
from functools import partial
from types import SimpleNamespace

import pytest
import timm
import torch
from folders import make_folder, splits
from networks import tiny
from ray import cloudpickle
from runs import record
from safetensors.torch import load_file, save_file
from task_data import scenes

import pba
from pba.core import importing
from pba.data.catalog import build_catalog
from pba.training.job import plan_job


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_folder(tmp_path / "data", splits())

    def train(out, **settings):
        usual = {"data": "data", "schedule": "none", "epochs": 1, "out": out}
        return pba.train(pba.TrainConfig(**usual | settings))

    return train


class Published(torch.nn.Module):
    input_mean = (0.1, 0.2, 0.3)
    input_std = 0.5

    def __init__(self, num_classes, make=tiny):
        super().__init__()
        self.network = make(num_classes)

    def forward(self, images):
        return SimpleNamespace(logits=self.network(images))


def test_a_function_with_logits_and_a_stated_normalisation(train):
    run = train("run", model=lambda num_classes: Published(num_classes))
    model = pba.load_model(run.out, model=Published)
    assert (model.mean, model.std) == (pytest.approx((0.1, 0.2, 0.3)), (0.5,) * 3)
    assert pba.evaluate(run.out, "data").error == run.test_error
    with pytest.raises(pba.PBAError, match="--model was"):
        train("run", model=lambda num_classes: tiny(num_classes))
    with pytest.raises(pba.PBAError, match="Give a function"):
        train("other", model=tiny(2))


def test_coarse_logits_serve_for_masks(train, tmp_path):
    model = partial(Published, make=lambda classes: torch.nn.Conv2d(3, classes, 4, 4))
    run = train("run", data=scenes(tmp_path / "scenes"), model=model, epochs=30, lr=0.05)
    assert run.test_error < 0.4


def test_a_function_travels_to_the_workers_with_its_job(train, monkeypatch):
    config = pba.TrainConfig(data="data", model=lambda num_classes: tiny(num_classes))
    sent = cloudpickle.dumps(plan_job(config, build_catalog(config), "cpu", 1))
    monkeypatch.setattr(importing, "_handed_over", {})
    assert pickle.loads(sent).learning.model()[-1].out_features == 2


def test_a_folder_of_timms(train, tmp_path):
    published = timm.create_model("test_resnet", pretrained_cfg_overlay={"mean": (0.3,) * 3})
    timm.models._hub.save_for_hf(published, tmp_path / "saved", safe_serialization=True)
    run = train("run", model="timm:local-dir:saved", pretrained=True, lr=1e-9, image_size=32)
    model = pba.load_model(run.out)
    assert model.mean == (0.3,) * 3
    torch.testing.assert_close(model.network.conv1[0].weight, published.conv1[0].weight)
    for name in ("report.html", "schedule.json"):
        assert str(tmp_path) not in (run.out / name).read_text()


def test_weights_from_a_file_and_what_does_not_fit(train, tmp_path, capsys):
    theirs = {f"module.{key}": tensor for key, tensor in tiny(5).state_dict().items()}
    save_file(theirs | {"module.extra": torch.ones(1)}, "theirs.safetensors")
    settings = {"weights": "theirs.safetensors", "model": "networks:tiny", "lr": 1e-9}
    run = train("run", **settings)
    said = capsys.readouterr().err
    assert "Of another shape: 6.weight (5x8 for 2x8), 6.bias (5 for 2)." in said
    assert "Not in the network: extra." in said
    ours = load_file(run.out / "model.safetensors")
    torch.testing.assert_close(ours["0.weight"], theirs["module.0.weight"])

    save_file(tiny(5).state_dict(), "theirs.safetensors")
    torch.save(theirs, "theirs.pt")
    for out, changes, words in [
        ("run", {}, "The weights changed"),
        ("a", {"model": "compact"}, "are not those of compact"),
        ("b", {"model": None}, "Say with --model"),
        ("c", {"weights": "theirs.pt"}, "no safetensors file"),
        ("d", {"weights": "absent"}, "there is no file"),
    ]:
        with pytest.raises(pba.PBAError, match=words):
            train(out, **settings | changes)


def test_weights_from_a_run_bring_its_network_and_keep_its_images_out_of_the_scores(
    train, tmp_path
):
    first = train("first", image_size=24)
    more = make_folder(tmp_path / "more", splits(classes="cd"))
    for split in ("val", "test"):
        shutil.copy(tmp_path / f"data/train/a/{len(split)}.png", more / split / "c/known.png")
    second = train("second", data=more, weights=first.out, lr=1e-9)
    before, after = (pba.load_model(run.out) for run in (first, second))
    assert (after.image_size, after.mean, after.classes) == ((24, 24), before.mean, ["c", "d"])
    torch.testing.assert_close(next(after.parameters()), next(before.parameters()))
    assert record(second.out)["splits"] == {"train": 16, "val": 8, "test": 8}
