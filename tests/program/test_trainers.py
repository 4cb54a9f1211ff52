"""Lightning and Hugging Face's Trainer, and the example programs."""

import json
from functools import partial
from importlib import import_module

import lightning
import nibabel
import numpy as np
import programs
import pytest
import torch
import transformers
from folders import make_folder, splits
from programs import TRAIN, wrong
from runs import TESTS
from task_data import scenes
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import pba
from pba.evolution.learner import Span, TrainingSpec
from pba.training.program.function import Program
from pba.training.program.learner import ProgramLearner, rehearse

pytestmark = pytest.mark.filterwarnings("ignore")  # the trainers have much advice
STAGES = pba.Schedule(4, [(0, pba.Policy(noise=0.1, share=1)), (2, pba.Policy(cutout=0.5))])
SEEN = []  # at each step: the policy, the rate and what a callback has counted


def module_of(library):
    class Module(library.LightningModule):
        def __init__(self, augment):
            super().__init__()
            self.save_hyperparameters()
            self.augment = augment
            self.layer = torch.nn.Linear(192, 2)

        def forward(self, images):
            return self.layer(images.flatten(1))

        def training_step(self, batch):
            assert self.training
            return F.cross_entropy(self(self.augment(batch[0]) / 255 - 0.5), batch[1])

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), 0.02)
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    return Module


def with_lightning(trial, library=lightning, callbacks=(), ends=None):
    class Counter(library.Callback):
        count = 0

        def on_train_batch_start(self, trainer, module, *_):
            self.count += 1
            rate = trainer.optimizers[0].param_groups[0]["lr"]
            SEEN.append((module.augment.policy, rate, self.count))

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

    module = module_of(library)(trial.augment)
    trainer = library.Trainer(max_epochs=4, callbacks=[Counter(), *callbacks], accelerator="cpu")
    loader = DataLoader(TensorDataset(*TRAIN), 16)
    trial.fit(trainer, module, loader, validate=lambda change: scored(module, change, ends))
    trial.test(wrong(module))


def scored(model, change, ends):
    assert not model.training
    if ends is not None:
        ends.append(next(model.parameters()).clone())
    return wrong(model)(change)


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(192, 2)

    def forward(self, images, labels=None):
        logits = self.layer(images.flatten(1))
        return logits if labels is None else {"loss": F.cross_entropy(logits, labels)}


def with_hugging_face(trial, callbacks=(), ends=None):
    class Counter(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, optimizer, **_):
            rate = optimizer.param_groups[0]["lr"]
            SEEN.append((trial.augment.policy, rate, state.global_step + 1))

    def collate(samples):
        images, labels = torch.utils.data.default_collate(samples)
        return {"images": trial.augment(images) / 255 - 0.5, "labels": labels}

    model = Classifier()
    arguments = transformers.TrainingArguments(
        "theirs", num_train_epochs=4, per_device_train_batch_size=16, learning_rate=0.02,
        save_strategy="epoch", use_cpu=True,
    )  # fmt: skip
    data = TensorDataset(*TRAIN)
    trainer = transformers.Trainer(model, arguments, collate, data, callbacks=[Counter, *callbacks])
    trial.fit(trainer, validate=lambda change: scored(model, change, ends))
    trial.test(wrong(model))


def with_its_old_name(trial, ends):
    with_lightning(trial, import_module("pytorch_lightning"), ends=ends)


HALVED = [0.02 * 0.5 ** (step // 2) for step in range(8)]
LINEAR = [0.02 * (1 - step / 8) for step in range(8)]


@pytest.mark.parametrize(
    ("function", "rates"),
    [(with_lightning, HALVED), (with_its_old_name, HALVED), (with_hugging_face, LINEAR)],
)
def test_spans_go_on_with_its_own_optimiser_schedule_and_callbacks(here, function, rates):
    ends = []
    program = Program(partial(function, ends=ends))
    logs = here / "ours"
    learner = ProgramLearner(program, *rehearse(program, 0, True, logs), logs)
    training = TrainingSpec(STAGES, 4, 0)
    SEEN.clear()
    origin = None
    for epochs in (range(1), range(1, 3), range(3, 4)):
        span = Span(training, epochs, origin, logs / str(epochs.stop))
        learner.train(span, lambda trained: trained.evaluate("val"))
        origin = span.target
    policies, found_rates, counts = zip(*SEEN, strict=True)
    assert list(policies) == [STAGES.at(step // 2) for step in range(8)]
    assert found_rates == pytest.approx(rates)
    assert counts == tuple(range(1, 9))
    assert not [path for path in here.rglob("*") if path.is_file() and logs not in path.parents]

    in_spans = ends[-1]
    pba.train(pba.TrainConfig(program=program.given, schedule=STAGES))
    torch.testing.assert_close(ends[-1], in_spans)
    assert any(here.glob("lightning_logs/*/checkpoints/*")) or any(here.glob("theirs/checkpoint*"))


@pytest.mark.parametrize(
    "program",
    [
        partial(with_lightning, callbacks=[lightning.pytorch.callbacks.EarlyStopping("loss")]),
        partial(with_hugging_face, callbacks=[transformers.EarlyStoppingCallback()]),
    ],
)
def test_early_stopping_is_refused(here, program):
    with pytest.raises(pba.PBAError, match=r"(?s)take EarlyStopping.*trial\.fit"):
        pba.search(pba.SearchConfig(program=program))


def a_module(num_classes):
    return module_of(lightning)(None)


def test_a_lightning_module_as_the_model_is_pointed_to_programs(here):
    make_folder(here / "data", splits())
    for model in (a_module, module_of(lightning), a_module(2)):
        with pytest.raises(pba.PBAError, match="give --program"):
            pba.train(pba.TrainConfig(data="data", schedule="none", model=model))


def test_the_example_for_volumes_is_searched_without_colour_knobs(here, monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent / "examples")
    rng = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for number in range(4):
            mask = np.zeros((10, 12, 10), np.uint8)
            mask[2 : 5 + number, 3:9, 2:6] = 1
            for part, voxels in (("images", rng.random(mask.shape) + mask), ("masks", mask)):
                (folder := here / "data" / split / part).mkdir(parents=True, exist_ok=True)
                nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{number}.nii.gz")
    program = partial(import_module("volumes").train, data=str(here / "data"), epochs=4)
    search = pba.search(pba.SearchConfig(program=program, population=2))
    members = json.loads((search.out / "history.json").read_text())["rounds"][1]["members"]
    tried = {knob for member in members for knob, level in member["policy"].items() if level}
    assert "elastic" in tried and not tried & {"hue", "saturation", "channel_order"}
    assert 0 <= pba.train(pba.TrainConfig(program=program, schedule=search.out)).test_error <= 1


@pytest.mark.parametrize("name", ["plain_loop", "lightning_masks", "hugging_face_trainer"])
def test_the_examples_are_searched_and_trained(here, monkeypatch, name):
    monkeypatch.syspath_prepend(TESTS.parent / "examples")
    example = import_module(name)
    options = {"data": "data", "epochs": 2}
    if name == "lightning_masks":
        scenes(here / "data")
    else:
        make_folder(here / "data", splits(16, 4, 4))
    if name == "hugging_face_trainer":
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
        transformers.ResNetForImageClassification(config).save_pretrained(here / "published")
        options["name"] = "published"
    program = partial(example.train, **options)
    search = pba.search(pba.SearchConfig(program=program, population=2))
    assert search.schedule.epochs == 2
    assert 0 <= pba.train(pba.TrainConfig(program=program, schedule=search.out)).test_error <= 1
    assert example.usual(programs.VAL[0].repeat(1, 1, 4, 4)).ndim == 4
