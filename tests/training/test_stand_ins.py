"""What runs only with float16, on Windows or on a Mac. CUDA is in test_cuda_paths.py."""

import os
import signal
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from folders import make_folder, splits
from networks import tiny

import pba
from pba.core import signals
from pba.data.catalog import build_catalog
from pba.evolution.history import Outcome, Round
from pba.evolution.journal import Journal
from pba.evolution.learner import Progress
from pba.training.built_in_learner import seconds_per_image
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors, tensor_file
from pba.training.job import plan_job
from pba.training.step import Step
from pba.training.trainer import Trainer
from pba.tuning.alone import in_another_process


def job_for(data, **settings):
    config = pba.TrainConfig(data=data, image_size=16, batch_size=8, **settings)
    return plan_job(config, build_catalog(config), "cpu", threads=1)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_float16_scales_its_loss_and_skips_an_overflow(tmp_path, monkeypatch, optimizer):
    job, steps = job_for(make_folder(tmp_path, splits()), optimizer=optimizer), []
    for dtype in (torch.float16, None):
        monkeypatch.setattr("pba.training.step.mixed_precision", lambda *_, dtype=dtype: dtype)
        torch.manual_seed(0)
        steps.append(Step(tiny(2).eval(), job))
    half, full = steps
    batch, before = (torch.randn(4, 3, 9, 9), torch.arange(4) % 2), half.model[0].weight.clone()
    half._scale_exponent += 30
    half(*batch, 0.01)
    assert half.model[0].weight.equal(before)
    assert half._scale_exponent == pytest.approx(29, abs=0.01)
    half._scale_exponent.zero_()
    for step in steps:
        step(*batch, 0.01)
    assert not half.model[0].weight.equal(before)
    torch.testing.assert_close(half.model[-1].weight, full.model[-1].weight, atol=2e-4, rtol=0)
    torch.testing.assert_close(half._moments[0], full._moments[0], atol=2e-3, rtol=0.02)


def test_steps_can_be_timed_in_another_process(tmp_path):
    job = job_for(make_folder(tmp_path, splits()), model="networks:tiny")
    assert in_another_process(partial(seconds_per_image, job)) > 0


def test_the_journal_syncs_only_what_is_open_for_writing(tmp_path, monkeypatch):
    fcntl, modes = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(
        os, "fsync", lambda file: modes.append(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE)
    )
    (tmp_path / CHECKPOINT_FILE).touch()
    Journal(tmp_path).commit(
        Round(start=0, stop=1, epochs=1, members=[Outcome(parent=0, policy=pba.Policy())])
    )
    assert len(modes) == 2
    assert os.O_RDONLY not in modes


def test_loaded_tensors_do_not_keep_their_file_mapped(tmp_path):
    (path := tmp_path / "state").write_bytes(
        tensor_file({"a": torch.ones(5000)}, Progress(curve=[]))
    )
    tensors, _ = load_tensors(path, Progress)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert tensors["a"].all()


def test_on_windows_a_signal_is_raised_and_not_sent(monkeypatch):
    timer = MagicMock()
    monkeypatch.setattr(signals, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(signals, "threading", SimpleNamespace(Timer=timer))
    signals._signal_again()
    assert timer.call_args.args[1:] == (signal.raise_signal, [signal.SIGTERM])


def test_a_macs_dropout_is_seeded_by_the_epoch(tmp_path, monkeypatch):
    trainer, seeds = Trainer(job_for(make_folder(tmp_path, splits()))), []
    monkeypatch.setattr(torch.mps, "manual_seed", seeds.append)
    trainer.device = torch.device("mps")
    for epoch in (0, 1, 0):
        with trainer._seeded(0, 0, epoch):
            pass
    assert seeds[0] == seeds[2] != seeds[1]
