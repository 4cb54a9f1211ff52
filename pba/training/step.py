"""One optimisation step, replayed from a CUDA graph where the batch shape is fixed.

All state is allocated once and then only written in place. So a graph captured for one member
serves every member that trains in this process.
"""

import math
import os
import warnings

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from pba.training.capture import captured
from pba.training.job import Job
from pba.training.recipe import Recipe
from pba.training.resources import mixed_precision

MOMENTUM = 0.9
GRADIENT_CLIP = 5.0
_FIRST_SCALE = 1024
_DOUBLING_STEPS = 500
_WARM_UP = {"sgd": 0, "adamw": 0.05}


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    warm_up = min(1, (step + 1) / max(1, _WARM_UP[recipe.optimizer] * steps))
    return recipe.lr * warm_up * (1 + math.cos(math.pi * step / steps)) / 2


class Step:
    def __init__(self, model: nn.Module, job: Job) -> None:
        self.model = model
        self.recipe = job.recipe
        self.learning = job.learning
        device = torch.device(job.device)
        self.device = device
        may_mix = self.learning.DEFAULTS.mixed_precision
        self.mixed = mixed_precision(device, job.least_width) if may_mix else None
        # float16 needs its loss scaled up. The exponent starts at 0, as all state does.
        self._scale_exponent = torch.zeros((), device=device)
        self._layout = job.footprint.layout
        self.loss_sum = torch.zeros((), device=device)
        self._lr = torch.zeros((), device=device)
        self._parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self._moments = [[torch.zeros_like(p) for p in self._parameters]]
        if job.recipe.optimizer == "adamw":
            self._moments.append([torch.zeros_like(p) for p in self._parameters])
            self._moments.append([torch.zeros((), device=device) for _ in self._parameters])

    def __call__(self, images: Tensor, targets: Tensor, lr: float) -> None:
        self._lr.fill_(lr)
        self._run(images.contiguous(memory_format=self._layout), targets)

    def _run(self, images: Tensor, targets: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        with torch.autocast(self.device.type, self.mixed, bool(self.mixed), cache_enabled=False):
            loss = self.learning.loss(self.model, images, targets)
        scale = None
        if self.mixed == torch.float16:
            scale = _FIRST_SCALE * self._scale_exponent.exp2()
            (loss * scale).backward()
        else:
            loss.backward()
        with torch.no_grad():
            self.loss_sum += loss
            if scale is not None:
                gradients = [p.grad for p in self._parameters if p.grad is not None]
                torch._foreach_div_(gradients, scale)
            norm = nn.utils.clip_grad_norm_(
                self._parameters, GRADIENT_CLIP, foreach=not images.is_mps
            )
            # As GradScaler, but without reading from the device: skip an overflow, and scale less.
            overflowed = None
            if scale is not None:
                overflowed = (~norm.isfinite()).float()
                self._scale_exponent += 1 / _DOUBLING_STEPS - overflowed
            self._update(overflowed)

    def _update(self, skips: Tensor | None) -> None:
        used = {i: p.grad for i, p in enumerate(self._parameters) if p.grad is not None}
        parameters = [self._parameters[i] for i in used]
        moments = [[tensors[i] for i in used] for tensors in self._moments]
        shared: dict = {"lr": self._lr, "weight_decay": self.recipe.weight_decay}
        shared |= {"fused": True, "maximize": False, "found_inf": skips}
        gradients = list(used.values())
        if self.recipe.optimizer == "sgd":
            velocities: list[Tensor | None] = list(moments[0])
            shared |= {"momentum": MOMENTUM, "dampening": 0, "nesterov": True}
            sgd(parameters, gradients, velocities, **shared)
        else:
            means, squares, counts = moments
            shared |= {"amsgrad": False, "beta1": MOMENTUM, "beta2": 0.999, "eps": 1e-8}
            adamw(parameters, gradients, means, squares, [], counts, **shared)

    def optimizer_state(self) -> dict[str, Tensor]:
        state = {}
        for kind, tensors in enumerate(self._moments):
            for number, tensor in enumerate(tensors):
                state[f"{kind}.{number}"] = tensor
        if self.mixed == torch.float16:
            state["scale"] = self._scale_exponent
        return state


class GraphedStep(Step):
    def __init__(self, model: nn.Module, job: Job) -> None:
        super().__init__(model, job)
        size = job.as_seen.canvas
        assert size
        count = job.recipe.batch_size
        dtype = self.mixed or torch.float32
        channels = job.catalog.levels.channels
        pixels = torch.zeros(count, *size, channels, dtype=dtype, device=self.device)
        self._images = pixels.permute(0, 3, 1, 2).contiguous(memory_format=self._layout)
        targets = job.catalog.kind.blank(job.catalog.targets, count, size)
        self._targets = torch.tensor(targets, device=self.device)
        # This trains on blanks, so the caller loads weights afterwards.
        self._replay = captured(lambda: self._run(self._images, self._targets), self.device)

    def __call__(self, images: Tensor, targets: Tensor, lr: float) -> None:
        assert images.shape == self._images.shape, (
            "a graph replays one shape; copy_ would broadcast"
        )
        self._lr.fill_(lr)
        self._images.copy_(images)
        if targets.shape == self._targets.shape:
            self._targets.copy_(targets)
        else:  # a list of labels for each image, in which zeros stand for none
            self._targets.zero_()
            self._targets[:, : targets.shape[1]] = targets
        self._replay()


def make_step(model: nn.Module, job: Job) -> Step:
    is_wanted = job.device.startswith("cuda") and os.environ.get("PBA_CUDA_GRAPH") != "0"
    if is_wanted and job.as_seen.canvas and job.learning.DEFAULTS.cuda_graph:
        try:
            return GraphedStep(model, job)
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            warnings.warn(
                f"The training step cannot run in a CUDA graph ({str(error)[:200]}). "
                "Running it eagerly, which is slower.",
                stacklevel=2,
            )
    return Step(model, job)
