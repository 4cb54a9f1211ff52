"""The user's own Task. The manual's detector runs through a real search in test_docs.py."""

import numpy as np
import pytest
import torch
from folders import make_folder, splits
from networks import tiny
from runs import Command, record
from task_data import scene
from torch.nn import functional as F
from torchvision import tv_tensors

import pba


class Counting(pba.Task):
    def model(self):
        return tiny(2)

    def loss(self, model, images, targets):
        return F.cross_entropy(model(images), targets)

    def score(self, model, images, targets):
        return model(images).argmax(1) != targets


class Median(Counting):
    def score(self, model, images, targets):
        return {"a.b": F.cross_entropy(model(images), targets, reduction="none")}

    def error(self, scores):
        return np.median(scores["a.b"])


class Late(Counting):
    calls = 0

    def loss(self, model, images, targets):
        self.calls += 1
        return super().loss(model, images, targets) * [1, 1][self.calls]  # fails in a worker


def pairs():
    return [(scene(n)[0], n % 2) for n in range(30)]


def train(tmp_path, task, data=None, **settings):
    settings = {"schedule": "mild", "epochs": 1, "out": tmp_path / "run", **settings}
    return pba.train(pba.TrainConfig(data=data or pairs(), task=task, **settings))


def test_on_a_folder_it_gets_class_numbers_and_images_from_0_to_1(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    run = train(tmp_path, "test_own_task:Counting", data)
    model, test = pba.load_model(run.out), pba.ImageDataset(data, "test")
    logits = model.network(torch.stack([image for image, _ in test]) / 255)
    assert run.test_error == np.mean(logits.argmax(1).numpy() != test.targets)
    with pytest.raises(pba.PBAError, match="load_model"):
        model.predict([test[0][0]])
    assert pba.evaluate(run.out, data, out=tmp_path / "report").error == run.test_error


def test_an_error_that_is_no_mean_gets_a_verdict(tmp_path):
    settings = {"schedule": "none", "epochs": 1, "seeds": 1, "concurrency": 1, "out": tmp_path}
    result = pba.compare(pba.CompareConfig(data=pairs(), task=Median(), device="cpu", **settings))
    assert result.arms["searched"] == result.arms["none"]
    assert 0.3 < result.arms["none"].test_error < 1.5


@pytest.mark.parametrize(
    "sizing", [{}, {"image_size": 16}, {"image_size": 40, "resize": "pad"}], ids=str
)
@pytest.mark.parametrize("form", ["dict", "tuple"])
def test_masks_and_boxes_reach_it_moved_with_the_image(tmp_path, sizing, form):
    checked = []

    class Looking(Counting):
        def loss(self, model, images, targets):
            for image, target in zip(images, targets, strict=True):
                mask, boxes, name = target.values() if form == "dict" else target
                green = (image[1, : mask.shape[0], : mask.shape[1]] > 0.45).nonzero().flip(1)
                assert (
                    (image[1, : mask.shape[0], : mask.shape[1]] > 0.45) == (mask == 2)
                ).float().mean() > 0.9
                if len(green):
                    extent = torch.cat([green.amin(0), green.amax(0) + 1])
                    assert (boxes[0] - extent).abs().max() <= 1.5
                checked.append(name)
            return model(images).sum()

        def score(self, model, images, targets):
            return torch.zeros(len(images))

    data = []
    for n in range(20):
        image, mask = scene(n, (24, 28 + n))
        rows, columns = np.nonzero(mask == 2)
        box = torch.tensor([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]).float()
        if form == "dict":
            data.append({"image": image, "seg": mask, "boxes": box, "name": f"n{n}"})
        else:
            box = tv_tensors.BoundingBoxes(box, format="XYXY", canvas_size=mask.shape)
            data.append((image, mask, box, f"n{n}"))
    train(tmp_path, Looking(), data, schedule=pba.Policy(mirror=True, shift=0.1), **sizing)
    assert len(set(checked)) == 12


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"model": lambda _: 1 / 0},
            r"model failed: ZeroDivisionError(.|\n)*test_own_task.py, line",
        ),
        ({"model": lambda _: "net"}, "must return an nn.Module"),
        ({"loss": lambda *_: 1.0}, "one number as a tensor"),
        ({"score": lambda *_: torch.tensor(0.5)}, "a row for each of the 2 images"),
        ({"score": lambda *_: {"hits": torch.ones(2)}}, "also needs `error`"),
    ],
)
def test_mistakes_are_explained_before_training(tmp_path, methods, message):
    with pytest.raises(pba.PBAError, match=message):
        train(tmp_path, type("Mine", (Counting,), methods)())
    assert not (tmp_path / "run").exists()


def test_what_is_no_task_is_refused(tmp_path):
    for task, message in (
        (3, "subclass of pba.Task"),
        ("nowhere:Mine", "no module 'nowhere'"),
        (pba.Task, "abstract"),
    ):
        with pytest.raises(pba.PBAError, match=message):
            train(tmp_path, task)
    with pytest.raises(pba.PBAError, match="makes its own model"):
        train(tmp_path, Counting(), model="compact")


def test_a_failure_in_a_worker_is_reported_once_with_its_line(tmp_path):
    words = [
        "test_own_task:pairs",
        "--task",
        "test_own_task:Late",
        "--population",
        2,
        "--concurrency",
        1,
        "--preset",
        "wide",  # which has no screen that would fail first
    ]
    said = Command("search", *words, "--out", tmp_path, cwd=__file__.rpartition("/")[0]).finish(1)
    assert said.count("# fails in a worker") == 1
    assert record(tmp_path, "run")["asked"]["task"] == "test_own_task:Late"


def test_four_bare_numbers_that_may_be_a_box_are_not_left_behind(tmp_path):
    class Locate(pba.Task):
        def model(self):
            return torch.nn.Conv2d(3, 1, 1)

        def score(self, model, images, targets):
            return model(images).mean((1, 2, 3))

        def loss(self, model, images, targets):
            return self.score(model, images, targets).mean()

    data = [(torch.full((3, 16, 16), n / 20), torch.tensor([1.0, 2, 9, 12])) for n in range(12)]
    with pytest.raises(pba.PBAError, match="places or a box"):
        pba.train(
            pba.TrainConfig(data=data, task=Locate(), schedule="mild", epochs=1, out=tmp_path)
        )
