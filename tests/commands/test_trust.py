"""What keeps a verdict honest, and the user's files whole."""

import json
import os
import shutil

import numpy as np
import pytest
from folders import make_folder, snapshot, splits
from PIL import Image
from runs import record
from without_ray import without_ray

import pba
from pba.cli.main import main
from pba.data.catalog import build_catalog


def smooth_folder(root):
    for number in range(120):
        coarse = np.random.default_rng(number).integers(255, size=(4, 4, 3), dtype=np.uint8)
        (folder := root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(coarse).resize((32, 32), Image.BILINEAR).save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    root = tmp_path_factory.mktemp("trust")
    config = pba.SearchConfig(
        data=smooth_folder(root / "data"), out=root / "search", model="networks:tiny", epochs=1,
        image_size=24, test_size=4, forbid=["mirror"], metric="loss", population=2, concurrency=1,
        preset="wide", device="cpu",
    )  # fmt: skip
    with without_ray():
        return config.data, pba.search(config).out


@pytest.fixture
def run(capsys, tmp_path):
    def command(*words, status=0, out="run"):
        quick = ["--epochs", 1, "--threads", 1] if words[0] == "train" else []
        found = main(list(map(str, [*words, *quick, "--out", tmp_path / out])))
        said = capsys.readouterr().err
        assert found == status, said
        return said

    return command


def test_train_takes_the_searchs_settings_unless_a_flag_overrides_them(searched, run, tmp_path):
    data, search = searched
    said = run("train", data, "--schedule", search)
    taken = "--test-size 4 --model networks:tiny --image-size 24x24 --forbid mirror --metric loss"
    assert f"From the search: {taken}" in said
    assert "Plan: networks:tiny at 24x24" in said
    assert record(tmp_path / "run")["splits"]["test"] == 4
    assert "left out" not in said
    assert "already finished" in run("train", data, "--schedule", search)
    flags = "--metric", "accuracy", "--forbid", "none", "--model", "compact-narrow"
    run("train", data, "--schedule", search, *flags, out="other")
    asked = record(tmp_path / "other", "run")["asked"]
    assert [asked[k] for k in ("metric", "forbid", "image_size")] == ["accuracy", [], [24, 24]]


def test_a_run_of_release_1_keeps_its_own_settings(searched, run, tmp_path):
    data, search = searched
    shutil.copy(search / "schedule.json", bare := tmp_path / "bare.json")
    assert "no record" in run("train", data, "--schedule", bare)
    beginning = record(tmp_path / "run", "run")
    del beginning["asked"]["task"], beginning["inherited"]
    beginning["version"] = 1
    (tmp_path / "run/run.json").write_text(json.dumps(beginning))
    assert "From the search" not in run("train", data, "--schedule", search)


@pytest.mark.parametrize("resave", [None, "{}.jpg", "renamed-{}.jpg"])
def test_what_the_search_saw_is_no_test_image(searched, run, tmp_path, resave):
    data, search = searched
    unseen = pba.ImageDataset(data, "test")  # a fifth of all, of which the search left out 4
    if resave:
        data = shutil.copytree(data, tmp_path / "data")
        for path in list(data.glob("*/*.png")):
            Image.open(path).save(path.with_name(resave.format(path.stem)), quality=80)
            path.unlink()
    make_folder(
        data := shutil.copytree(data, tmp_path / "more"), {"a/new": 10, "b/new": 10}, (32, 32)
    )
    test = pba.ImageDataset(data, "test")
    seen = {os.path.basename(name).partition(".")[0] for name in names_seen(searched[0])}
    stems = [test.path(n).replace("renamed-", "") for n in range(len(test))]
    leaks = sum("/new/" not in s and os.path.basename(s).partition(".")[0] in seen for s in stems)
    said = run("train", data, "--schedule", search, "--test-size", "auto")
    assert 0 < leaks < len(test) > len(unseen)
    assert f"{leaks} of the {len(test)} test images are left out" in said
    assert record(tmp_path / "run")["splits"]["test"] == len(test) - leaks


@pytest.mark.parametrize("use", ["searched", "colour"])
def test_train_follows_a_comparisons_advice_and_settings(searched, tmp_path, capsys, use):
    (data, search), out = searched, tmp_path / "compare"
    flags = {"test_size": 30, "val_size": 10, "epochs": 2, "seeds": 1, "concurrency": 1}
    pba.compare(pba.CompareConfig(data=data, schedule=search, out=out, **flags))
    summary = record(out)
    (command,) = summary["next"].values()
    assert command.startswith(f"pba train {data} --schedule {out}")
    assert command in capsys.readouterr().err
    (out / "summary.json").write_text(json.dumps(summary | {"use": use}))
    result = pba.train(pba.TrainConfig(data=data, schedule=out, out=tmp_path / "run"))
    wanted = pba.Schedule.load(search if use == "searched" else use)
    assert pba.Schedule.load(result.out).at(0).knobs() == wanted.at(0).knobs()
    assert "Plan: networks:tiny at 24x24 (crop), 2 epochs" in capsys.readouterr().err
    # What the search saw stays out.
    assert record(result.out)["splits"]["test"] == summary["splits"]["test"] < 30
    assert pba.evaluate(result.out, data, out=tmp_path).images == summary["splits"]["test"]


def test_shrunk_photos_get_the_command_for_fine_tuning(run, tmp_path):
    data = make_folder(tmp_path / "photos", splits(), (90, 120))
    said = run("train", data, "--schedule", "mild")
    assert "from about 90 to 32 px" in said
    assert f"pba train {data} --schedule mild --threads 1 --pretrained --out" in said
    assert "--pretrained --out" not in run(
        "train", data, "--schedule", "mild", "--image-size", 16, out="b"
    )


def names_seen(data):
    catalog = build_catalog(pba.SearchConfig(data=data, test_size=4))
    return map(catalog.name, range(catalog.spans["val"].stop))


def test_on_other_data_nothing_is_left_out(searched, run, tmp_path):
    data = make_folder(tmp_path / "data", splits(test=1))
    said = run("train", data, "--schedule", searched[1])
    assert "do not fit this data" in said
    assert record(tmp_path / "run")["splits"]["test"] == 2


def test_an_unfinished_search_is_warned_of_and_never_overwritten(searched, run, tmp_path):
    data, search = searched[0], shutil.copytree(searched[1], tmp_path / "search")
    (search / "summary.json").unlink()
    assert "has not finished" in run("train", data, "--schedule", search)
    before = snapshot(search)
    assert "`pba search`" in run("train", data, "--schedule", "none", out="search", status=2)
    assert snapshot(search) == before


@pytest.fixture
def quick(tmp_path, monkeypatch):
    monkeypatch.setenv("PBA_CACHE_DIR", str(tmp_path / "cache"))
    data = make_folder(tmp_path / "data", splits())
    return "train", data, "--schedule", "none", "--threads", 1, "--model", "networks:tiny"


def test_a_damaged_cache_is_rebuilt(quick, run, tmp_path):
    run(*quick)
    for entry in tmp_path.glob("cache/*.entry"):
        with entry.open("r+b") as file:
            file.seek(100)
            file.write(bytes(entry.stat().st_size - 100))
    run(*quick, out="again")
    assert record(tmp_path / "again") == record(tmp_path / "run")


def test_only_our_own_files_are_deleted(quick, run, tmp_path):
    def put(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("mine")
        return names

    mine = put("cache/a.zip.partial", "cache/diary.entry", "run/.thesis.7.partial")
    run(*quick, "--cache-gb", 1e-5)
    mine += put("run/work/notes.txt", "run/work/rounds/1.txt", "run/tensorboard/train/plot.png")
    run(*quick)
    (tmp_path / "run/work/rounds").rename(tmp_path / "kept")
    (tmp_path / "run/summary.json").unlink()
    run(*quick)
    assert [name for name in mine if not (tmp_path / name).exists()] == ["run/work/rounds/1.txt"]


def test_a_lost_model_and_a_damaged_record_are_named(quick, run, tmp_path):
    run(*quick)
    (tmp_path / "run/model.safetensors").unlink()
    assert "model.safetensors is missing" in run(*quick, status=2)
    beginning = record(tmp_path / "run", "run")
    for damaged in (
        {**beginning, "planned": {"odd": 1}},
        {k: v for k, v in beginning.items() if k != "asked"},
    ):
        (tmp_path / "run/run.json").write_text(json.dumps(damaged))
        assert "run.json is damaged" in run(*quick, status=2)


def test_a_kill_of_apply_leaves_no_torn_copy(quick, run, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.replace", killed)
        run("apply", quick[1], "--schedule", "mild", status=130)
    assert not list(tmp_path.glob("run/**/*.png"))
    assert "Wrote 32" in run("apply", quick[1], "--schedule", "mild")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (OSError(30, "Read-only file system", "run/x"), "Cannot use run/x"),
        (FileNotFoundError(2, "No usable temporary directory found in []"), "TMPDIR"),
        (MemoryError(), "--batch-size"),
    ],
)
def test_the_machines_refusals_give_advice(quick, capsys, tmp_path, monkeypatch, error, advice):
    def refuse(*_):
        raise error

    monkeypatch.setattr("pba.commands.train.save_model", refuse)
    assert main(list(map(str, [*quick, "--out", tmp_path / "run"]))) in (1, 2)
    said = capsys.readouterr().err
    assert advice in said
    assert "--concurrency" not in said


def test_a_full_temporary_folder_gives_advice(quick, run, monkeypatch):
    usage = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(path)._replace(free=10**6))
    assert "set TMPDIR" in run("search", quick[1], "--device", "cpu", status=1)


def test_an_image_too_large_for_memory_is_named_before_training(quick, run, monkeypatch):
    Image.new("RGB", (3000, 2000)).save(quick[1] / "val/a/poster.png")
    monkeypatch.setattr("pba.training.job.total_memory", lambda: 1e8)
    assert "poster.png has 3000 x 2000" in run(*quick, "--resize", "none", status=2)


@pytest.mark.parametrize("model", ["Viewing", "lazy", "Squeezing"])
def test_ordinary_models_train_and_predict(quick, run, tmp_path, model):
    run(*quick, "--model", f"networks:{model}", "--eval-batch-size", 7)
    assert pba.load_model(tmp_path / "run").predict(str(quick[1] / "val/a/0.png"))[0] in "ab"


def test_a_failure_in_a_model_is_one_message_with_its_line(quick, run):
    said = run(*quick, "--model", "networks:FailsInEval", status=2)
    assert said.count("Error: --model networks:FailsInEval failed: IndexError") == 1
    assert "networks.py, line" in said
    assert "return [][0]" in said
