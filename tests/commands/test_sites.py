"""Validation and test images from other sites."""

import json
import re

import numpy as np
import pytest
import torch
from box_data import box_table, coco, write
from folders import make_folder, splits
from PIL import Image
from runs import curves, record
from task_data import MAKERS, save, scenes
from without_ray import without_ray

import pba
from pba.analysis.stress import STRESSES
from pba.cli.main import main
from pba.core.settings import DataConfig
from pba.data.sites import open_catalog


def site(root, tint=(0, 0, 0), count=20, classes=("across", "down"), seed=0):
    """Stripes, whose direction is the class."""
    rng = np.random.default_rng([seed, *tint])
    for name in classes:
        for n in range(count):
            stripes = np.zeros((16, 16, 3)) + 90 * (np.arange(16) // 2 % 2)[:, None]
            pixels = stripes.swapaxes(0, 1) if name == "across" else stripes
            pixels = pixels + tint + rng.integers(30, size=(16, 16, 3))
            save(pixels.astype(np.uint8), root / f"{name}/{n}.png")
    return root


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    return {
        "data": site(root / "home"),
        "val_data": site(root / "near", (120, 0, 0), 6),
        "test_data": site(root / "far", (0, 0, 120), 5),
    }


def folders_of(catalog, split):
    return {catalog.name(index).split("/")[-3] for index in catalog.spans[split]}


def test_each_split_is_all_of_its_site(sites):
    catalog = open_catalog(DataConfig(**sites))
    assert (catalog.counts, len(catalog.spans["home"])) == ({"train": 32, "val": 12, "test": 10}, 8)
    found = [folders_of(catalog, split) for split in catalog.spans]
    assert found == [{"home"}, {"home"}, {"near"}, {"far"}]
    for index, target in enumerate(catalog.targets):
        assert catalog.task.names[target] == catalog.name(index).split("/")[-2]
    assert any("29 points" in note for note in catalog.notes)
    assert open_catalog(DataConfig(**sites, val_size=5)).counts["val"] == 5


def test_labels_are_matched_by_name_and_a_mismatch_is_named(sites, tmp_path):
    other = site(tmp_path / "other", count=3, classes=("down", "askew"), seed=1)
    with pytest.raises(pba.PBAError, match="'askew'"):
        open_catalog(DataConfig(data=sites["data"], val_data=other))
    catalog = open_catalog(DataConfig(data=sites["data"], val_data=other, assume="known-classes"))
    assert catalog.targets_of("val").tolist() == [1] * 3
    assert all(name in " ".join(catalog.warnings) for name in ("'askew'", "'across'"))
    with pytest.raises(pba.PBAError, match=r"labels of the test site \('a', 'b'\)"):
        open_catalog(DataConfig(data=other, test_data=make_folder(tmp_path / "ab", splits())))


def test_a_column_of_sites(sites):
    root = sites["data"].parent
    images = [path.relative_to(root) for path in sorted(root.glob("*/*/*.png"))]
    rows = [f"{path},{path.parts[1]},{path.parts[0]}" for path in images]
    table = {"data": write(root / "all.csv", "\n".join(["path,label,lab", *rows]))}
    table["group_column"] = "lab"
    catalog = open_catalog(DataConfig(**table, val_groups=["near"], test_groups=["far"]))
    wanted = open_catalog(DataConfig(**sites))
    assert catalog.fingerprint(*catalog.spans) == wanted.fingerprint(*wanted.spans)
    assert catalog.units("val").max() == 11
    with pytest.raises(pba.PBAError, match="Did you mean 'near'"):
        open_catalog(DataConfig(**table, val_groups=["neer"]))


@pytest.mark.parametrize("task", [*MAKERS, "detection"])
def test_the_test_error_at_a_site_is_what_evaluate_finds_there(tmp_path, task):
    data = MAKERS.get(task, coco)(tmp_path / "data")
    other = MAKERS.get(task, box_table)(tmp_path / "other")
    for path in (tmp_path / "other").rglob("*.png"):
        if "masks" not in path.parts:
            Image.open(path).point(lambda level: level // 2 + 60).save(path)
    settings = {"schedule": "none", "epochs": 1, "out": tmp_path / "run"}
    run = pba.train(pba.TrainConfig(data=data, test_data=other, **settings))
    assert run.test_error == pytest.approx(
        pba.evaluate(run.out, other, out=tmp_path).error, abs=1e-4
    )
    assert run.home_error == run.val_error


def test_masks_of_other_values_are_refused(tmp_path):
    other = scenes(tmp_path / "other", 6, spell=lambda mask: 100 * mask)
    with pytest.raises(pba.PBAError, match=r"\('0', '100', '200'\) do not fit"):
        open_catalog(DataConfig(data=scenes(tmp_path / "data", 6), val_data=other))


def test_datasets_as_sites(sites):
    datasets = {name: list(pba.ImageDataset(path)) for name, path in sites.items()}
    assert open_catalog(DataConfig(**datasets)).counts == {"train": 32, "val": 12, "test": 10}
    with pytest.raises(pba.PBAError, match="no mix"):
        open_catalog(DataConfig(data=sites["data"], val_data=datasets["val_data"]))


def test_both_errors_are_shown_and_the_sites_are_inherited(sites, tmp_path, capsys):
    quick = {"model": "networks:tiny", "epochs": 6, "concurrency": 1, "batch_size": 4}
    with without_ray():
        found = pba.search(
            pba.SearchConfig(**sites, **quick, population=2, out=tmp_path / "search")
        )
    summary = record(found.out)
    assert summary["screen"]["images"] == 8
    starters = json.loads((found.out / "history.json").read_text())["rounds"][0]["members"]
    assert pba.Policy.from_dict(starters[0]["policy"]) == pba.Policy.named("robust")
    assert summary["screen"]["site"]["looks"][-1] == "redder"
    assert starters[1]["policy"]["borrow"]
    assert curves(found.out)["winner", "home/error"][-1][1] == pytest.approx(found.home_error)
    page = (found.out / "report.html").read_text()
    assert ("changed to match" in page, "the test site" in page) == (True, False)

    following = {"data": sites["data"], "schedule": found.out}
    config = pba.CompareConfig(
        **following, seeds=1, concurrency=1, metric="loss", out=tmp_path / "compare"
    )
    result = pba.compare(config)
    robust = record(result.out)["arms"]["robust"]
    scores = f"{robust['test_score']:.3f}\\D+{robust['val_score']:.3f}"
    assert re.search(f"robust .*{scores}", capsys.readouterr().err)
    assert re.search(scores, (result.out / "report.html").read_text())
    assert record(result.out)["splits"] == {"train": 32, "val": 12, "test": 10}
    assert result.arms["robust"].home_error is not None
    assert "At home they have" in result.message

    pba.train(pba.TrainConfig(**following, out=tmp_path / "train"))
    assert "Error at home" in capsys.readouterr().err
    assert "test images, and" not in (tmp_path / "train/report.html").read_text()  # both at home
    with pytest.raises(pba.PBAError, match=r"12 of the 12 images of test.*Give another site"):
        pba.train(pba.TrainConfig(**following, test_data=sites["val_data"], out=tmp_path / "t"))


def test_training_on_the_validation_images_too(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    words = ["train", data, "--schedule", "none", "--epochs", 1, "--train-on-val"]
    assert main(list(map(str, [*words, "--out", tmp_path / "run"]))) == 0
    summary = record(tmp_path / "run")
    assert (summary["splits"], summary["val_error"]) == ({"train": 24, "val": 0, "test": 8}, None)
    assert pba.evaluate(tmp_path / "run", data, out=tmp_path).error == summary["test_error"]


def test_stress_finds_what_a_model_depends_on(tmp_path, capsys):
    """Its classes differ in nothing but their finest detail."""
    rng = np.random.default_rng(0)
    for n in range(80):
        pixels = (
            100 + rng.integers(8, size=(16, 16, 3)) + 40 * (n % 2) * (-1) ** np.arange(16)[:, None]
        )
        save(pixels.astype(np.uint8), tmp_path / f"data/{'ab'[n % 2]}/{n}.png")
    torch.manual_seed(0)
    settings = {"model": "networks:tiny", "epochs": 10, "out": tmp_path / "run"}
    run = pba.train(pba.TrainConfig(data=tmp_path / "data", schedule="none", **settings))
    capsys.readouterr()
    words = ["evaluate", run.out, tmp_path / "data", "--stress", "--json", "--out", tmp_path / "e"]
    assert main(list(map(str, words))) == 0
    out, said = capsys.readouterr()
    stress = json.loads(out)["stress"]
    assert list(stress) == list(STRESSES)
    assert (run.test_error, stress["colour"][0], stress["blur"][2]) == (0, 0, 0.5)
    assert "Weak under changes of blur" in said
    assert "Under stress" in (tmp_path / "e/report.html").read_text()


def test_a_report_names_files_without_this_machines_folders(sites, tmp_path):
    quick = {"model": "networks:tiny", "epochs": 1, "lr": 1e-9, "schedule": "none"}
    run = pba.train(pba.TrainConfig(**sites, **quick, out=tmp_path / "run"))
    pba.evaluate(run.out, sites["test_data"], out=tmp_path / "scores")
    for folder in (run.out, tmp_path / "scores"):
        page = (folder / "report.html").read_text()
        assert re.findall(r">([^<>]+\.png)<", page)
        assert tmp_path.parent.name not in page
