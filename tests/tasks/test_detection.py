"""Detection through every command, scored against pycocotools."""

import csv
import io
import json

import numpy as np
import pytest
import torch
from box_data import NAMES, coco, photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from runs import record
from torchvision import ops

import pba
from pba.cli.main import main
from pba.images.boxes import Role
from pba.models.detector import Proposals
from pba.tasks.detection import Detection
from pba.tasks.detection.box_classes import BoxClasses
from pba.tasks.detection.precision import evaluation_rows
from pba.tasks.detection.suppression import detections_of


def pycocotools_scores(truth, results):
    """mAP, and AP at 0.5."""
    labelled = COCO()
    labelled.dataset = truth
    labelled.createIndex()
    scorer = COCOeval(labelled, labelled.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[:2].tolist()


def our_figures(detections, boxes):
    rows = evaluation_rows(torch.tensor(detections), torch.tensor(boxes), 3)
    return Detection(BoxClasses(NAMES)).reporting.figures(
        {key: value.numpy() for key, value in rows.items()}
    )


@given(st.integers(0, 10**6))
def test_the_score_is_pycocotools(seed):
    rng = np.random.default_rng(seed)
    boxes = np.zeros((5, 6, 6))
    boxes[..., :2] = rng.integers(30, size=(5, 6, 2))
    boxes[..., 2:4] = boxes[..., :2] + rng.integers(8, 30, (5, 6, 2))
    boxes[..., 4] = rng.integers(3, size=(5, 6))
    boxes[..., 5] = rng.choice([Role.OBJECT, Role.CROWD, Role.NOTHING], (5, 6), p=[0.6, 0.2, 0.2])
    boxes[0, 0, 5] = Role.OBJECT
    found = boxes[:, rng.integers(6, size=14)]
    found[..., :4] += rng.integers(-3, 4, (5, 14, 4))
    found[..., 5] = -np.sort(-rng.integers(1, 17, (5, 14)) / 16)  # with many ties
    boxes[boxes[..., 5] == Role.NOTHING] = 0

    def as_coco(image, row):
        sides = row[2:4] - row[:2]
        box = {"bbox": [*row[:2], *sides], "area": sides.prod()}
        return {"image_id": image, "category_id": int(row[4]), **box}

    true = [(n, row) for n, rows in enumerate(boxes) for row in rows if row[5]]
    truth = {
        "info": {},
        "images": [{"id": n} for n in range(5)],
        "categories": [{"id": n} for n in range(3)],
        "annotations": [
            {"id": k, "iscrowd": int(row[5] == Role.CROWD), **as_coco(n, row)}
            for k, (n, row) in enumerate(true, 1)
        ],
    }
    results = [{**as_coco(n, row), "score": row[5]} for n, rows in enumerate(found) for row in rows]
    ours = our_figures(found, boxes)
    assert [ours["mAP"], ours["AP at 0.5"]] == pytest.approx(pycocotools_scores(truth, results))


def test_a_difficult_object_is_neither_missed_nor_false():
    boxes = [[[0.0, 0, 9, 9, 0, Role.OBJECT], [20, 20, 29, 29, 0, Role.DIFFICULT]]]
    right = [0.0, 0, 9, 9, 0, 0.5]
    assert our_figures([[right]], boxes)["mAP"] == 1
    assert our_figures([[[20.0, 20, 29, 29, 0, 0.9], right]], boxes)["mAP"] == 1
    assert our_figures([[[40.0, 40, 49, 49, 0, 0.9], right]], boxes)["mAP"] == 0.5


@given(st.integers(0, 10**6))
def test_suppression_is_torchvisions(seed):
    generator = torch.Generator().manual_seed(seed)
    low = 30 * torch.rand(25, 2, generator=generator)
    boxes = torch.cat([low, low + 12 + 8 * torch.rand(25, 2, generator=generator)], 1)
    logits = torch.randn(25, 2, generator=generator)
    (found,) = detections_of(Proposals(boxes[None], logits[None], low), 100, 64, 64)
    everything = boxes.repeat_interleave(2, 0)
    kept = ops.batched_nms(everything, logits.flatten(), torch.arange(50) % 2, 0.5)
    assert found[found[:, 5] > 0, :4].equal(everything[kept])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("detection")
    data = coco(root / "data", 72)
    settings = {"epochs": 25, "batch_size": 8, "threads": 1, "out": root / "run"}
    return data, pba.train(pba.TrainConfig(data=data, schedule="yolo", **settings))


def predicted(capsys, *words):
    capsys.readouterr()
    assert main(["predict", *map(str, words)]) == 0
    return capsys.readouterr().out


def test_it_learns_and_its_error_is_that_of_its_predictions(trained, capsys, tmp_path):
    data, run = trained
    assert run.test_error < 0.6
    text = predicted(capsys, run.out, data / "test2017", "--format", "coco", "--threshold", 0)
    document = json.loads(text)
    numbers = {i["id"]: int(i["file_name"].rpartition("/")[2][:-4]) for i in document["images"]}
    results = [each | {"image_id": numbers[each["image_id"]]} for each in document["annotations"]]
    truth = json.loads((data / "annotations/instances_test2017.json").read_text())
    wanted = pycocotools_scores(truth, results)
    figures = record(run.out)["figures"]
    assert [1 - run.test_error, figures["AP at 0.5"]] == pytest.approx(wanted, abs=2e-3)
    again = pba.evaluate(run.out, data, out=tmp_path)
    assert (again.error, again.figures) == (run.test_error, figures)
    assert sorted(again.parts) == sorted(NAMES)


def test_boxes_are_given_and_drawn_in_the_images_own_pixels(trained, capsys, tmp_path):
    _, run = trained
    photo(0, [(1, 30, 10, 46, 26)]).resize((168, 80), Image.NEAREST).save(tmp_path / "wide.png")
    text = predicted(capsys, run.out, tmp_path / "wide.png", "--out", tmp_path / "drawn")
    best = next(csv.DictReader(io.StringIO(text)))
    box = [float(best[key]) for key in ("xmin", "ymin", "xmax", "ymax")]
    assert (best["label"], box) == ("jade", pytest.approx([90, 20, 138, 52], abs=9))
    drawn = np.array(Image.open(tmp_path / "drawn/wide.png"))
    changed = (drawn != np.array(Image.open(tmp_path / "wide.png"))).any(2)
    assert np.nonzero(changed)[1].min() == pytest.approx(box[0], abs=3)
    (found,) = pba.load_model(run.out).predict([tmp_path / "wide.png"])
    assert found["boxes"][0].tolist() == pytest.approx(box, abs=1e-2)


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
def test_the_exported_models_boxes_are_predicts(trained, tmp_path, suffix):
    _, run = trained
    path = pba.export(run.out, tmp_path / f"model{suffix}")
    model = pba.load_model(run.out)
    images = model.preprocess(photo(5))[None]
    if suffix == ".pt2":
        (rows,) = torch.export.load(path).module()(images).detach().numpy()
    else:
        import onnxruntime

        ((rows,),) = onnxruntime.InferenceSession(path).run(None, {"images": images.numpy()})
    (wanted,) = model.predict([photo(5)])
    assert len(wanted["boxes"])
    assert np.allclose(rows[rows[:, 5] >= 0.25, :4], wanted["boxes"], atol=1e-2)


def test_reports_and_sheets_show_boxes(tmp_path):
    data = coco(tmp_path / "data")
    run = pba.train(pba.TrainConfig(data=data, schedule="yolo", epochs=1, out=tmp_path / "run"))
    page = (run.out / "report.html").read_text()
    assert all(words in page for words in ("AP at 0.5", "AP of jade", "missed", "yellow"))
    assert main(["show", "yolo", "--data", str(data), "--out", str(tmp_path / "y.png")]) == 0
    assert main(["check", str(data), "--out", str(tmp_path / "sheet.png")]) == 0
    legend = dict(pba.ImageDataset(data)._kind.legend())
    for name in ("y-examples.png", "sheet.png"):
        above_the_legend = np.array(Image.open(tmp_path / name))[:-30]
        assert (above_the_legend == legend["jade"]).all(2).any()


@pytest.mark.parametrize("model", ["timm:test_resnet", "networks:tiny_detector"])
def test_other_detectors(tmp_path, model):
    data = coco(tmp_path / "data")
    settings = {"model": model, "epochs": 1, "out": tmp_path / "run"}
    run = pba.train(pba.TrainConfig(data=data, schedule="yolo", **settings))
    assert pba.evaluate(run.out, data, out=tmp_path).error == run.test_error
    (found,) = pba.load_model(run.out).predict([photo(1)])
    assert found.keys() == {"boxes", "labels", "scores"}


def test_a_model_that_is_no_detector_is_named(tmp_path):
    settings = {"schedule": "none", "model": "networks:tiny", "out": tmp_path / "run"}
    with pytest.raises(pba.PBAError, match="networks:tiny"):
        pba.train(pba.TrainConfig(data=coco(tmp_path / "data"), **settings))


@pytest.mark.parametrize("resize", ["none", "pad", "crop"])
def test_an_own_task_gets_boxes_that_lie_on_their_objects(tmp_path, resize):
    shares = []

    class Look(pba.Task):
        def model(self):
            return torch.nn.Conv2d(3, 1, 1)

        def loss(self, model, images, targets):
            for image, target in zip(images, targets, strict=True):
                for x1, y1, x2, y2 in target["boxes"].round().long():
                    shares.append(float((image[:, y1:y2, x1:x2].amax(0) > 0.7).float().mean()))
            return model(images).mean()

        def score(self, model, images, targets):
            return model(images).mean((1, 2, 3))

    policy = pba.Policy(mosaic=0.5, scale=0.3, shift=0.2, mirror=True)
    data = coco(tmp_path / "data")
    settings = {"resize": resize, "image_size": 48, "epochs": 3, "out": tmp_path / "run"}
    pba.train(pba.TrainConfig(data=data, task=Look(), schedule=policy, **settings))
    assert len(shares) > 30
    assert min(shares) > 0.6  # the edges of a scaled object are blurred
