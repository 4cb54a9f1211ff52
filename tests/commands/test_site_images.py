"""--site-images on check, screen and search, and what follows for later commands."""

import json
import os
import shutil

import numpy as np
import pytest
from box_data import coco
from PIL import Image
from runs import curves, record
from site_data import home, labelled, picture, pictures, saved
from task_data import MAKERS
from without_ray import without_ray

import pba
from pba.cli.main import main
from pba.core.settings import SiteConfig
from pba.data import site_images
from pba.data.sites import open_catalog
from pba.runs.naming import out_folder

QUICK = {"epochs": 30, "batch_size": 16, "device": "cpu"}


def run(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return home(tmp_path_factory.mktemp("sites") / "home")


@pytest.fixture(scope="module")
def blue(data):
    return labelled(data.with_name("blue"), 25, 1, "blue")


@pytest.fixture(scope="module")
def screened(data, blue):
    out = data.with_name("screen")
    return pba.screen(pba.ScreenConfig(data=data, site_images=blue, out=out, **QUICK))


def test_check_says_it_in_words_and_pictures(data, blue, tmp_path, capsys):
    assert run("check", data, "--out", tmp_path / "plain.png") == 0
    assert run("check", data, "--site-images", blue, "--out", tmp_path / "site.png") == 0
    assert "bluer than your training images" in capsys.readouterr().out
    assert Image.open(tmp_path / "site.png").height > Image.open(tmp_path / "plain.png").height
    assert run("check", data, "--val-data", blue, "--json") == 0
    assert json.loads(capsys.readouterr().out)["site"]["match"]["borrow"] == 1


def test_the_screen_covers_the_difference_and_hedges(screened, blue):
    ((_, policy),) = screened.schedule.stages
    assert policy.borrow and policy.scale and policy.noise
    assert screened.site.explained > 0.6
    assert "changed to match" in (screened.out / "report.html").read_text()
    assert f"--site-images {blue}" in record(screened.out)["next"]["Search for a better one:"]
    assert (screened.out / "schedule.json").stat().st_size < 2000


def test_a_site_like_home_adds_nothing(data, tmp_path):
    same = saved(tmp_path / "same", pictures(50, 5))
    settings = {"data": data, **QUICK, "epochs": 6}
    found = pba.screen(pba.ScreenConfig(**settings, site_images=same, out=tmp_path / "a"))
    assert found.schedule == pba.screen(pba.ScreenConfig(**settings, out=tmp_path / "b")).schedule


def test_a_hue_that_is_the_label_is_left_alone(tmp_path):
    """The classes lie 40 degrees apart, and the site's hues are anywhere."""
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        for name, colour in {"red": (220, 30, 30), "orange": (220, 150, 30)}.items():
            saved(
                tmp_path / "data" / split / name, [picture(rng, "ring", colour) for _ in range(60)]
            )
    turned = pba.Augment(pba.Policy(hue=0.3, share=1), seed=0)
    site = saved(
        tmp_path / "site", [turned(picture(rng, "ring", (220, 90, 30))) for _ in range(80)]
    )
    settings = {"site_images": site, "test_size": 0, "forbid": ["borrow"], **QUICK}
    found = pba.screen(pba.ScreenConfig(data=tmp_path / "data", out=tmp_path / "run", **settings))
    assert found.site.levels["hue"] >= 0.15
    assert found.schedule.at(0).hue <= 0.075
    assert "changes the label, so the schedule" in (found.out / "report.html").read_text()


def test_without_labels_the_search_gives_an_estimate(data, blue, screened, tmp_path, capsys):
    config = pba.SearchConfig(data=data, site_images=blue, out=tmp_path / "run", **QUICK)
    with without_ray():
        found = pba.search(config)
    assert all(policy.borrow for _, policy in found.schedule.stages)
    said = capsys.readouterr().err
    assert "That is an estimate" in said and "imitated images in the screen" not in said
    assert "--test-data" in record(found.out)["next"]["Test it against the free policies:"]
    history = json.loads((found.out / "history.json").read_text())["rounds"]
    assert pba.Policy.from_dict(history[0]["members"][0]["policy"]) == screened.schedule.at(0)
    assert curves(found.out)["winner", "site_estimate/error"][-1][1] == pytest.approx(
        found.site_estimate
    )
    at_home = pba.evaluate(found.out, data, split="val", out=tmp_path / "report")
    assert found.val_error == pytest.approx(at_home.error)
    with pytest.raises(pba.PBAError, match="trained or validated on all"):
        pba.evaluate(found.out, blue, out=tmp_path / "report")
    with pytest.raises(pba.PBAError, match="site-images was"):
        pba.search(config.updated(site_images=None))
    with pytest.raises(pba.PBAError, match="site images changed"):
        pba.search(config.updated(site_images=blue / "ring"))


def test_the_sites_images_are_never_test_images(data, blue, screened, tmp_path):
    following = {"data": data, "schedule": screened.out, "epochs": 1}
    mixed = shutil.copytree(blue, tmp_path / "mixed")
    with pytest.raises(pba.PBAError, match="--site-images count"):
        pba.train(pba.TrainConfig(**following, test_data=mixed, out=tmp_path / "a"))
    for shape in ("ring", "cross"):
        for number, image in enumerate(pictures(4, 77, "blue", [shape])):
            image.save(mixed / shape / f"new-{'wxyz'[number]}.png")
    trained = pba.train(pba.TrainConfig(**following, test_data=mixed, out=tmp_path / "b"))
    assert record(trained.out)["splits"]["test"] == 8


def test_few_of_many_images_are_read_and_all_count_as_seen(data, blue, tmp_path, monkeypatch):
    monkeypatch.setattr(site_images, "_MOST_READ", 12)
    config = pba.ScreenConfig(data=data, site_images=blue, epochs=2, out=tmp_path / "screen")
    found = pba.screen(config)
    assert found.site.images == 12
    os.symlink(blue, tmp_path / "link")
    following = {"data": data, "schedule": found.out, "out": tmp_path / "train"}
    with pytest.raises(pba.PBAError, match=r"all \d\d test images"):
        pba.train(pba.TrainConfig(**following, test_data=tmp_path / "link"))


def test_a_comparison_needs_the_site_and_its_rival_is_robust(data, screened, tmp_path):
    config = pba.CompareConfig(
        data=data, schedule=screened.out, epochs=2, seeds=2, concurrency=1, out=tmp_path / "run"
    )
    with pytest.raises(pba.PBAError, match=r"for another site.*--test-data"):
        pba.compare(config)
    found = pba.compare(config.updated(test_data=labelled(tmp_path / "test", 6, 3, "blue")))
    assert (found.rival, len(found.arms["robust"].test_errors)) == ("robust", 2)


@pytest.mark.parametrize("task", [*MAKERS, "detection"])
def test_every_task(task, tmp_path):
    data = MAKERS.get(task, coco)(tmp_path / "data")
    files = [path for path in (tmp_path / "data").rglob("*.png") if "masks" not in path.parts]
    dark = [Image.open(path).convert("RGB").point(lambda level: level // 3) for path in files]
    site = saved(tmp_path / "site", dark)
    config = pba.SearchConfig(
        data=data, site_images=site, epochs=2, population=2, out=tmp_path / "r"
    )
    with without_ray():
        found = pba.search(config)
    assert "darker" in record(found.out)["screen"]["site"]["looks"]
    assert found.site_estimate is not None


def test_folders_that_cannot_stand_for_a_site(data, blue, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    broken = saved(tmp_path / "broken", pictures(12, 0))
    for path in broken.iterdir():
        path.write_bytes(b"no image")
    cases = {
        tmp_path / "gone": "does not exist",
        tmp_path / "empty": "No images found",
        broken: "cannot be read",
        saved(tmp_path / "few", pictures(3, 0) * 5): "too few different images",
        data: "are training or validation images",
        shutil.copytree(data / "train", tmp_path / "copy"): "are training or validation images",
    }
    for folder, cause in cases.items():
        for command in ("check", "screen", "search"):
            out = [] if command == "check" else ["--out", tmp_path / "run"]
            assert run(command, data, "--site-images", folder, *out) == 2
            assert cause in capsys.readouterr().err.partition("Error: ")[2]
    assert not (tmp_path / "run").exists()
    with pytest.raises(pba.PBAError, match="does not work with --program"):
        pba.screen(pba.ScreenConfig(program="programs:train", site_images=blue))


def test_a_stray_training_image_does_not_count_as_the_sites(data, blue, tmp_path):
    site = shutil.copytree(blue, tmp_path / "site")
    shutil.copy(next((data / "train/ring").iterdir()), site / "stray.png")
    config = SiteConfig(data=data, site_images=site)
    found = site_images.open_site_images(config, open_catalog(config))
    assert len(found.rows) == 50 and "stray.png" in found.warnings[0]


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_validation_data_without_labels_is_pointed_here(task, data, tmp_path, capsys):
    data = MAKERS[task](tmp_path / "data") if task in MAKERS else data
    assert run("check", data, "--val-data", saved(tmp_path / "flat", pictures(12, 0))) == 2
    assert "give them as --site-images" in capsys.readouterr().err


def test_a_run_for_a_site_does_not_take_the_folder_of_one_for_home(data, blue):
    assert out_folder("screen", pba.ScreenConfig(data=data)).name == f"screen-{data.name}"
    for_the_site = out_folder("search", pba.SearchConfig(data=data, site_images=blue))
    assert for_the_site.name == f"search-{data.name}-for-{blue.name}"
