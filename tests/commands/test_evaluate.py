"""A trained model's report, `pba evaluate`, and the top classes."""

import csv
import html
import io
import json
import re
import shutil

import jiwer
import numpy as np
import pytest
from folders import make_folder, picture, snapshot, splits
from PIL import Image
from sklearn import metrics
from task_data import MAKERS, measured, scenes, table, written

import pba
from pba.cli.main import main

CLASSES = ["<b>", "cat", "dog"]


def pba_(*words):
    return main(list(map(str, words)))


def trained(data, out, **settings):
    settings = {"epochs": 6, "batch_size": 8, "threads": 1, "schedule": "none", **settings}
    return pba.train(pba.TrainConfig(data=data, out=out, **settings))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three test images are under a wrong label."""
    root = tmp_path_factory.mktemp("evaluate")
    data = make_folder(root / "photos", splits(16, 4, 6, CLASSES))
    for number, (true, filed) in enumerate([("cat", "dog"), ("cat", "dog"), ("dog", "<b>")]):
        picture(f"x/{true}/{number}").save(data / f"test/{filed}/wrong{number}.png")
    return data, trained(data, root / "run", epochs=12)


def test_the_report_of_a_training_shows_its_mistakes(photos):
    data, result = photos
    paths = sorted(data.glob("test/*/*"))
    truth, found = [p.parent.name for p in paths], pba.load_model(result.out).predict(paths)
    page = (result.out / "report.html").read_text()
    cells = re.findall(
        r">(\d+)</td>", page.partition('class="confusion"')[2].partition("</table")[0]
    )
    assert list(map(int, cells)) == metrics.confusion_matrix(truth, found).ravel().tolist()
    wrong = {
        str(p.relative_to(data)) for p, a, b in zip(paths, truth, found, strict=True) if a != b
    }
    shown = re.findall(r'class="note">(test/.*?)</span>', page)
    assert set(map(html.unescape, shown)) == wrong >= {"test/dog/wrong0.png", "test/<b>/wrong2.png"}
    assert "<b><b>" not in page
    recalls = metrics.recall_score(truth, found, average=None)
    assert pba.evaluate(result.out, data).parts == pytest.approx(
        dict(zip(CLASSES, 1 - recalls, strict=True))
    )


def test_its_own_data_is_scored_on_the_test_split(photos, capsys):
    data, result = photos
    before = snapshot(result.out)
    assert pba_("evaluate", result.out, data, "--json") == 0
    said = capsys.readouterr()
    found = json.loads(said.out)
    assert (found["split"], found["images"]) == ("test", 21)
    assert found["error"] == pytest.approx(result.test_error)
    assert "Warning" not in said.err
    assert snapshot(result.out) == before
    assert pba.evaluate(result.out, data, split="val").error == pytest.approx(result.val_error)


def test_other_data_is_scored_whole_and_its_classes_match_by_name(photos, tmp_path, capsys):
    other = make_folder(tmp_path / "other", {"ant": 2, "dog": 5})
    with pytest.raises(pba.PBAError, match=r"'ant'.*--assume known-classes"):
        pba.evaluate(photos[1].out, other)
    found = pba.evaluate(photos[1].out, other, assume="known-classes")
    guesses = pba.load_model(photos[1].out).predict(sorted(other.glob("dog/*")))
    assert (found.split, found.images) == ("all", 5)
    assert found.error == pytest.approx(np.mean([guess != "dog" for guess in guesses]))
    assert "'ant'" in capsys.readouterr().err


def test_images_that_it_trained_on_do_not_pass_for_new_ones(photos, tmp_path, capsys):
    data, result = photos
    grown = shutil.copytree(data, tmp_path / "grown")
    picture("x/cat/new").save(grown / "train/cat/new.png")
    assert pba.evaluate(result.out, grown).images == 21
    found = pba.evaluate(result.out, grown, split="all")
    assert found.images == 22
    assert "60 of the 82 images are left out" in found.warnings[-1]
    with pytest.raises(pba.PBAError, match="all of these images"):
        pba.evaluate(result.out, data / "train", split="all")
    assert pba.evaluate(result.out, data / "train", split="train").images == 48

    for path in list(grown.glob("train/cat/*")):
        Image.open(path).save(path.with_stem(f"anew{path.stem}").with_suffix(".jpg"), quality=95)
    assert pba.evaluate(result.out, grown, split="all").images == 22 + 1
    picture("x/cat/newer").save(grown / "test/cat/newer.png")
    assert pba.evaluate(result.out, grown).images == 22


def test_made_splits_are_made_again_as_the_run_made_them(tmp_path):
    data = make_folder(tmp_path / "data", {"a": 20, "b": 20})
    result = trained(data, "run", test_size=6, epochs=1)
    found = pba.evaluate("run", data)
    assert (found.images, found.error) == (6, pytest.approx(result.test_error))


def test_its_own_test_split_is_without_the_copy_of_a_training_image(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    shutil.copy(data / "train/a/0.png", data / "test/a/copy.png")
    assert pba.evaluate(trained(data, "run", epochs=1).out, data).images == 8


@pytest.mark.parametrize("folders", [{"x": 2, "y": 2}, {".": 3}])
def test_labels_that_do_not_fit_are_refused(photos, tmp_path, capsys, folders):
    assert pba_("evaluate", photos[1].out, make_folder(tmp_path / "other", folders)) == 2
    assert "'cat'" in capsys.readouterr().err


def test_it_replaces_only_its_own_report(photos, tmp_path):
    data, result = photos
    assert [pba_("evaluate", result.out, data, "--out", "new") for _ in range(2)] == [0, 0]
    assert pba_("evaluate", result.out, data, "--out", result.out) == 2
    (tmp_path / "new/report.html").write_text("mine")
    assert pba_("evaluate", result.out, data, "--out", "new") == 2
    assert (tmp_path / "new/report.html").read_text() == "mine"


def test_the_top_classes(photos, capsys):
    image, model = photos[0] / "test/cat/0.png", pba.load_model(photos[1].out)
    assert pba_("predict", photos[1].out, image, "--top", 5) == 0
    header, row = csv.reader(io.StringIO(capsys.readouterr().out))
    chances, order = model(model.preprocess(image)[None])[0].softmax(0).sort(descending=True)
    assert header[:5] == ["path", "label", "probability", "label_2", "probability_2"]
    assert row[1::2] == [CLASSES[n] for n in order]
    assert list(map(float, row[2::2])) == pytest.approx(chances.tolist(), abs=1e-4)


@pytest.mark.parametrize("task", MAKERS)
def test_every_task_is_evaluated_as_in_training(task, tmp_path):
    data = MAKERS[task](tmp_path / "data")
    result = trained(data, "run", epochs=1)
    found = pba.evaluate("run", data)
    assert (found.task, found.error) == (task, pytest.approx(result.test_error, abs=1e-5))
    if task != "text":
        assert np.mean(list(found.parts.values())) == pytest.approx(found.error, abs=1e-5)
    assert "<figure>" in (found.out / "report.html").read_text()
    assert pba_("predict", "run", data, "--top", 2) == 2


def test_columns_of_numbers_match_by_name(tmp_path):
    trained(measured(tmp_path / "data"), "run")
    other = table(
        tmp_path / "other", ["cold", "heat"], lambda n: (picture(f"{n}"), [-n / 3, 999.5]), 9
    )
    found = pba.load_model("run").predict([other.parent / f"images/{n}.png" for n in range(9)])
    wanted = metrics.mean_absolute_error([[999.5, -n / 3] for n in range(9)], found)
    assert pba.evaluate("run", other).error == pytest.approx(wanted, rel=1e-4)


def test_characters_match_and_unknown_ones_are_errors(tmp_path):
    trained(written(tmp_path / "data"), "run", epochs=20)
    texts = ["xa", "x", "ox", "aox"]
    images = [Image.open(tmp_path / f"data/images/{6 * n + 5}.png") for n in range(4)]
    other = table(tmp_path / "other", ["text"], lambda n: (images[n], [texts[n]]), 4)
    found = pba.load_model("run").predict(images)
    assert any(found)
    assert pba.evaluate("run", other).error == pytest.approx(jiwer.cer(texts, found))


def test_masks_that_lack_a_class_keep_the_models_numbers(tmp_path):
    trained(scenes(tmp_path / "data"), "run")
    flat = {"image": "images/{n}.png", "mask": "masks/{n}.png", "size": lambda n: (24, 32)}
    other = scenes(tmp_path / "other", 3, **flat, first=100, spell=lambda mask: mask * (mask != 1))
    found = pba.load_model("run").predict(sorted(other.glob("images/*")))
    truth = [np.array(Image.open(path)) for path in sorted(other.glob("masks/*"))]
    wanted = 1 - metrics.jaccard_score(np.ravel(truth), np.ravel(found), average="macro")
    assert pba.evaluate("run", other).error == pytest.approx(wanted, abs=1e-3)
    unlike = scenes(tmp_path / "unlike", 3, **flat, spell=lambda mask: mask * 100)
    with pytest.raises(pba.PBAError, match="do not fit"):
        pba.evaluate("run", unlike)
