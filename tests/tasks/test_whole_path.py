"""Each task through check, train, predict, apply, search and compare."""

import csv
import io
import json

import jiwer
import numpy as np
import pytest
import torch
from box_data import coco
from PIL import Image
from runs import curves, record
from sklearn import metrics
from task_data import MAKERS, scene, scenes

import pba
from pba.cli.main import main
from pba.data.catalog import build_catalog
from pba.training.job import plan_job
from pba.training.resources import Workers
from pba.training.trainer import Trainer, TrainingSpec
from pba.tuning.cluster import private_ray


@pytest.fixture(scope="module", params=list(MAKERS))
def case(request, tmp_path_factory):
    return request.param, MAKERS[request.param](tmp_path_factory.mktemp(request.param))


def rows_of(text):
    return [
        {k.lstrip("'"): v.lstrip("'") for k, v in row.items()}
        for row in csv.DictReader(io.StringIO(text))
    ]


def error_of_predictions(task, data, predicted):
    if task == "segmentation":
        pairs = [(row["path"].replace("/images/", "/masks/"), row["mask"]) for row in predicted]
        truth, found = (
            np.concatenate([np.ravel(Image.open(p)) for p in side])
            for side in zip(*pairs, strict=True)
        )
        return 1 - metrics.jaccard_score(truth, found, average="macro")
    pairs = zip(rows_of(data.read_text()), predicted, strict=True)
    truth, found = zip(*(pair for pair in pairs if pair[0]["split"] == "test"), strict=True)

    def numbers(rows, names):
        return [[float(row[name]) for name in names] for row in rows]

    if task == "text":
        return jiwer.cer([row["text"] for row in truth], [row["text"] for row in found])
    if task == "regression":
        return metrics.mean_absolute_error(*(numbers(r, ["heat", "cold"]) for r in (truth, found)))
    tags = ["red", "green", "=blue"]
    assert [row["tags"] for row in found] == [
        ";".join(t for t in tags if row[t] == "1") for row in truth
    ]
    chances = numbers(found, [f"p({tag})" for tag in tags])
    return 1 - metrics.average_precision_score(numbers(truth, tags), chances)


def test_it_is_recognised_learned_and_predicted(case, tmp_path, capsys):
    task, data = case
    assert main(["check", str(data), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == task
    settings = {"epochs": 25, "batch_size": 8, "threads": 1, "out": tmp_path / "run"}
    result = pba.train(pba.TrainConfig(data=data, schedule="none", **settings))
    assert f"Data: {task}" in capsys.readouterr().err
    assert result.test_error < {"regression": 2.5, "text": 0.3}.get(task, 0.25)
    assert ("train", "val/error") in curves(result.out)

    images, masks = (data / "test", ["--out", tmp_path / "masks"]) if data.is_dir() else (data, [])
    assert main(list(map(str, ["predict", result.out, images, *masks]))) == 0
    error = error_of_predictions(task, data, rows_of(capsys.readouterr().out))
    assert error == pytest.approx(result.test_error, abs=2e-3)
    image, target = pba.ImageDataset(data, "test")[0]
    (found,) = pba.load_model(result.out).predict([image])
    assert isinstance(found, {"segmentation": np.ndarray, "text": str}.get(task, list))
    assert isinstance(target, str if task == "text" else torch.Tensor)


def test_copies_keep_their_labels(case, tmp_path):
    _, data = case
    words = ["apply", data, "--schedule", "standard", "--forbid", "cutout,shift", "--copies", 2]
    assert main(list(map(str, [*words, "--out", tmp_path]))) == 0
    before, after = (
        pba.ImageDataset(d, "train")
        for d in (data, tmp_path / ("" if data.is_dir() else "labels.csv"))
    )
    assert (len(after), after.classes) == (2 * len(before), before.classes)
    originals = {before.path(n).rpartition("/")[2]: before[n] for n in range(len(before))}
    mirrored = 0
    for n, (image, target) in enumerate(after):
        pixels, wanted = originals[after.path(n).rpartition("/")[2].partition("_")[0] + ".png"]
        if not image.equal(pixels):
            mirrored += 1
            assert image.equal(pixels.flip(2))
            wanted = wanted.flip(1) if data.is_dir() else wanted
        assert np.array_equal(target, wanted)
    assert 0 < mirrored < len(after)


@pytest.fixture(scope="module")
def ray():
    with private_ray(Workers(1), threads=1):
        yield


@pytest.mark.parametrize("task", [*MAKERS, "detection"])
def test_search_and_compare(task, ray, tmp_path):
    data = MAKERS.get(task, coco)(tmp_path / "data")
    shared = {"data": data, "device": "cpu", "concurrency": 1}
    found = pba.search(pba.SearchConfig(**shared, population=2, epochs=3, out=tmp_path / "search"))
    summary = record(found.out)
    verdicts = {effect["verdict"] for effect in summary["effects"].values()}
    assert verdicts
    assert verdicts == {"unclear"} or "commonest answer" not in summary["message"]
    assert task == pba.load_model(found.out).task.NAME
    result = pba.compare(
        pba.CompareConfig(**shared, schedule=found.out, seeds=1, epochs=1, out=tmp_path / "c")
    )
    arms = {*result.arms, *result.stopped}
    assert {"colour", "mild-unflipped"} < arms
    assert ("mild" in arms) == (task not in ("regression", "text"))
    assert ("yolo" in arms) == (task == "detection")
    assert ("words" in arms) == (task == "text")
    assert ("%" in result.message.replace("95%", "")) == (task != "regression")
    assert task in (result.out / "report.html").read_text()


@pytest.mark.parametrize("resize", ["none", "pad", "crop", "stretch"])
def test_masks_move_with_their_images_and_padding_never_counts(tmp_path, resize):
    data = scenes(tmp_path / "data", size=lambda n: (24 + n % 5, 56 - n % 23))
    config = pba.TrainConfig(data=data, resize=resize, image_size=None if resize == "none" else 24)
    trainer, seen = Trainer(plan_job(config, build_catalog(config), "cpu", 1)), []
    trainer._step.__class__ = type(
        "Watched", (type(trainer._step),), {"__call__": lambda _, *batch: seen.append(batch)}
    )
    policy = pba.Policy(rotate=30, shift=0.2, mirror=True, turn=True)
    trainer.train_epoch(TrainingSpec(pba.Schedule.constant(policy), 1, 0), 0)
    mean, std = (torch.tensor(v)[:, None, None] for v in (trainer.job.mean, trainer.job.std))
    for images, masks, _ in seen:
        red, green, _ = (images * std + mean).unbind(1)
        painted = (red > 0.45) + 2 * (green > 0.45)
        assert (painted == masks)[masks != 255].float().mean() > 0.93
        assert (masks == 255).any()
    unions = trainer.evaluate("val")
    trainer.model.head.bias.data[0] = 1e6  # everything is called background
    areas = trainer.evaluate("val")["unions"][:, 0]
    sizes = trainer.job.resize.sizes(trainer.job.catalog.sizes[trainer.job.catalog.spans["val"]])
    assert areas.tolist() == sizes.prod(1).tolist()
    assert unions["unions"].shape == (6, 3)


@pytest.mark.parametrize(
    "settings", [{"resize": "none"}, {"resize": "pad", "model": "timm:test_resnet"}], ids=str
)
def test_predicted_masks_have_the_images_size_and_the_users_colours(tmp_path, settings):
    colours = np.uint8([[0, 0, 0], [128, 0, 64], [0, 128, 255]])
    data = scenes(tmp_path / "data", spell=lambda mask: colours[mask], size=lambda n: (30 + n, 40))
    run = pba.train(
        pba.TrainConfig(data=data, schedule="none", epochs=1, out=tmp_path / "run", **settings)
    )
    scene(0, (77, 51))[0].save(photo := tmp_path / "photo.jpg")
    words = list(map(str, ["predict", run.out, photo, "--out", tmp_path / "masks"]))
    assert main(words) == main(words) == 0
    mask = Image.open(path := next((tmp_path / "masks").glob("*.png")))
    assert mask.size == (51, 77)
    assert {colour for _, colour in mask.getcolors()} <= set(map(tuple, colours.tolist()))
    Image.new("L", (2, 2)).save(path)
    assert main(words) == 2
    assert Image.open(path).size == (2, 2)


def test_text_on_a_timm_encoder_and_a_model_of_another_task(tmp_path):
    settings = {"data": MAKERS["text"](tmp_path / "data"), "schedule": "words", "epochs": 1}
    pba.train(pba.TrainConfig(**settings, model="timm:test_resnet", out=tmp_path / "run"))
    assert pba.load_model(tmp_path / "run")(torch.zeros(2, 3, 32, 40)).shape == (2, 10, 4)
    with pytest.raises(pba.PBAError, match=r"does not suit text\. Choose from: ctc"):
        pba.train(pba.TrainConfig(**settings, model="compact", out=tmp_path / "other"))


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (lambda n: n / 7, "regression"),
        (lambda n: torch.tensor([n % 2, n % 3 == 0]).float(), "multilabel"),
        (lambda n: torch.tensor(scene(n)[1]), "segmentation"),
        (lambda n: n % 3, "classification"),
    ],
)
def test_a_datasets_targets_tell_the_task(tmp_path, target, task):
    data = [{"image": scene(n)[0], "label": target(n), "id": n} for n in range(30)]
    run = pba.train(pba.TrainConfig(data=data, schedule="mild", epochs=1, out=tmp_path))
    assert task == pba.load_model(run.out).task.NAME


def test_the_policy_for_words_never_cuts_off_a_letter():
    corners = torch.tensor([[0, 0], [119, 0], [0, 31], [119, 31]]).float().expand(500, 4, 2)
    images, moved = pba.Augment("words", seed=0)(
        torch.zeros(500, 3, 32, 120).byte(), keypoints=corners
    )
    assert ((moved >= -1e-4) & (moved <= torch.tensor([119, 31]) + 1e-4)).all()
    assert (moved != corners).any()
    assert not {"cutout", "trivial"} & pba.Policy.named("words").knobs().keys()
    assert images.any()


def test_an_encoder_that_puts_its_channels_last(tmp_path):
    settings = {"model": "timm:test_mambaout", "epochs": 1, "out": tmp_path / "run"}
    run = pba.train(
        pba.TrainConfig(data=scenes(tmp_path / "data", 12), schedule="none", **settings)
    )
    assert pba.load_model(run.out).predict([scene(0)[0]])[0].shape == (24, 32)
