"""A new built-in task is one file and one row, as docs/architecture.md says."""

import csv
import io

import numpy as np
import pytest
import torch
from task_data import table
from torch.nn import functional as F

import pba
from pba.cli.main import main
from pba.core.choices import TASKS
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, Learning
from pba.tasks.parts.predicting import Predicting
from pba.tasks.parts.scoring import Scorer


class Counts(LabelSpace):
    NOUNS = ("count", "counts")

    @classmethod
    def read(cls, labels, trained):
        counts = labels.spread(labels.table().astype(np.float32), np.nan)
        return Reading(cls(labels.columns), counts, np.isfinite(counts[:, 0]))

    def translated(self, other, targets):
        return Reading(self, targets, np.ones(len(targets), bool))


class CountLearning(Learning):
    DEFAULTS = Defaults(cpu_model="networks:tiny", adamw_rate=0.02)

    def loss(self, model, images, targets):
        return F.poisson_nll_loss(self.outputs(model, images).float(), targets)

    def score(self, model, images, targets):
        misses = (self.outputs(model, images).float().exp().round() - targets).abs()[:, 0]
        return {"losses": misses}


class CountScorer(Scorer):
    ERROR = "the mean miscount"
    IS_SHARE = False

    def error(self, evaluation):
        return float(evaluation["losses"].mean())


class CountPredicting(Predicting):
    OUTPUT = "(batch, 1) of counts"

    def model_outputs(self, outputs):
        return outputs.exp()

    def prediction(self, output, extent):
        return round(output.exp().item())


class Counting(ComposedTask):
    NAME = "counting"
    LABELS = Counts
    LEARNING = CountLearning
    SCORING = CountScorer
    PREDICTING = CountPredicting


def stripes(number):
    count = 1 + number // 6 % 4
    pixels = np.random.default_rng(number).integers(30, size=(16, 16, 3), dtype=np.uint8)
    for stripe in range(count):
        pixels[4 * stripe : 4 * stripe + 2] = 255
    return pixels, [count]


def test_a_new_task_trains_evaluates_predicts_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(TASKS, "counting", f"{__name__}:Counting")
    data = table(tmp_path / "data", ["stripes"], stripes)
    settings = {"task": "counting", "schedule": "none", "epochs": 40, "device": "cpu"}
    trained = pba.train(pba.TrainConfig(data=data, out=tmp_path / "run", **settings))
    assert "counting, 1 count" in capsys.readouterr().err
    assert trained.test_error < 0.3  # always saying 2 would miss by 1

    evaluated = pba.evaluate(trained.out, data, out=tmp_path / "report")
    assert (evaluated.task, evaluated.error) == ("counting", pytest.approx(trained.test_error))

    paths = [str(tmp_path / f"data/images/{number}.png") for number in range(5, 72, 6)]
    assert main(["predict", str(trained.out), *paths]) == 0
    counts = [int(row["count"]) for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    truth = [stripes(number)[1][0] for number in range(5, 72, 6)]
    assert np.abs(np.subtract(counts, truth)).mean() == pytest.approx(trained.test_error)

    exported = torch.export.load(pba.export(trained.out, tmp_path / "model.pt2")).module()
    batch = torch.stack([pba.load_model(trained.out).preprocess(path) for path in paths])
    assert exported(batch)[:, 0].round().tolist() == counts
