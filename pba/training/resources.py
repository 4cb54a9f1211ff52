"""What a network needs, which device trains it, and how many trainings fit at once."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor, nn

from pba.errors import PBAError
from pba.models.registry import build_model
from pba.tasks.task import Task
from pba.threads import usable_cores

# What a process holds before it has a model: Python and torch, or a CUDA context and its caches.
_PROCESS_BYTES = 0.9e9
# Two processes keep a GPU busy while one saves or loads; more only wait for each other.
_MOST_PER_GPU = 2
_IMAGES = 2
# Cost is proportional to area, so larger images are measured at this side and scaled.
_LARGEST_SIDE = 512


class Node(NamedTuple):
    cores: int
    memory: float
    gpus: tuple[float, ...] = ()  # the free bytes of each


@dataclass(frozen=True)
class Workers:
    """The processes that train at once."""

    count: int
    gpu_share: float = 0
    device_bytes: int = 0  # left over in each worker, for images


def resolve_device(wanted: str, gpus: int | None = None) -> str:
    """`gpus` counts those of a cluster; by default this machine's are meant."""
    has_mps = gpus is None and torch.backends.mps.is_available()
    gpus = torch.cuda.device_count() if gpus is None else gpus
    if wanted == "auto":
        return "cuda" if gpus else "mps" if has_mps else "cpu"
    is_missing = wanted.startswith("cuda") and int(wanted[5:] or 0) >= gpus
    if is_missing or (wanted == "mps" and not has_mps):
        raise PBAError(
            f"--device {wanted} is not available ({gpus} CUDA devices). Try --device cpu."
        )
    return wanted


def this_node(device: str) -> Node:
    gpus = []
    if device.startswith("cuda"):
        numbers = [int(device[5:])] if device[5:] else range(torch.cuda.device_count())
        gpus = [torch.cuda.mem_get_info(number)[0] for number in numbers]
    return Node(usable_cores(), psutil.virtual_memory().available, tuple(gpus))


def plan_workers(
    nodes: list[Node],
    device: str,
    training_bytes: float,
    threads: int,
    wanted: int | None,
    most: int,
) -> Workers:
    """The workers that memory and cores allow, or the `wanted` number; never above `most`."""
    needed = training_bytes + _PROCESS_BYTES
    if not device.startswith("cuda"):
        room = sum(min(node.cores // threads, int(node.memory // needed)) for node in nodes)
        return Workers(max(1, min(wanted or (room if device == "cpu" else 1), most)))
    gpus = [free for node in nodes for free in node.gpus]
    per_gpu = max(1, min(_MOST_PER_GPU, int(0.9 * min(gpus) // needed)))
    room = sum(min(per_gpu * len(node.gpus), max(1, node.cores // threads)) for node in nodes)
    count = min(wanted or room, most)
    per_gpu = math.ceil(count / len(gpus))
    spare = max(0, 0.9 * min(gpus) / per_gpu - needed)
    return Workers(count, math.floor(1000 / per_gpu) / 1000, int(spare / 2))


def mixed_precision(device: torch.device) -> bool:
    """bfloat16 needs no loss scaling, but pays only where the hardware has it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return device.type == "cpu" and has_instructions()


class Footprint(NamedTuple):
    multiplications: float  # for one image, forwards
    activation_bytes: float  # kept for the backward pass of one image, in float32
    parameter_bytes: int
    has_batch_norm: bool

    def training_bytes(self, batch_size: int) -> float:
        """An upper estimate. Mixed precision halves the activations, which leaves room for their
        gradients and for workspaces. Weights exist six times: gradient, moments, average, spare.
        """
        return batch_size * self.activation_bytes + 6 * self.parameter_bytes


def measure(name: str, task: Task, size: tuple[int, int], any_size: bool) -> Footprint:
    """Also the place where a model that cannot take these images is found out."""
    shape = (min(size[0], _LARGEST_SIDE), min(size[1], _LARGEST_SIDE)) if any_size else size
    scale = size[0] * size[1] / (shape[0] * shape[1]) / _IMAGES
    multiplications, saved = [], {}

    def count(module: Any, _inputs: Any, output: Tensor) -> None:
        multiplications.append(output.numel() * module.weight[0].numel())

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        model = build_model(name, len(task.names), None if any_size else size)
        for module in model.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.register_forward_hook(count)
        try:
            with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
                out = model(torch.zeros(_IMAGES, 3, *shape))
        except Exception as error:
            raise PBAError(
                f"--model {name} cannot train on RGB images of {size[0]}x{size[1]}: {error}. "
                "Change --image-size or --model."
            ) from None
    if not isinstance(out, Tensor) or out.shape != (_IMAGES, *task.output_shape()):
        found = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
        wanted = ", ".join(map(str, task.output_shape()))
        raise PBAError(
            f"--model {name} must give outputs of shape (images, {wanted}), not {found}."
        )
    for parameter in model.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    return Footprint(
        max(1, sum(multiplications)) * scale,
        sum(saved.values()) * scale,
        sum(parameter.nbytes for parameter in model.parameters()),
        any(isinstance(module, nn.BatchNorm2d) for module in model.modules()),
    )
