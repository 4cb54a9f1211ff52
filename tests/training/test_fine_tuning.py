"""--pretrained: the weights, the linear probe that the head starts from, and the rate."""

import json
from dataclasses import replace

import numpy as np
import pytest
import task_data
import torch
from folders import make_folder, splits
from runs import record
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

import pba
from pba.data.catalog import build_catalog
from pba.tasks.classification import Classes, Classification
from pba.training import probe
from pba.training.job import plan_job
from pba.training.trainer import Trainer

SMALL = {"model": "networks:published", "pretrained": True, "image_size": 16}


def learning_of(classes):
    return Classification(Classes(list(classes))).learning("compact")


@pytest.fixture
def photos(tmp_path):
    return make_folder(tmp_path / "photos", splits())


def job_for(data, **settings):
    config = pba.TrainConfig(data=data, **SMALL | settings)
    return plan_job(config, build_catalog(config), "cpu", threads=1)


@pytest.mark.parametrize("has_bias", [True, False])
def test_the_probe_is_scikit_learns_logistic_regression(monkeypatch, has_bias):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    features = 5 + 40 * (rng.normal(size=(3, 12))[labels] / 2 + rng.normal(size=(200, 12)))
    monkeypatch.setattr(probe, "_SPREADS", (2.0,))
    inputs = torch.tensor(features, dtype=torch.float32)
    head = probe.fitted_head(learning_of("abc"), inputs, torch.tensor(labels), has_bias)

    centred = features - has_bias * features.mean(0)
    scaled = centred / np.sqrt(np.square(centred).sum(1).mean())
    theirs = LogisticRegression(C=4, fit_intercept=has_bias, tol=1e-8).fit(scaled, labels)
    ours = head(inputs).softmax(1).detach()
    np.testing.assert_allclose(ours, theirs.predict_proba(scaled), atol=2e-3)


def test_the_probe_is_as_sure_as_the_features_allow():
    generator = torch.Generator().manual_seed(0)
    labels, noise = torch.arange(200) % 2, torch.randn(400, 100, generator=generator)

    def confidence(signal):
        features = noise + signal * labels.repeat(2)[:, None]
        head = probe.fitted_head(learning_of("ab"), features[:200], labels, True)
        return head(features[200:]).softmax(1).amax(1).mean()

    assert confidence(0) < 0.55
    assert confidence(2) > 0.99


@pytest.mark.parametrize("make", [None, task_data.tagged, task_data.measured])
def test_a_training_starts_from_the_probe_and_from_untouched_weights(tmp_path, photos, make):
    job, losses, states = job_for(make(tmp_path / "data") if make else photos), {}, {}
    for head in ("probe", "random"):
        trainer = Trainer(replace(job, recipe=replace(job.recipe, head=head)))
        trainer.reset(1)
        states[head] = {key: tensor.clone() for key, tensor in trainer.state().items()}
        trainer.model[1].running_mean = trainer.model[1].running_var = None  # as in a step
        losses[head] = job.task.scoring.scores(trainer.evaluate("train")).loss
    assert job.recipe.head == "probe"
    assert losses["probe"] < 0.9 * losses["random"]
    changed = {key for key, t in states["probe"].items() if not t.equal(states["random"][key])}
    assert changed == {"model.6.weight", "model.6.bias"}


def test_a_probe_depends_on_its_seed_and_not_on_what_trained_before(photos):
    used, new = Trainer(job_for(photos)), Trainer(job_for(photos))
    for seed in (1, 2, 2):
        used.reset(seed)
        used.model[0].weight.data += 1
    new.reset(2)
    assert used.model[-1].weight.equal(new.model[-1].weight)


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({}, 0.002),
        ({"model": "networks:published_larger"}, 0.02),
        ({"model": "networks:published_without_batch_norm"}, 2e-5),
        ({"model": "networks:published_without_batch_norm", "head": "random"}, 1e-4),
        ({"lr": 0.3}, 0.3),
        ({"optimizer": "sgd"}, 0.01),
    ],
)
def test_the_rate_follows_the_size_of_the_weights(photos, settings, rate):
    assert job_for(photos, **settings).recipe.lr == rate


def test_a_run_begun_without_a_probe_goes_on_without_one(photos, tmp_path):
    def train(out, **settings):
        settings |= {"data": photos, "schedule": "none", "epochs": 2, "out": tmp_path / out}
        pba.train(pba.TrainConfig(**SMALL, **settings))
        return record(tmp_path / out)["curve"]

    before = train("old", head="random")
    begun = record(tmp_path / "old", "run")
    del begun["asked"]["head"], begun["asked"]["task"], begun["planned"]["head"]
    begun["version"] = 1
    (tmp_path / "old/run.json").write_text(json.dumps(begun))
    (tmp_path / "old/summary.json").unlink()
    assert train("old") == before != train("new")


def test_pretrained_weights_bring_their_normalisation(photos, tmp_path):
    import timm

    try:
        published = timm.create_model("resnet18.a1_in1k", pretrained=True)
    except Exception as error:
        pytest.skip(f"cannot download the network: {error}")
    settings = {"schedule": "none", "pretrained": True, "epochs": 1, "image_size": 32}
    out = pba.train(pba.TrainConfig(data=photos, **settings, out=tmp_path / "run")).out
    assert pba.load_model(out).mean == (0.485, 0.456, 0.406)
    assert record(out, "run")["planned"].items() >= {"head": "probe", "lr": 0.005}.items()
    tuned = load_file(out / "model.safetensors")["conv1.weight"]
    assert 0 < (tuned - published.conv1.weight).abs().max() < 0.03
