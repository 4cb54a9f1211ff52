"""What release 1 stored still opens, and what was written against it still runs."""

import csv
import io
import json
import pickle
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import run_example
from runs import Command, curves, record

import pba
from pba.cli.main import build_parser, main
from pba.core.config_file import read_config
from pba.models.registry import build_model
from release_1 import cases

ARCHIVE = Path(__file__).parents[1] / "stored/release-1.tar.xz"
with tarfile.open(ARCHIVE) as archive:
    FACTS = json.load(archive.extractfile("facts.json"))
# Another processor rounds the training differently, and may use bfloat16.
CLOSE = {"rel": 0.05, "abs": 0.02}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("backend", ["torch", "cpu", "triton"])
def test_seeded_policies_give_the_same_pixels(stored, backend, monkeypatch):
    monkeypatch.setenv("PBA_BACKEND", backend)
    on_gpu = backend == "triton" and torch.cuda.is_available()
    wanted = np.load("pixels.npz")
    for name, pixels in cases.augmented("cuda" if on_gpu else "cpu").items():
        np.testing.assert_array_equal(pixels, wanted[name], name, strict=True)


def test_a_pickled_augment_and_its_state_dict_go_on_where_they_were(stored):
    unpickled, state = pickle.loads(Path("augment.pickle").read_bytes())
    restored = pba.Augment(cases.STAGED, fill=7)
    restored.load_state_dict(state)
    assert unpickled.schedule == cases.STAGED
    for augment in (unpickled, restored):
        pixels = augment(cases.noise(4, 3, 8, 8))
        np.testing.assert_array_equal(pixels, np.load("pixels.npz")["unpickled"])


def test_schedules_are_written_back_as_they_were(stored):
    for path in (stored / "search/schedule.json", stored / "chars.json"):
        assert pba.Schedule.load(path).to_json() == path.read_text()
    Path("by-hand.json").write_text(FACTS["manual"]["json"]["formats.md"][0])
    assert pba.Schedule.load("by-hand.json").at(60).slots[0] == ("Rotate", 0.5, 3)


@pytest.mark.parametrize("words", [cases.SEARCH, cases.TRAIN, cases.COMPARE], ids=lambda w: w[0])
def test_finished_runs_are_recognised_by_flags_and_by_config(stored, words, capsys):
    run = words[0]
    before = record(stored / run)
    for given in (words, [run, "--config", f"{run}/config.yaml"]):
        assert main([*given, "--out", run]) == 0
        assert "already finished" in capsys.readouterr().err
    assert record(stored / run) == before


def test_finished_runs_give_their_results(stored):
    found = pba.search(pba.SearchConfig(**settings("search", pba.SearchConfig)))
    trained = pba.train(pba.TrainConfig(**settings("train", pba.TrainConfig)))
    compared = pba.compare(pba.CompareConfig(**settings("compare", pba.CompareConfig)))
    search, train, compare = (record(stored / run) for run in ("search", "train", "compare"))
    assert (found.winner, found.val_error) == (search["winner"], search["val_error"])
    assert (trained.val_error, trained.test_error) == (train["val_error"], train["test_error"])
    assert (compared.verdict, compared.rival) == (compare["verdict"], compare["rival"])
    assert compared.arms["none"].interval == tuple(compare["arms"]["none"]["interval"])


def settings(run, kind):
    return {**read_config(Path(run, "config.yaml"), kind), "out": run}


@pytest.mark.parametrize("run", ["search", "train"])
def test_models_predict_as_they_did(stored, run, capsys):
    assert main(["predict", run, "photos/test", "--device", "cpu"]) == 0
    now, then = (
        list(csv.reader(io.StringIO(text)))
        for text in (capsys.readouterr().out, Path(f"{run}.csv").read_text())
    )
    assert [row[:2] for row in now] == [row[:2] for row in then]
    assert [float(row[2]) for row in now[1:]] == pytest.approx(
        [float(row[2]) for row in then[1:]], abs=2e-4
    )


@pytest.mark.parametrize("name", cases.MODELS)
def test_built_in_networks_take_the_same_weights(name):
    assert cases.weight_layout(build_model(name, 10, None)) == FACTS["layouts"][name]


@pytest.mark.slow
def test_a_search_that_was_cut_off_takes_the_course_of_the_whole_one(stored):
    done = len(list(stored.glob("cut-search/work/rounds/*.json")))
    said = Command(*cases.SEARCH, "--out", "cut-search").finish()
    assert f"Resuming after epoch {3 * done}" in said
    assert "failed" not in said
    now, then = (record(stored / run, "history")["rounds"] for run in ("cut-search", "search"))
    assert len(now) == len(then)
    # Later rounds hang on a ranking that rounding could change.
    for ours, theirs in zip(now[: done + 1], then, strict=False):
        for member, wanted in zip(ours["members"], theirs["members"], strict=True):
            assert member.keys() >= wanted.keys()
            for key in ("parent", "policy", "lineage"):
                assert member[key] == wanted[key]
            assert member["scores"]["loss"] == pytest.approx(wanted["scores"]["loss"], **CLOSE)
    assert record(stored / "cut-search").keys() >= record(stored / "search").keys()


def test_a_training_that_was_cut_off_ends_like_the_whole_one(stored):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pba.training.trainer.Trainer.reset", None)  # it must not start afresh
        assert main([*cases.TRAIN, "--out", "cut-train"]) == 0
    now, then = (record(stored / run) for run in ("cut-train", "train"))
    assert now.keys() >= then.keys()
    assert [point.keys() for point in now["curve"]] == [point.keys() for point in then["curve"]]
    losses = [point["train_loss"] for point in then["curve"]]
    assert [point["train_loss"] for point in now["curve"]] == pytest.approx(losses, **CLOSE)
    assert len(curves(stored / "cut-train")["train", "train/loss"]) == 40


def test_a_comparison_that_was_cut_off_ends_like_the_whole_one(stored):
    assert main([*cases.COMPARE, "--out", "cut-compare"]) == 0
    now, then = (record(stored / run) for run in ("cut-compare", "compare"))
    assert now.keys() >= then.keys()
    for name, arm in then["arms"].items():
        assert now["arms"][name].keys() >= arm.keys()
        assert now["arms"][name]["test_errors"][0] == pytest.approx(arm["test_errors"][0], abs=0.09)


def test_the_public_names_stay():
    assert all(getattr(pba, name) for name in FACTS["names"])


@pytest.mark.parametrize("page", FACTS["manual"]["python"])
@pytest.mark.slow
def test_the_manuals_programs_run(page, tmp_path):
    run_example(FACTS["manual"]["python"][page], tmp_path)


def test_the_manuals_commands_and_configs_are_understood(stored):
    lines = [
        line
        for blocks in FACTS["manual"]["sh"].values()
        for line in "".join(blocks).splitlines()
        if line.startswith("pba ")
    ]
    assert len(lines) == 10
    for line in lines:
        words = shlex.split(line, comments=True)[1:]
        assert build_parser().parse_args(words).command == words[0]
    for path in stored.glob("configs/*.yaml"):
        kind = pba.SearchConfig if path.name.startswith("search") else pba.TrainConfig
        assert kind(**read_config(path, kind)) != kind()
