"""pba doctor"""

import platform
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import pba
from pba.augment.engine import backends
from pba.augment.engine.backends import self_check
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.colours import Colours
from pba.augment.engine.deep.resampling import Route, resample_in_torch
from pba.augment.engine.stream import PlanStream
from pba.commands.glyphs import draw_glyphs
from pba.commands.search import search
from pba.commands.train import train
from pba.core.log import muted, note
from pba.core.settings import SearchConfig, TrainConfig
from pba.data.catalog import build_catalog
from pba.evolution.learner import TrainingSpec
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.training.job import plan_job
from pba.training.machine import Node, this_node
from pba.training.program.trial import Trial
from pba.training.resources import Device, choose_device
from pba.training.step import GraphedStep, Step
from pba.training.trainer import Trainer, torch_settings

_PACKAGES = ("torch", "torchvision", "triton", "numba", "ray", "timm", "pillow", "numpy")


class Diagnosis(NamedTuple):
    lines: list[str]
    failed: int  # checks


def doctor() -> Diagnosis:
    node = this_node()
    device = choose_device("auto", [node])
    lines = _facts(node)
    lines.append(f"device: {device.name}. {device.warning}".strip())
    failed = 0
    with tempfile.TemporaryDirectory() as temp:
        data = Path(temp, "glyphs")
        draw_glyphs(data, {"train": 16, "val": 4})
        on_gpu = bool(device.gpus)
        # The search is first: on an exclusive GPU, this process's context would lock it out.
        checks: dict[str, Callable[[], None] | None] = {
            "a search of two members": lambda: _search(data, Path(temp, "search")),
            "the Numba kernel": lambda: _kernel("cpu", "cpu"),
            "the Triton kernel": (lambda: _kernel("triton", device.alone.name)) if on_gpu else None,
            "the graphed step": (lambda: _graphed_step(data, device.alone)) if on_gpu else None,
            "floats and volumes": lambda: _floats_and_volumes(device.alone.name),
            "patches of bands": lambda: _patches(Path(temp, "patches")),
            "a program": lambda: _program(Path(temp, "program")),
        }
        for name, check in checks.items():
            note(f"Checking {name}.")
            started = time.monotonic()
            outcome = "not run, for lack of a CUDA device"
            try:
                if check:
                    with muted():
                        check()
                    outcome = f"ok ({time.monotonic() - started:.0f} s)"
            except Exception as error:
                outcome = f"FAILED: {type(error).__name__}: {str(error)[:400]}"
                failed += 1
            lines.append(f"{name}: {outcome}")
    return Diagnosis(lines, failed)


def _facts(node: Node) -> list[str]:
    def installed(package: str) -> str:
        try:
            return f"{package} {version(package)}"
        except PackageNotFoundError:
            return f"no {package}"

    lines = [
        f"pba-augment {pba.__version__}, Python {sys.version.split()[0]}, {platform.platform()}",
        ", ".join([*map(installed, _PACKAGES), f"CUDA {torch.version.cuda}"]),
        f"{node.cores} cores ({torch.backends.cpu.get_cpu_capability()}), "
        f"{node.memory / 1e9:.1f} GB free",
    ]
    for gpu in node.gpus:
        exclusive = ", exclusive" if gpu.is_exclusive else ""
        line = (
            f"GPU {gpu.number}: {gpu.name}, sm_{gpu.generation}, {gpu.free / 1e9:.1f} of "
            f"{gpu.total / 1e9:.1f} GB free{exclusive} {gpu.fault}"
        )
        lines.append(line.strip())
    return lines


def _kernel(backend: str, device: str) -> None:
    images = torch.zeros(1, 3, 1, 1, dtype=torch.uint8, device=device)
    like = Inputs(images, PlanStream([(Policy(), 1)], (0,)).take(1), Colours.checked(128))
    self_check.check(backends.load(backend), like._replace(masks=images[:, :1].to(torch.int8)))


def _graphed_step(data: Path, device: Device) -> None:
    config = TrainConfig(data=data, cache_gb=0)
    losses = []
    job = plan_job(config, build_catalog(config), device.name, 1, device.card)
    with torch_settings(job):
        for kind in (GraphedStep, Step):
            trainer = Trainer(job, kind)
            trainer.reset(0)
            losses.append(trainer.train_epoch(TrainingSpec(Schedule.load("mild"), 2, 0), 0))
    graphed, eager = losses
    if not abs(graphed - eager) <= 0.05 * eager:
        raise RuntimeError(f"its loss is {graphed:.3f}, and the eager step's {eager:.3f}")


def _floats_and_volumes(device: str) -> None:
    """The device's resampling, beside plain torch on the CPU."""
    policy = Policy(rotate=30, scale=0.2, elastic=0.05, shift=0.1, mirror=True, turn=True, share=1)
    rows = PlanStream([(policy, 1)], (0,)).take(4).rows(4)
    for size in ((1, 21, 19), (7, 9, 8)):
        values = torch.rand(4, 2, *size, generator=torch.Generator().manual_seed(0))
        route = Route.of(rows, size, size[0] > 1, may_reflect=True)
        fill = torch.zeros(4, 2)
        wanted, _ = resample_in_torch(values, None, route, fill, 0)
        fast = backends.module("cpu.resampling").resample if device == "cpu" else resample_in_torch
        found, _ = fast(values.to(device), None, route, fill.to(device), 0)
        gap = float((found.cpu() - wanted).abs().mean())
        if not gap < 1e-3:
            raise RuntimeError(f"its values differ from the reference's by {gap:.2g}")


def _patches(out: Path) -> None:
    """A mask that one band shows plainly must be learned."""
    coarse = torch.rand(12, 5, 6, 6, generator=torch.Generator().manual_seed(0))
    data = [(image, image[4] > 0.5) for image in F.interpolate(coarse, 48, mode="bilinear")]
    settings: dict = {"patch_size": 32, "epochs": 20, "batch_size": 8, "cache_gb": 0}
    summary = train(TrainConfig(data=data, schedule="mild", out=out, **settings)).summary
    if summary.test_error is None or not summary.test_error < 0.4:
        raise RuntimeError(f"its error is {summary.test_error}")


def _program(out: Path) -> None:
    def program(trial: Trial) -> None:
        images = torch.arange(256, device=trial.device).view(4, 1, 8, 8).byte()
        model = torch.nn.Conv2d(1, 1, 1, device=trial.device)

        def errors(change: Callable[[Tensor], Tensor]) -> Tensor:
            return model(change(images) / 255).square().mean((1, 2, 3))

        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in trial.epochs(2, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            errors(trial.augment).mean().backward()
            optimizer.step()
            trial.validate(errors)

    train(TrainConfig(program=program, schedule="mild", out=out))


def _search(data: Path, out: Path) -> None:
    settings: dict = {"population": 2, "epochs": 2, "test_size": 0, "cache_gb": 0, "preset": "wide"}
    search(SearchConfig(data=data, out=out, **settings), time.monotonic())
