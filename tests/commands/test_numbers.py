"""The number that is reported is the one that was asked for, on the images that it names."""

import contextlib
import io
import json
import sys

import numpy as np
import pytest
import torch
from box_data import coco_document, photo, write, yolo
from folders import make_folder, picture, splits
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from runs import record
from sklearn import metrics
from task_data import save, scene, table, tagged
from torch import nn

import pba
from pba.cli.main import main
from pba.models.registry import check_text_encoder, fits_size
from pba.report.paths import without_folders


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(data, **settings):
    settings = {"schedule": "none", "epochs": 1, "threads": 1, "out": "run", **settings}
    return pba.train(pba.TrainConfig(data=data, device="cpu", **settings))


@pytest.mark.parametrize("resize", ["stretch", "pad"])
def test_masks_are_scored_at_their_own_size(tmp_path, resize):
    masks = {}
    for n, split in enumerate(["train"] * 8 + ["val", "test"] * 2):
        image, mask = scene(n, (96, 120 + n))
        mask[:, 100] = 3  # a crack, which a mask of 24 pixels does not hold
        save(image, tmp_path / f"data/{split}/images/{n}.png")
        save(mask, tmp_path / f"data/{split}/masks/{n}.png")
        masks[tmp_path / f"data/{split}/images/{n}.png"] = mask
    model = "networks:tiny_for_masks"
    run = trained("data", model=model, image_size=24, resize=resize, epochs=10, lr=0.1)
    tested = [path for path in masks if "test" in path.parts]
    found = np.concatenate([each.ravel() for each in pba.load_model(run.out).predict(tested)])
    truth = np.concatenate([masks[path].ravel() for path in tested])
    wanted = 1 - metrics.jaccard_score(truth, found, average="macro")
    assert run.test_error == pytest.approx(wanted, abs=1e-3)
    assert pba.evaluate(run.out, "data").error == pytest.approx(wanted, abs=1e-3)


def test_the_balanced_metric_is_trained_for_and_shown(tmp_path, capsys):
    """The classes overlap, so the plain error is least if the rare one is hardly ever answered."""
    rng = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for n in range(200):
            is_rare = n % 10 == 0
            level = rng.normal(90 + 30 * is_rare, 20)
            pixels = (level + rng.integers(40, size=(8, 8, 3))).clip(0, 255).astype(np.uint8)
            save(pixels, tmp_path / f"data/{split}/{'ab'[is_rare]}/{n}.png")
    settings = {"model": "networks:tiny", "epochs": 8}
    plain = record(trained("data", **settings, out="plain").out)
    capsys.readouterr()
    run = trained("data", **settings, metric="balanced-accuracy")
    balanced = record(run.out)["test_balanced_error"]
    assert balanced < plain["test_balanced_error"] - 0.08
    assert f"Test balanced error: {balanced:.2%}" in capsys.readouterr().err
    assert f"{balanced:.1%} balanced error" in (run.out / "report.html").read_text()
    pba.evaluate(run.out, "data")
    assert f"balanced error on 200 test images is {balanced:.2%}" in capsys.readouterr().err


def test_evaluate_scores_the_splits_that_the_run_recorded(tmp_path):
    labs = ["A"] * 40 + ["B"] * 6 + ["C"] * 10
    rows = [f"{n}.png,{'ab'[n % 2]},{lab}" for n, lab in enumerate(labs)]
    for n in range(len(labs)):
        save(picture(f"{'ab'[(n + (n >= 46)) % 2]}/{n}"), tmp_path / f"data/{n}.png")
    data = write(tmp_path / "data/labels.csv", "\n".join(["path,label,lab", *rows]))
    run = trained(data, group_column="lab", val_groups="B", test_groups="C", epochs=8)
    for split, count, error in (("val", 6, run.val_error), (None, 10, run.test_error)):
        found = pba.evaluate(run.out, data, split=split)
        assert (found.images, found.error) == (count, error)
    assert run.val_error != run.test_error


def test_evaluate_says_when_a_split_lies_at_another_site(tmp_path):
    make_folder(tmp_path, splits() | {"site/a": 3, "site/b": 3})
    home = make_folder(tmp_path / "home", splits())
    run = trained(home, val_data="site")
    with pytest.raises(pba.PBAError, match="val images are not in this data"):
        pba.evaluate(run.out, home, split="val")
    assert pba.evaluate(run.out, "site", split="val").error == run.val_error


def test_evaluate_leaves_out_new_images_of_patients_that_were_trained_on(tmp_path):
    def listing(name, numbers):
        for n in numbers:
            save(picture(f"a/{n}"), tmp_path / f"data/{n}.png")
        rows = [f"{n}.png,{'ab'[n % 2]},p{n % 20 if n < 70 else n}" for n in numbers]
        return write(tmp_path / "data" / name, "\n".join(["path,label,patient", *rows]))

    run = trained(listing("first.csv", range(60)), test_size=0)
    assert pba.evaluate(run.out, listing("later.csv", range(60, 76))).images == 6


CROWD = [[10 * x, 10 * y, 10 * x + 9, 10 * y + 9] for y, x in (divmod(n, 12) for n in range(144))]
CROWD_CLASSES = (torch.arange(144) >= 110).long()


class Perfect(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))

    def forward(self, images, targets=None):
        if self.training:
            return {"loss": self.weight.square().sum()}
        scores = torch.linspace(0.9, 0.5, 144)
        found = {
            "boxes": torch.tensor(CROWD).float(),
            "labels": 1 + CROWD_CLASSES,
            "scores": scores,
        }
        return [found for _ in images]


def test_crowded_images_and_their_ids_give_pycocotools_figure(tmp_path, capsys):
    images = [{"id": 50 - n, "file_name": f"{n}.png"} for n in range(6)]
    annotations = []
    for image in images:
        save(picture(image["file_name"], (128, 128)), tmp_path / "data" / image["file_name"])
        for (x, y, *_), kind in zip(CROWD, CROWD_CLASSES.tolist(), strict=True):
            box = {"bbox": [x, y, 9, 9], "area": 81, "iscrowd": 0, "category_id": 5 + kind}
            annotations.append({"id": len(annotations) + 1, "image_id": image["id"], **box})
    categories = [{"id": 5, "name": "a"}, {"id": 6, "name": "b"}]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    truth = write(tmp_path / "data/instances.json", json.dumps(document))
    run = trained("data", model=f"{__name__}:Perfect")
    capsys.readouterr()
    assert main(["predict", "run", str(truth), "--format", "coco"]) == 0
    found = json.loads(capsys.readouterr().out)["annotations"]
    assert len(found) == 6 * 144
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO(truth)
        scoring = COCOeval(reference, reference.loadRes(found), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    assert 0.9 < 1 - run.test_error == pytest.approx(scoring.stats[0])
    assert (
        pba.load_model(trained("data", out="ours").out)(torch.rand(1, 3, 128, 128)).shape[1] == 300
    )


def test_predictions_take_their_ids_from_a_file_without_annotations(tmp_path, capsys):
    trained(yolo(tmp_path / "data"))
    document = coco_document(range(3)) | {"annotations": []}
    for image in document["images"]:
        save(photo(image["id"]), tmp_path / "new" / image["file_name"])
        image["id"] += 700
    write(tmp_path / "new/info.json", json.dumps(document))
    capsys.readouterr()
    assert main(["predict", "run", "new/info.json", "--format", "coco"]) == 0
    assert [image["id"] for image in json.loads(capsys.readouterr().out)["images"]] == [
        700,
        701,
        702,
    ]


@pytest.mark.parametrize(("side", "planned"), [(300, ((200, 200), None)), (400, (None, 128))])
def test_small_boxes_get_a_larger_plan_or_patches(tmp_path, side, planned):
    for n in range(5):
        save(picture(f"a/{n}").resize((side, side)), tmp_path / f"data/{n}.jpg")
        write(tmp_path / f"data/{n}.txt", f"0 0.5 0.5 {12 / side} {12 / side}\n")
    model = pba.load_model(trained("data").out)
    assert (model.image_size, model.patch_size) == planned


def test_numbers_that_are_places_stay_with_their_images(tmp_path):
    data = table(tmp_path / "data", ["nose_x", "nose_y"], lambda n: (photo(n), [n, 2 * n]), 24)
    with pytest.raises(pba.PBAError, match="nose_x"):
        trained(data, schedule="mild")
    assert trained(data, schedule="colour").test_error > 0


def test_exact_scores_are_without_tf32(tmp_path):
    seen = []

    class Watching(pba.Task):
        def model(self):
            return nn.Conv2d(3, 1, 1)

        def loss(self, model, images, targets):
            seen.append(("training", torch.backends.cudnn.allow_tf32))
            return model(images).square().mean()

        def score(self, model, images, targets):
            seen.append(("scoring", torch.backends.cudnn.allow_tf32))
            return model(images).mean((1, 2, 3))

    trained(make_folder(tmp_path / "data", splits()), task=Watching(), epochs=2)
    assert seen[-1] == ("scoring", False)
    assert ("training", False) not in seen
    assert torch.backends.cudnn.allow_tf32


class Ending(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.linear = nn.Linear(3, num_classes)

    def forward(self, images):
        return self.end(self.linear(images.mean((2, 3))))


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (lambda self, logits: logits.sigmoid().view(-1, 3), "sigmoid"),
        (lambda self, logits: logits if self.training else logits.softmax(1), "softmax"),
        (lambda self, logits: logits.log_softmax(1), "log-softmax"),
    ],
)
def test_a_model_that_gives_no_logits_is_refused(tmp_path, monkeypatch, end, cause):
    monkeypatch.setattr(Ending, "end", end, raising=False)
    with pytest.raises(pba.PBAError, match=f"ends in a {cause}"):
        trained(tagged(tmp_path / "data", 18), model=f"{__name__}:Ending")


class Stateful(Ending):
    def end(self, logits):
        return logits

    def get_extra_state(self):
        return {"version": 1}


@pytest.mark.parametrize(
    ("model", "cause"),
    [(f"{__name__}:Stateful", "state dict"), ("timm:local-dir:weights", "config.json")],
)
def test_models_that_cannot_be_used_say_why(tmp_path, model, cause):
    with pytest.raises(pba.PBAError, match=cause):
        trained(make_folder(tmp_path / "data", splits()), model=model)


def test_timms_networks_of_one_size_and_of_one_stage():
    assert fits_size("timm:test_vit", (96, 96))
    assert not fits_size("timm:mixer_s16_224", (96, 96))
    with pytest.raises(pba.PBAError, match="no early stage"):
        check_text_encoder("timm:test_vit", (32, 64))


def test_no_run_makes_pba_import_code(tmp_path, monkeypatch, capsys):
    write(tmp_path / "their_code.py", "from networks import tiny as net\n")
    monkeypatch.syspath_prepend(tmp_path)
    data = make_folder(tmp_path / "data", splits())
    trained(data, model="their_code:net")
    pba.screen(pba.ScreenConfig(data=data, model="their_code:net", epochs=2, out="screened"))
    assert pba.load_model("run").classes == ["a", "b"]  # it was named in this process
    del sys.modules["their_code"]
    for words in (
        ["predict", "run", "data"],
        ["evaluate", "run", "data"],
        ["export", "run", "--out", "model.pt2"],
        ["train", "data", "--schedule", "screened"],
        ["train", "data", "--schedule", "none", "--out", "run"],
    ):
        assert main(words) == 2
        assert "their_code:net" in capsys.readouterr().err
        assert "their_code" not in sys.modules
    assert main(["predict", "run", "data", "--model", "their_code:net"]) == 0
    del sys.modules["their_code"]


def test_only_folders_that_exist_are_taken_out_of_a_page(tmp_path):
    root = make_folder(tmp_path / "my data", {"cat": 1})
    text = f"'{root}/cat/0.png', {root} and {tmp_path}/site/1.png are /m/01g3 or a/b at 1/2"
    wanted = "'cat/0.png', my data and site/1.png are /m/01g3 or a/b at 1/2"
    assert without_folders(text, str(root)) == wanted
