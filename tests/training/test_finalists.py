"""Finalists that share epochs end as if each had trained alone."""

import pytest
import torch
from folders import make_folder, splits

import pba
from pba.data.catalog import build_catalog
from pba.evolution.knob_search import finished_cleanly
from pba.runs.finalists import FinalistTraining, first_legs
from pba.training.job import plan_job
from pba.training.trainer import Course, Trainer

EPOCHS = 12  # of which 2 are clean
TRIVIAL, MILD = pba.Policy.named("trivial"), pba.Policy.named("mild")
SCHEDULES = {
    "trivial": pba.Schedule.from_changes(EPOCHS, [(0, TRIVIAL)]),
    "mild": finished_cleanly(MILD, EPOCHS),
    "twin": finished_cleanly(TRIVIAL, EPOCHS),
}


class CountingTrainer(Trainer):
    trained = 0

    def train_epoch(self, course, epoch):
        self.trained += 1
        return super().train_epoch(course, epoch)


def finalists(folder):
    return [
        FinalistTraining(name, Course(schedule, EPOCHS, seed=0), folder / "work", folder / "board")
        for name, schedule in SCHEDULES.items()
    ]


def run_legs(trainings, trainer, most=99):
    waiting = first_legs([each for each in trainings if not each.is_done()], EPOCHS)
    for _ in range(most):
        if waiting:
            (leg := waiting.pop(0)).run(trainer)
            waiting += leg.sequels


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    data = make_folder(tmp_path_factory.mktemp("data") / "data", splits(8, 4, 2, "ab"))
    config = pba.TrainConfig(data=data, model="networks:tiny")
    return plan_job(config, build_catalog(config), "cpu", threads=1)


@pytest.fixture(scope="module")
def alone(job, tmp_path_factory):
    trainings = finalists(tmp_path_factory.mktemp("alone"))
    for training in trainings:
        training.run(Trainer(job))
    assert trainings[0].result().curve != trainings[2].result().curve
    return trainings


@pytest.mark.parametrize("before_a_kill", [0, 1, 3, 5, 6])
def test_twins_train_their_common_epochs_once(job, alone, tmp_path, before_a_kill):
    trainings, trainer = finalists(tmp_path), CountingTrainer(job)
    assert sum(leg.all_epochs() for leg in first_legs(trainings, EPOCHS)) == 2 * EPOCHS + 2
    run_legs(trainings, trainer, before_a_kill)
    run_legs(trainings, trainer)
    assert trainer.trained == 2 * EPOCHS + 2
    for ours, expected in zip(trainings, alone, strict=True):
        assert ours.result().curve == expected.result().curve
        torch.testing.assert_close(ours.state(), expected.state(), rtol=0, atol=0)


def test_a_twin_never_starts_from_epochs_past_the_fork(job, alone, tmp_path):
    stem, _, twin = trainings = finalists(tmp_path)
    stem.advance(Trainer(job), pause=EPOCHS - 1)
    run_legs(trainings, Trainer(job))
    assert twin.result().curve == alone[2].result().curve
