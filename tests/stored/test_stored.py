"""What each release stored opens whole. The archives were written by those releases' own code."""

import csv
import json
import pickle
import shutil
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from folders import snapshot
from PIL import Image, ImageOps
from runs import curves, record
from safetensors import safe_open
from safetensors.torch import load, save_file

import pba
from pba.cli.main import main
from pba.core.config_file import read_config
from stored import cases

RELEASES = list(cases.FINISHED)
FINISHED = [(release, run) for release, runs in cases.FINISHED.items() for run in runs]
CONFIGS = {
    "screen": pba.ScreenConfig,
    "search": pba.SearchConfig,
    "train": pba.TrainConfig,
    "compare": pba.CompareConfig,
}
# Another processor rounds the training differently, and may use bfloat16.
CLOSE = {"rel": 0.05, "abs": 0.02}


def archive_of(release):
    return Path(__file__).with_name(f"release-{release}.tar.xz")


def stored_outputs(release):
    with tarfile.open(archive_of(release)) as archive:
        return dict(np.load(archive.extractfile("outputs.npz")))


with tarfile.open(archive_of(3)) as archive:
    FACTS = json.load(archive.extractfile("facts.json"))
OUTPUTS = {release: stored_outputs(release) for release in (2, 3)}
MODELS = [
    (release, run)
    for release in OUTPUTS
    for run in OUTPUTS[release]
    if run not in FACTS["networks"]
]


@pytest.fixture(autouse=True)
def unpacked(release, tmp_path, monkeypatch):
    """Each test works in a copy of its release's archive."""
    shutil.unpack_archive(archive_of(release), tmp_path, filter="data")
    for path in (*tmp_path.glob("*/run.json"), *tmp_path.glob("*/config.yaml")):
        path.write_text(path.read_text().replace(cases.MADE_IN, tmp_path.as_posix()))
    monkeypatch.chdir(tmp_path)


def summary_of(run):
    return record(Path(run))


# Schedules and configs


@pytest.mark.parametrize(("release", "count"), [(1, 7), (2, 19), (3, 26)])
def test_schedules_load_with_every_value_and_are_saved_as_they_were(release, count, tmp_path):
    paths = [path for path in Path().rglob("*.json") if '"pba-schedule"' in path.read_text()[:50]]
    assert len(paths) == count
    for path in paths:
        written = json.loads(path.read_text())
        schedule = pba.Schedule.load(path)
        assert schedule.epochs == written["epochs"]
        assert schedule.source == written.get("source", {})
        for (start, policy), stage in zip(schedule.stages, written["stages"], strict=True):
            assert start == stage["start"]
            assert policy == pba.Policy(**stage["policy"])
        schedule.save(tmp_path / "saved")
        assert (tmp_path / "saved").read_text() == path.read_text()


@pytest.mark.parametrize("release", [3])
@pytest.mark.parametrize("name", cases.BY_HAND)
def test_a_schedule_of_version_3_is_the_one_that_was_saved(name):
    assert json.loads(Path(name).read_text())["version"] == 3
    assert pba.Schedule.load(name) == cases.BY_HAND[name]


@pytest.mark.parametrize("release", RELEASES)
def test_configs_are_understood():
    commands = {path: path.name.partition("-")[0] for path in Path("configs").iterdir()}
    for path in Path().glob("*/config.yaml"):
        commands[path] = record(path.parent, "run")["command"]
    assert len(commands) > 12
    for path, command in commands.items():
        written = yaml.safe_load(path.read_text())
        settings = read_config(path, CONFIGS[command])
        assert settings.keys() == written.keys() - {"format", "version"}, path
        config = CONFIGS[command](**settings)
        for name in written.keys() & {"model", "epochs", "batch_size", "lr", "seed", "population"}:
            assert getattr(config, name) == written[name], path


@pytest.mark.parametrize("release", RELEASES)
def test_the_public_names_stay():
    assert all(getattr(pba, name) for name in json.loads(Path("facts.json").read_text())["names"])


# Models


@pytest.mark.parametrize(("release", "run"), MODELS)
def test_a_model_gives_the_outputs_that_it_gave(release, run):
    np.testing.assert_allclose(cases.outputs_of(run), OUTPUTS[release][run], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("release", [1])
@pytest.mark.parametrize("run", ["search", "train"])
def test_a_model_predicts_what_it_predicted(run, capsys):
    assert main(["predict", run, "photos/test", "--model", "networks:tiny"]) == 0
    now = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    then = list(csv.DictReader(Path(f"{run}.csv").read_text().splitlines()))
    assert len(now) == 12
    for row, wanted in zip(now, then, strict=True):
        assert (Path(row["path"]), row["label"]) == (Path(wanted["path"]), wanted["label"])
        assert float(row["probability"]) == pytest.approx(float(wanted["probability"]), abs=2e-4)


# Releases 1 and 2 had some of these networks, with the same names and shapes of weights.
@pytest.mark.parametrize("release", [3])
@pytest.mark.parametrize("name", FACTS["networks"])
def test_a_built_in_network_takes_the_same_weights_and_gives_the_same_outputs(release, name):
    cases.write_model("made-up.safetensors", **FACTS["networks"][name])
    now = cases.outputs_of("made-up.safetensors")
    then = OUTPUTS[release][name]
    if name.startswith("detector"):  # boxes of nearly one score may change places
        now, then = now[:, :10, 5], then[:, :10, 5]
    np.testing.assert_allclose(now, then, rtol=1e-3, atol=1e-3 * then.std())


@pytest.mark.parametrize(
    ("release", "run"), [(release, run) for release, run in FINISHED if run.startswith("train")]
)
def test_evaluate_finds_the_test_error_of_a_training(release, run):
    before = snapshot(Path(run))
    data = cases.FINISHED[release][run][1]
    found = pba.evaluate(run, data, out="evaluation", device="cpu", **cases.own_code_of(run))
    assert found.images == summary_of(run)["splits"]["test"]
    assert found.error == pytest.approx(summary_of(run)["test_error"], **CLOSE)
    assert found.loss == pytest.approx(summary_of(run)["test_loss"], **CLOSE)
    assert snapshot(Path(run)) == before


@pytest.mark.parametrize("release", RELEASES)
def test_evaluate_finds_the_validation_loss_of_a_search():
    found = pba.evaluate(
        "search", "photos", split="val", out="evaluation", device="cpu", model="networks:tiny"
    )
    assert (found.images, found.error) == (18, summary_of("search")["val_error"])
    assert found.loss == pytest.approx(summary_of("search")["val_loss"], **CLOSE)


# Pickles


def next_outputs(augment):
    """Of a batch with a mask and boxes, and of a call in albumentations' manner."""
    images = cases.noise(16, 3, 12, 12)
    boxes = torch.tensor([[[1.0, 1, 6, 6]]] * 16)
    outputs = list(augment(images, masks=images[:, 0] % 4, boxes=boxes))
    sample = augment(image=cases.noise(12, 12, 3).numpy(), bboxes=[[4, 4, 5, 5]])
    return [*outputs, torch.as_tensor(sample["image"]), torch.tensor(sample["bboxes"])]


@pytest.mark.parametrize(
    ("release", "name"), [(1, "augment"), (2, "augment"), *((3, name) for name in cases.PICKLES)]
)
def test_a_pickled_augment_and_its_state_dict_go_on_where_they_were(release, name):
    unpickled, state = pickle.loads(Path(f"{name}.pickle").read_bytes())
    pickled_again = pickle.loads(pickle.dumps(unpickled))
    restored = cases.new_augment(release, name, seed=1)
    restored.load_state_dict(state)
    for augment in (unpickled, pickled_again, restored):
        todays = cases.augment_of(release, name)
        assert (augment.schedule, augment.policy) == (todays.schedule, todays.policy)
        torch.testing.assert_close(next_outputs(augment), next_outputs(todays), rtol=0, atol=0)
        for each in (augment, todays):
            each.set_epoch(5, epochs=6)
        torch.testing.assert_close(next_outputs(augment), next_outputs(todays), rtol=0, atol=0)


# Finished runs


def spoil_the_fingerprints():
    """Today's readers may see old data otherwise, so an old finished run must not depend on it."""
    for path in Path().rglob("0.png"):
        if "masks" not in path.parts:
            with Image.open(path) as image:
                changed = ImageOps.flip(image)
            changed.save(path)


@pytest.mark.parametrize(("release", "run"), FINISHED)
def test_a_finished_run_is_recognised_by_flags_and_by_config(release, run, capsys):
    words = cases.FINISHED[release][run]
    before = snapshot(Path(run))
    spoil_the_fingerprints()
    for given in (words, [words[0], "--config", f"{run}/config.yaml"]):
        assert main([*given, "--out", run]) == 0
        assert "already finished" in capsys.readouterr().err
    assert snapshot(Path(run)) == before


@pytest.mark.parametrize("release", RELEASES)
def test_a_finished_run_is_not_taken_for_one_with_other_settings(release, capsys):
    assert main([*cases.FINISHED[release]["train"], "--seed", "1", "--out", "train"]) == 2
    assert "seed" in capsys.readouterr().err


def result_of(run):
    command = record(Path(run), "run")["command"]
    settings = read_config(Path(run, "config.yaml"), CONFIGS[command])
    return getattr(pba, command)(CONFIGS[command](**settings, out=run))


@pytest.mark.parametrize(
    ("release", "run"), [(1, "search"), (2, "search"), (3, "search"), (3, "search-site")]
)
def test_a_finished_search_gives_its_result_and_says_what_it_learned(run, capsys):
    found = result_of(run)
    then = summary_of(run)
    assert (found.winner, found.val_error) == (then["winner"], then["val_error"])
    assert found.home_error == then.get("home_error")
    assert found.schedule == pba.Schedule.load(run)
    said = capsys.readouterr().err
    for effect in then.get("effects", {}).values():
        assert effect["verdict"] == "unclear" or effect["words"] in said


@pytest.mark.parametrize(
    ("release", "run"), [(release, run) for release, run in FINISHED if run.startswith("train")]
)
def test_a_finished_training_gives_its_result(run):
    found = result_of(run)
    then = summary_of(run)
    assert (found.val_error, found.test_error) == (then["val_error"], then["test_error"])
    assert found.home_error == then.get("home_error")


@pytest.mark.parametrize("release", RELEASES)
def test_a_finished_comparison_gives_its_result():
    found = result_of("compare")
    then = summary_of("compare")
    assert (found.verdict, found.rival) == (then["verdict"], then["rival"])
    assert found.message == then["message"]
    assert found.arms.keys() == then["arms"].keys()
    for name, arm in found.arms.items():
        assert list(arm.test_errors) == then["arms"][name]["test_errors"]
        assert list(arm.interval) == then["arms"][name]["interval"]


@pytest.mark.parametrize("release", [3])
def test_a_finished_screen_gives_its_result():
    found = result_of("screen")
    assert found.can_judge
    assert found.schedule == pba.Schedule.load("screen")
    assert (found.verdicts["channel_order"], found.verdicts["dust"]) == ("changes", "keeps")


def train_with(schedule, *more):
    words = ["train", "photos", "--model", "networks:tiny", "--device", "cpu", "--epochs", "1"]
    assert main([*words, "--schedule", schedule, *more, "--out", "new"]) == 0
    return yaml.safe_load(Path("new/config.yaml").read_text())


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("run", ["search", "train"])
def test_a_finished_run_serves_as_a_schedule(run):
    before = snapshot(Path(run))
    settings = train_with(run)
    assert pba.Schedule.load("new").stages == pba.Schedule.load(run).stages
    assert summary_of("new")["splits"] == {"train": 30, "val": 18, "test": 12}
    if run == "search":
        assert settings["forbid"] == record(Path(run), "run")["asked"]["forbid"]
    assert snapshot(Path(run)) == before


@pytest.mark.parametrize(("release", "advised"), [(1, "none"), (2, "standard"), (3, "standard")])
def test_a_finished_comparison_serves_for_the_policy_that_it_advised(advised):
    train_with("compare")
    ((_, policy),) = pba.Schedule.load("new").stages
    # The search's --forbid shows in trivial_excludes.
    assert replace(policy, trivial_excludes=()) == pba.Policy.named(advised)


@pytest.mark.parametrize("release", [3])
def test_a_finished_screen_serves_as_a_schedule_with_its_operation():
    train_with("screen", "--operation", "stored.cases:dust")
    assert pba.Schedule.load("new").stages == pba.Schedule.load("screen").stages


@pytest.mark.parametrize("release", [3])
def test_a_finished_search_hands_on_its_other_site():
    train_with("search-site")
    assert summary_of("new")["splits"] == summary_of("train-site")["splits"]
    assert summary_of("new")["home_error"] is not None


# Runs that were cut off. A mark in what they had found shows that it is kept, not found again.

MARK = 0.987654


@contextmanager
def edited(checkpoint):
    with safe_open(checkpoint, "pt") as file:
        header = json.loads(file.metadata()["pba"])
    tensors = load(Path(checkpoint).read_bytes())
    yield header, tensors
    save_file(tensors, checkpoint, {"pba": json.dumps(header)})


def finish(release, command, run, capsys):
    assert main([*cases.FINISHED[release][command], "--out", run]) == 0
    said = capsys.readouterr().err
    assert "Resuming" in said
    assert "failed" not in said
    assert not Path(run, "work").exists()
    return summary_of(run)


@pytest.mark.parametrize("release", RELEASES)
def test_a_training_that_was_cut_off_ends_like_the_whole_one(release, capsys):
    with edited("cut-train/work/state.safetensors") as (header, _):
        header["curve"][0]["train_loss"] = MARK
    now = finish(release, "train", "cut-train", capsys)
    then = summary_of("train")
    assert now.keys() >= then.keys()
    assert [point.keys() for point in now["curve"]] == [point.keys() for point in then["curve"]]
    losses = [point["train_loss"] for point in now["curve"]]
    assert losses[0] == MARK
    first, second = (point["train_loss"] for point in then["curve"][:2])
    assert losses[1] < (first + second) / 2  # new weights would have the first epoch's loss
    assert now["test_error"] == pytest.approx(then["test_error"], abs=0.09)
    assert len(curves(Path("cut-train"))["train", "train/loss"]) == 40


@pytest.mark.parametrize("release", RELEASES)
def test_a_comparison_that_was_cut_off_ends_like_the_whole_one(release, capsys):
    with edited("cut-compare/work/none-seed-1.safetensors") as (_, tensors):
        tensors["test.wrong"] = torch.ones_like(tensors["test.wrong"])
    now = finish(release, "compare", "cut-compare", capsys)
    then = summary_of("compare")
    then["arms"]["none"]["test_errors"][0] = 1
    assert now.keys() >= then.keys()
    for name, arm in then["arms"].items():
        assert now["arms"][name].keys() >= arm.keys()
        assert now["arms"][name]["test_errors"][0] == pytest.approx(arm["test_errors"][0], abs=0.09)


@pytest.mark.parametrize("release", [3])
def test_a_screen_that_was_cut_off_ends_like_the_whole_one(release, capsys):
    now = finish(release, "screen", "cut-screen", capsys)["screen"]
    then = summary_of("screen")["screen"]
    assert now.keys() >= then.keys()
    assert now["can_judge"]
    verdicts = {finding["knob"]: finding["verdict"] for finding in now["findings"]}
    assert (verdicts["channel_order"], verdicts["dust"]) == ("changes", "keeps")


@pytest.mark.parametrize(
    ("release", "run", "epochs", "population"),
    [
        (1, "cut-search", 24, 4),
        (2, "cut-among-members", 20, 16),
        (2, "cut-among-finalists", 20, 16),
        (3, "cut-search", 24, 4),
    ],
)
def test_a_search_that_was_cut_off_keeps_its_rounds_and_finishes(
    release, run, epochs, population, capsys
):
    journal = sorted(Path(run).glob("work/rounds/*.json"))
    kept = [json.loads(path.read_text())["round"] for path in journal]
    screen = Path(run, "work/screen.json")
    findings = json.loads(screen.read_text())["findings"] if screen.exists() else None
    summary = finish(release, "search", run, capsys)

    rounds = record(Path(run), "history")["rounds"]
    for now, then in zip(rounds[: len(kept)], kept, strict=True):
        assert (now["start"], now["stop"]) == (then["start"], then["stop"])
        for member, wanted in zip(now["members"], then["members"], strict=True):
            assert (member["parent"], member["scores"]) == (wanted["parent"], wanted["scores"])
            assert pba.Policy(**member["policy"]) == pba.Policy(**wanted["policy"])
    assert [finished["start"] for finished in rounds[1:]] == [each["stop"] for each in rounds[:-1]]
    assert all(len(finished["members"]) == population for finished in rounds)
    assert not any(member.get("failure") for member in rounds[-1]["members"])
    if findings:
        assert summary["screen"]["findings"] == findings

    schedule = pba.Schedule.load(run)
    assert rounds[-1]["stop"] == schedule.epochs == epochs
    assert not any(policy.invert for _, policy in schedule.stages)
    assert summary.keys() >= summary_of("search").keys() - {"finalists", "exported"}
    assert pba.load_model(run).classes == ["a", "b", "c"]
