"""What goes wrong in a whole search. None of it depends on Ray, so these do without."""

import errno
import shutil

import pytest
import torch
from faults import is_screening
from folders import make_folder, splits
from runs import curves, record
from without_ray import without_ray

import pba
from pba.cli.main import main
from pba.training.trainer import Trainer

SMALL = ["--model", "networks:tiny", "--population", 4, "--epochs", 8, "--device", "cpu"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("faults") / "data", splits(8, 6, 2))


@pytest.fixture(scope="module")
def undisturbed(data):
    out = data.with_name("run")
    assert search(data, out) == 0
    return out


def search(data, out, *flags, fault=None):
    """`fault` gets the trainer, the member and the epoch, before that is trained."""
    train_epoch = Trainer.train_epoch

    def with_fault(trainer, spec, epoch):
        if fault and not is_screening():
            fault(trainer, spec.member, epoch)
        return train_epoch(trainer, spec, epoch)

    with without_ray(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", with_fault)
        return main(list(map(str, ["search", data, "--out", out, *SMALL, *flags])))


def test_after_each_fault_it_gives_advice_and_resumes(data, undisturbed, tmp_path, capsys):
    data = shutil.copytree(data, tmp_path / "data")
    out = tmp_path / "run"
    image = data / "val/b/3.png"

    def exhaust_memory(trainer, member, epoch):
        if epoch == 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    assert search(data, out, fault=exhaust_memory) == 1
    assert "Lower --concurrency" in capsys.readouterr().err

    def take_an_image_away(trainer, member, epoch):
        if epoch == 4 and image.exists():
            image.rename(tmp_path / "away.png")

    assert search(data, out, "--cache-gb", 0, fault=take_an_image_away) == 2
    assert "val/b/3.png: it is missing" in capsys.readouterr().err
    (tmp_path / "away.png").rename(image)

    with pytest.MonkeyPatch.context() as patch:

        def full(_):
            raise OSError(errno.ENOSPC, "No space left on device")

        def fill_the_disk(trainer, member, epoch):
            if epoch == 6:
                patch.setattr("os.fsync", full)

        assert search(data, out, fault=fill_the_disk) == 1
    assert "The disk is full" in capsys.readouterr().err

    assert search(data, out) == 0
    assert "Resuming after epoch 6" in capsys.readouterr().err
    for name in ("schedule.json", "model.safetensors"):
        assert (out / name).read_bytes() == (undisturbed / name).read_bytes()
    assert curves(out) == curves(undisturbed)


def test_failing_and_diverging_members_are_replaced(data, tmp_path, capsys):
    def fault(trainer, member, epoch):
        if member == 0:
            raise ValueError("the model is broken")
        if member == 1:
            next(trainer.model.parameters()).data.fill_(torch.nan)

    assert search(data, tmp_path, fault=fault) == 0
    said = capsys.readouterr().err
    assert (said.count("the model is broken"), said.count("NaN (lower --lr from 0.05)")) == (1, 1)
    for finished in record(tmp_path, "history")["rounds"][2:]:
        assert all(each["parent"] in (2, 3) or "is_idle" in each for each in finished["members"])
    assert record(tmp_path)["winner"] in (2, 3)


def test_when_all_fail_the_cause_is_shown_once(data, tmp_path, capsys):
    def fault(*_):
        raise ValueError("the model is broken")

    assert search(data, tmp_path, fault=fault) == 1
    assert capsys.readouterr().err.count("is broken") == 1


def test_a_time_limit_cuts_the_search_and_says_so(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pba.commands.built_in_trainee.seconds_per_image", lambda job: 10)
    flags = ["--epochs", 100_000, "--time-limit", "2h", "--concurrency", 1]
    flags += ["--forbid", "mirror", "Invert", "--preset", "paper"]
    assert search(data, tmp_path, *flags) == 0
    # An epoch of four members takes 640 s, and their validations 160 s in every third.
    assert "cut epochs from 100000 to 9" in capsys.readouterr().err
    assert pba.Schedule.load(tmp_path).epochs == record(tmp_path)["epochs"] == 9
    for finished in record(tmp_path, "history")["rounds"]:
        for policy in (member["policy"] for member in finished["members"]):
            assert not policy["mirror"]
            assert not any(chance for name, chance, _ in policy["slots"] if name == "Invert")
