"""The trainer, train, compare, and using a trained model."""

import copy
import csv
import io
import re
import signal
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from folders import make_folder, splits
from networks import tiny
from runs import Command, curves, record
from torch.nn import functional as F

import pba
from pba.augment.engine import backends
from pba.cli.main import main
from pba.commands.glyphs import draw_glyphs
from pba.data.catalog import build_catalog
from pba.evolution.learner import Span, TrainingSpec
from pba.training.built_in_learner import BuiltInLearner
from pba.training.job import plan_job
from pba.training.recipe import plan_recipe
from pba.training.step import GraphedStep, Step, learning_rate
from pba.training.trainer import Trainer

TRIVIAL = TrainingSpec(pba.Schedule.load("trivial"), epochs=2, seed=0)


@pytest.fixture(scope="module")
def glyphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "glyphs"
    draw_glyphs(folder, {"train": 12, "val": 6, "test": 15})
    return folder


def job_for(data, device="cpu", **settings):
    config = pba.TrainConfig(data=data, **{"model": "networks:tiny", **settings})
    return plan_job(config, build_catalog(config), device, threads=1)


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_the_step_is_torchs_optimiser_with_clipping(glyphs, name):
    job = job_for(glyphs, optimizer=name, weight_decay=0.01)
    ours = tiny(4).eval()
    theirs = copy.deepcopy(ours)
    step = Step(ours, job)
    step.mixed = None
    if name == "sgd":
        optimizer = torch.optim.SGD(theirs.parameters(), 0.1, 0.9, weight_decay=0.01, nesterov=True)
    else:
        optimizer = torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0.01)
    images, labels = 100 * torch.randn(6, 3, 9, 9), torch.arange(6) % 4
    for _ in range(3):
        step(images, labels, 0.1)
        optimizer.zero_grad()
        F.cross_entropy(theirs(images), labels).backward()
        assert torch.nn.utils.clip_grad_norm_(theirs.parameters(), 5) > 5
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-3, rtol=1e-3)


def test_the_learning_rate_follows_a_cosine(glyphs):
    recipe = job_for(glyphs, lr=0.2).recipe
    assert [learning_rate(recipe, step, 90) for step in (0, 30, 45, 90)] == pytest.approx(
        [0.2, 0.15, 0.1, 0]
    )


def test_members_draw_differently_and_scoring_the_average_changes_nothing(glyphs, tmp_path):
    learner = BuiltInLearner(job_for(glyphs))
    before = torch.get_rng_state()

    def trained(member, averaged_share):
        span = Span(TRIVIAL._replace(member=member), range(1), None, tmp_path, averaged_share)
        loss = learner.train(span, lambda end: end.evaluate("val")["losses"].mean())
        return loss, [tensor.tolist() for tensor in learner.trainer.state().values()]

    plain, averaged, other = trained(0, 0), trained(0, 2 / 3), trained(1, 0)
    assert plain[1] == averaged[1] != other[1]
    assert plain[0] != averaged[0]
    assert torch.equal(torch.get_rng_state(), before)


def test_the_average_is_the_mean_of_the_last_steps_weights(glyphs, tmp_path):
    learner, weights = BuiltInLearner(job_for(glyphs)), []
    model = learner.trainer.model
    model.register_forward_pre_hook(lambda *_: weights.append(model[-1].weight.detach().clone()))

    def examine(trained):
        after_each_step = [*weights[1:], model[-1].weight.detach().clone()]
        trained.evaluate("val")
        return after_each_step

    after_each_step = learner.train(Span(TRIVIAL, range(1), None, tmp_path, 0.5), examine)
    assert len(after_each_step) == 6
    torch.testing.assert_close(weights[-1], torch.stack(after_each_step[3:]).mean(0))


@pytest.mark.gpu
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_graphed_step_trains_like_the_eager_one(glyphs, optimizer, monkeypatch):
    monkeypatch.setenv("PBA_BACKEND", "triton")
    job = replace(job_for(glyphs, "cuda", model="compact", optimizer=optimizer), device_bytes=10**9)
    graphed, eager = Trainer(job, GraphedStep), Trainer(job, Step)
    losses = []
    for trainer in (graphed, eager):
        trainer.reset(0)
        losses.append([trainer.train_epoch(TRIVIAL, epoch) for epoch in range(2)])
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def test_plans_follow_the_data_and_the_device(tmp_path):
    photos = make_folder(tmp_path / "photos", splits(), size=(100, 130))
    words = make_folder(tmp_path / "words", splits(16), size=lambda n: (26 + n % 15, 26 + 8 * n))

    def plan(data, device):
        config = pba.TrainConfig(data=data)
        recipe = plan_recipe(config, build_catalog(config), device)[0]
        return recipe.model, recipe.image_size, recipe.resize

    assert plan(photos, "cpu") == ("compact-narrow", (32, 32), "crop")
    assert plan(photos, "cuda") == ("compact", (64, 64), "crop")
    assert plan(words, "cpu") == ("compact-narrow", (32, 112), "pad")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"resize": "none"},
        {"resize": "pad", "image_size": "24x40", "model": "wrn-10-1", "flatten": True},
        {"resize": "stretch", "image_size": 32, "model": "timm:test_vit", "optimizer": "adamw"},
    ],
    ids=str,
)
def test_predict_reproduces_the_test_error(glyphs, tmp_path, capsys, settings):
    result = pba.train(
        pba.TrainConfig(
            data=glyphs, schedule="trivial-unflipped", epochs=3, out=tmp_path, **settings
        )
    )
    assert main(["predict", str(tmp_path), str(glyphs / "test")]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert len(rows) == 60
    assert (
        np.mean([row["label"] != row["path"].split("/")[-2] for row in rows]) == result.test_error
    )

    model = pba.load_model(tmp_path)
    images = [model.preprocess(row["path"]) for row in rows]
    alone = torch.cat([model.probabilities([image]) for image in images])
    torch.testing.assert_close(model.probabilities(images), alone)
    labels = torch.tensor([model.classes.index(row["path"].split("/")[-2]) for row in rows])
    assert F.nll_loss(alone.log(), labels) == pytest.approx(record(tmp_path)["test_loss"], rel=1e-4)


def test_every_back_end_trains_the_same_model(glyphs, tmp_path, monkeypatch):
    policy = pba.Policy(trivial=0.5, rotate=20, contrast=0.3, noise=0.05, shift=0.1, reflect=True)
    settings = {"model": "networks:tiny", "image_size": 16, "epochs": 1, "train_size": 16}
    # Triton's interpreter truncates to bfloat16, where a GPU rounds.
    monkeypatch.setattr("pba.training.step.mixed_precision", lambda *_: None)
    models, used, load = set(), [], backends.load
    monkeypatch.setattr(backends, "load", lambda name: used.append(name) or load(name))
    names = ["torch", "cpu"]
    if find_spec("triton") and not torch.cuda.is_available():
        names.append("triton")
    for name in names:
        monkeypatch.setenv("PBA_BACKEND", name)
        used.clear()
        out = tmp_path / name
        pba.train(pba.TrainConfig(data=glyphs, schedule=policy, out=out, device="cpu", **settings))
        assert set(used) == {name}
        models.add((out / "model.safetensors").read_bytes())
    assert len(models) == 1


def test_predictions_keep_names_as_text(tmp_path, capsys):
    data = make_folder(tmp_path / "data", splits(classes=["=1+1", "@x"]))
    pba.train(pba.TrainConfig(data=data, schedule="none", epochs=1, out=tmp_path / "run"))
    (data / "broken.png").touch()
    assert (
        main(["predict", str(tmp_path / "run"), str(data / "test"), str(data / "broken.png")]) == 2
    )
    out, err = capsys.readouterr()
    assert {row["label"] for row in csv.DictReader(io.StringIO(out))} <= {"'=1+1", "'@x"}
    assert len(out.splitlines()) == 9
    assert "broken.png" in err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "compcat"}, "Did you mean 'compact'"),
        ({"model": "timm:resnet19"}, "no such model"),
        ({"model": "nowhere:factory"}, "importable"),
        ({"model": "networks:wrong_shape"}, r"\(images, 4\)"),
        ({"model": "compact", "pretrained": True}, "no pretrained weights"),
        ({"model": "networks:Squeezing", "head": "probe", "image_size": 16}, "Leave --head out"),
        ({"lr": 1e30}, "diverged.*--lr"),
        ({"device": "cuda:63"}, "not available"),
    ],
)
def test_bad_settings_are_explained(glyphs, tmp_path, settings, message):
    with pytest.raises(pba.PBAError, match=message):
        pba.train(pba.TrainConfig(data=glyphs, schedule="none", epochs=2, out=tmp_path, **settings))


def test_train_resumes_to_the_same_model(glyphs, tmp_path):
    flags = ["train", glyphs, "--schedule", "trivial", "--model", "networks:tiny"]
    flags += ["--epochs", 60, "--threads", 1]
    assert main(list(map(str, [*flags, "--out", tmp_path / "whole"]))) == 0
    command = Command(*flags, "--out", tmp_path / "killed")
    command.wait_for((tmp_path / "killed/work/state.safetensors").exists)
    command.process.kill()
    command.finish(-signal.SIGKILL)
    assert main(list(map(str, [*flags, "--out", tmp_path / "killed"]))) == 0
    whole, killed = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "killed")
    )
    assert whole == killed
    assert curves(tmp_path / "whole") == curves(tmp_path / "killed")


def test_a_race_says_who_stopped_and_trains_the_rest_as_train_would(tmp_path, capsys):
    data = make_folder(tmp_path / "data", splits(16, 60, 10), size=(8, 8))
    shared = {"data": data, "model": "networks:tiny", "batch_size": 4, "device": "cpu"}
    screened = pba.screen(pba.ScreenConfig(**shared, epochs=22, out=tmp_path / "screen"))
    config = pba.CompareConfig(**shared, schedule=screened.out, seeds=2, concurrency=1)
    raced = pba.compare(config.updated(out=tmp_path / "raced"))
    said = capsys.readouterr().err
    assert any(reason.startswith("far behind after 7 epochs") for reason in raced.stopped.values())
    for name, reason in raced.stopped.items():
        assert re.search(f"{name} .*{reason}", said)
        assert reason in (raced.out / "report.html").read_text()
    assert not (raced.out / "work").exists()
    assert record(raced.out)["trainings"] < 12

    alone = pba.train(
        pba.TrainConfig(**shared, schedule=raced.rival, epochs=22, seed=1, out=tmp_path / "alone")
    )
    assert raced.arms[raced.rival].test_errors[0] == alone.test_error
    losses = curves(raced.out)[f"{raced.rival}-seed-1", "train/loss"]
    assert losses == curves(alone.out)["train", "train/loss"]


def test_compare_shows_the_time_left_before_its_first_training_ends(
    glyphs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("pba.cli.terminal._LOG_LINE_SECONDS", -1)
    quick = {"model": "networks:tiny", "epochs": 4, "seeds": 1, "concurrency": 1, "device": "cpu"}
    result = pba.compare(pba.CompareConfig(data=glyphs, schedule="mild", out=tmp_path, **quick))
    said = capsys.readouterr().err
    assert " left  0.5 trainings" in said
    epochs = 4 * len(result.arms)
    shares = dict.fromkeys(re.findall(r"Comparing +(\d+%)", said))
    assert list(shares) == [f"{done / epochs:.0%}" for done in range(1, epochs + 1)]


def test_compare_trains_arms_alike_and_resumes_on_ray(glyphs, tmp_path):
    settings = {
        "schedule": "standard",
        "model": "networks:warning",
        "epochs": 3,
        "seeds": 2,
        "image_size": 72,
        "full": True,
    }
    result = pba.compare(
        pba.CompareConfig(
            data=glyphs, out=tmp_path / "here", concurrency=1, device="cpu", **settings
        )
    )
    assert "trivial-zoom" in result.arms
    assert result.arms["searched"] == result.arms["standard"]
    is_ahead = result.arms["searched"].test_error < result.arms[result.rival].test_error
    assert result.use == ("searched" if is_ahead else result.rival)
    assert result.message in (tmp_path / "here/report.html").read_text()

    flags = [
        "compare",
        glyphs,
        "--config",
        tmp_path / "here/config.yaml",
        "--out",
        tmp_path / "ray",
    ]
    command = Command(*flags, "--concurrency", 2, "--device", "cpu")
    command.wait_for(lambda: any(tmp_path.glob("ray/work/*.safetensors")))
    command.process.terminate()
    command.finish(130)
    said = Command(*flags, "--concurrency", 2, "--device", "cpu").finish()
    assert said.count("Warning: said in a worker") == 1
    on_ray, here = (record(tmp_path / name) | {"next": None} for name in ("ray", "here"))
    assert on_ray == here
