"""Which device trains, and how many trainings fit at once."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import torch

from pba.errors import PBAError
from pba.threads import usable_cores

# What a process holds before it has a model: Python and torch, or a CUDA context and its caches.
_PROCESS_BYTES = 0.9e9
# Two processes keep a GPU busy while one saves or loads; more only wait for each other.
_MOST_PER_GPU = 2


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


def memory_of(device: str) -> float:
    """All of it, in bytes; no limit if the device is a cluster's."""
    if not device.startswith("cuda"):
        return psutil.virtual_memory().total
    if not torch.cuda.is_available():
        return math.inf
    return torch.cuda.get_device_properties(int(device[5:] or 0)).total_memory
