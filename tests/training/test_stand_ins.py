"""What only a GPU or Windows runs, on the closest stand-ins."""

import os
import random
import signal
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from folders import make_folder, splits
from networks import tiny
from pba.training.loop import Progress
from task_data import MAKERS
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pba
from pba.core import signals
from pba.data.catalog import build_catalog
from pba.evolution.budget import seconds_per_image
from pba.evolution.history import Outcome, Round
from pba.evolution.journal import Journal
from pba.training.capture import captured
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors, tensor_file
from pba.training.job import plan_job
from pba.training.step import GraphedStep, Step
from pba.training.trainer import Trainer, TrainingSpec
from pba.tuning.worker import in_another_process


class FakeGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays the same operations on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def cuda(monkeypatch):
    state = SimpleNamespace(main=MagicMock(), generator=MagicMock(), debug_mode=0)
    state.stream = state.main

    @contextmanager
    def graph(graph, stream):
        with graph:
            yield

    for name, fake in {
        "current_stream": lambda: state.stream, "Stream": MagicMock, "current_device": int,
        "set_stream": lambda stream: setattr(state, "stream", stream),
        "get_sync_debug_mode": lambda: state.debug_mode, "default_generators": [state.generator],
        "set_sync_debug_mode": lambda mode: setattr(state, "debug_mode", mode),
        "CUDAGraph": FakeGraph, "graph": graph,
    }.items():  # fmt: skip
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr("pba.training.step.mixed_precision", lambda _: None)
    return state


def job_for(data, **settings):
    config = pba.TrainConfig(data=data, image_size=16, batch_size=8, **settings)
    return plan_job(config, build_catalog(config), "cpu", threads=1)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression", "segmentation"])
def test_a_replayed_step_trains_like_the_eager_one(cuda, tmp_path, task):
    job = job_for(MAKERS[task](tmp_path) if task in MAKERS else make_folder(tmp_path, splits()))
    results = []
    for kind in (GraphedStep, Step):
        trainer = Trainer(job, kind)
        trainer.reset(0)
        loss = trainer.train_epoch(TrainingSpec(pba.Schedule.load("mild"), 2, 0), 0)
        results.append((loss, trainer.state()))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: torch.ones(1).item(), "capturing"),
        (random.random, "random numbers"),
        (lambda: torch.rand(1), "random numbers"),
    ],
)
def test_a_capture_that_fails_leaves_the_process_sound(cuda, work, message):
    with pytest.raises(RuntimeError, match=message):
        captured(work, torch.device("cuda"))
    assert (cuda.stream, cuda.debug_mode) == (cuda.main, 0)
    cuda.generator.graphsafe_set_state.assert_called_once_with(cuda.generator.clone_state())


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_float16_scales_its_loss_and_skips_an_overflow(tmp_path, monkeypatch, optimizer):
    job, steps = job_for(make_folder(tmp_path, splits()), optimizer=optimizer), []
    for dtype in (torch.float16, None):
        monkeypatch.setattr("pba.training.step.mixed_precision", lambda _, dtype=dtype: dtype)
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


@pytest.mark.slow
def test_steps_can_be_timed_in_another_process(tmp_path):
    job = job_for(make_folder(tmp_path, splits()), model="networks:tiny")
    assert in_another_process(seconds_per_image, job) > 0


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
