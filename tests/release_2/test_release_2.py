"""What release 2 stored still opens, and what was written against it still runs."""

import json
import pickle
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import run_example, todays_examples
from release_1.cases import noise, weight_layout
from runs import Command, curves, record

import pba
from pba.cli.main import build_parser, main
from pba.core.config_file import read_config
from pba.models.registry import Head, build_model
from pba.tasks.choice import built_in_task
from release_2 import cases

ARCHIVE = Path(__file__).parents[1] / "stored/release-2.tar.xz"
with tarfile.open(ARCHIVE) as archive:
    FACTS = json.load(archive.extractfile("facts.json"))
# Another processor rounds the training differently, and may use bfloat16.
CLOSE = {"rel": 0.05, "abs": 0.02}
# test_docs.py runs the pages that are still the same.
CHANGED_PAGES = [
    page
    for page, blocks in FACTS["manual"]["python"].items()
    if blocks != todays_examples().get(page)
]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("backend", ["torch", "cpu", "triton"])
def test_seeded_policies_give_the_same_pixels_and_targets(stored, backend, monkeypatch):
    monkeypatch.setenv("PBA_BACKEND", backend)
    on_gpu = backend == "triton" and torch.cuda.is_available()
    wanted = np.load("pixels.npz")
    for name, found in cases.augmented("cuda" if on_gpu else "cpu").items():
        np.testing.assert_allclose(found, wanted[name], atol=1e-4, err_msg=name, strict=True)


def test_a_pickled_augment_and_its_state_dict_go_on_where_they_were(stored):
    unpickled, state = pickle.loads(Path("augment.pickle").read_bytes())
    restored = pba.Augment(cases.STAGED, fill=7)
    restored.load_state_dict(state)
    assert unpickled.schedule == cases.STAGED
    for augment in (unpickled, restored):
        pixels = augment(noise(4, 3, 8, 8))
        np.testing.assert_array_equal(pixels, np.load("pixels.npz")["unpickled"])


def test_schedules_are_written_back_as_they_were(stored):
    paths = [stored / "search/schedule.json", *stored.glob("schedules/*.json")]
    assert len(paths) == 8
    for path in paths:
        assert pba.Schedule.load(path).to_json() == path.read_text()


@pytest.mark.parametrize("words", [cases.SEARCH, cases.TRAIN, cases.COMPARE], ids=lambda w: w[0])
def test_finished_runs_are_recognised_by_flags_and_by_config(stored, words, capsys):
    run = words[0]
    before = record(stored / run)
    for given in (words, [run, "--config", f"{run}/config.yaml"]):
        assert main([*given, "--out", run]) == 0
        assert "already finished" in capsys.readouterr().err
    assert record(stored / run) == before


def test_a_finished_search_gives_its_result_and_says_what_it_learned(stored, capsys):
    settings = read_config(Path("search/config.yaml"), pba.SearchConfig)
    found = pba.search(pba.SearchConfig(**settings, out="search"))
    summary = record(stored / "search")
    assert (found.winner, found.val_error) == (summary["winner"], summary["val_error"])
    assert found.schedule == pba.Schedule.load("search")
    said = capsys.readouterr().err
    assert all(effect["words"] in said for effect in summary["effects"].values())


@pytest.mark.parametrize("run", ["search", "train", *(f"train-{task}" for task in cases.TASKS)])
def test_models_give_the_outputs_that_they_gave(stored, run):
    wanted = np.load("outputs.npz")[run]
    np.testing.assert_allclose(cases.outputs_of(run), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", cases.MODELS)
def test_built_in_networks_take_the_same_weights(name):
    task = built_in_task(cases.MODELS[name])
    network = build_model(name, 10, (32, 64), Head(task.OUTPUTS, task.NAME))
    assert weight_layout(network) == FACTS["layouts"][name]


@pytest.mark.parametrize("run", ["cut-among-members", "cut-among-finalists"])
@pytest.mark.slow
def test_a_search_that_was_cut_off_keeps_its_rounds_and_finishes(stored, run):
    journal = sorted(stored.glob(f"{run}/work/rounds/*.json"))
    kept = [json.loads(path.read_text())["round"] for path in journal]
    said = Command(*cases.SEARCH, "--out", run).finish()
    assert f"Resuming after epoch {kept[-1]['stop']}" in said
    assert "failed" not in said
    rounds = record(stored / run, "history")["rounds"]
    assert rounds[: len(kept)] == kept
    assert rounds[-1]["stop"] == pba.Schedule.load(run).epochs == 20
    assert all(len(finished["members"]) == 16 for finished in rounds)
    assert not any(policy.invert for _, policy in pba.Schedule.load(run).stages)
    assert record(stored / run).keys() >= record(stored / "search").keys()
    assert pba.load_model(run).classes == ["a", "b", "c"]
    assert not (stored / run / "work").exists()


def test_a_training_that_was_cut_off_ends_like_the_whole_one(stored):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pba.training.trainer.Trainer.reset", None)  # it must not start afresh
        assert main([*cases.TRAIN, "--out", "cut-train"]) == 0
    now, then = (record(stored / run)["curve"] for run in ("cut-train", "train"))
    losses = [point["train_loss"] for point in then]
    assert [point["train_loss"] for point in now] == pytest.approx(losses, **CLOSE)
    assert len(curves(stored / "cut-train")["train", "train/loss"]) == 40


def test_a_comparison_that_was_cut_off_ends_like_the_whole_one(stored):
    assert main([*cases.COMPARE, "--out", "cut-compare"]) == 0
    now, then = (record(stored / run) for run in ("cut-compare", "compare"))
    assert now.keys() >= then.keys()
    for name, arm in then["arms"].items():
        assert now["arms"][name]["test_errors"][0] == pytest.approx(arm["test_errors"][0], abs=0.09)


def test_the_public_names_stay():
    assert all(getattr(pba, name) for name in FACTS["names"])


@pytest.mark.parametrize("page", CHANGED_PAGES)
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
    assert len(lines) >= 10
    for line in lines:
        words = shlex.split(line, comments=True)[1:]
        assert build_parser().parse_args(words).command == words[0]
    for path in stored.glob("configs/*.yaml"):
        kind = pba.SearchConfig if path.name.startswith("search") else pba.TrainConfig
        assert kind(**read_config(path, kind)) != kind()
