"""Which device trains, and how many trainings fit at once: pure functions of described machines."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

from pba.core.errors import PBAError, RunError
from pba.core.log import warn
from pba.core.wording import listing
from pba.training.machine import GPU, NO_CUDA_BUILD, TOO_NEW, Node, this_node

# What a process holds before it has a model: Python and torch, or a CUDA context and its caches.
_PROCESS_BYTES = 0.9e9
_CUDA_HOST_BYTES = 2e9  # with CUDA's libraries loaded
# Two processes keep a GPU busy while one saves or loads; more only wait for each other.
_MOST_PER_GPU = 2
_USABLE = 0.9  # of a GPU's free memory
MOST_THREADS = 8  # of one network that has the machine to itself
BFLOAT16_GENERATION = 80
# On a CPU, a strided convolution of features one pixel wide gets random gradients in bfloat16.
_LEAST_BFLOAT16_WIDTH = 32


@dataclass(frozen=True)
class Workers:
    """The processes that train at once."""

    count: int
    gpu_share: float = 0
    device_bytes: int = 0  # left over in each worker, for images
    gpus: tuple[int, ...] = ()  # the numbers of those that they use
    warning: str = ""


class Device(NamedTuple):
    name: str
    gpus: tuple[GPU, ...] = ()  # that it may mean
    warning: str = ""

    @property
    def card(self) -> GPU | None:
        """The weakest GPU, which a plan must suit."""
        return min(self.gpus, key=lambda gpu: (gpu.generation, gpu.total), default=None)

    @property
    def alone(self) -> "Device":
        """The device for a single process: the GPU with the most room."""
        best = max(self.gpus, key=lambda gpu: gpu.free, default=None)
        return self._replace(name=f"cuda:{best.number}", gpus=(best,)) if best else self


def choose_device(wanted: str, nodes: list[Node]) -> Device:
    all_gpus = [gpu for node in nodes for gpu in node.gpus]
    gpus = [gpu for gpu in all_gpus if wanted in ("auto", "cuda", f"cuda:{gpu.number}")]
    usable = tuple(gpu for gpu in gpus if not gpu.fault)
    has_mps = all(node.has_mps for node in nodes)
    faults = listing([f"GPU {gpu.number}: {gpu.fault}" for gpu in gpus if gpu.fault])
    if usable:
        warning = f"Not using {faults}." if faults else ""
        return Device("cuda" if wanted == "auto" else wanted, usable, warning)
    if wanted == "auto":
        warning = (
            f"Using the CPU, because torch cannot use {faults}. {_remedy(faults)}" if faults else ""
        )
        return Device("mps" if has_mps else "cpu", (), warning)
    if faults:
        raise PBAError(f"--device {wanted} cannot be used ({faults}). {_remedy(faults)}")
    if wanted != "cpu" and not (wanted == "mps" and has_mps):
        count = sum(len(node.gpus) for node in nodes)
        raise PBAError(
            f"--device {wanted} is not available ({count} CUDA devices). Try --device cpu."
        )
    return Device(wanted)


def _remedy(faults: str) -> str:
    if TOO_NEW in faults or NO_CUDA_BUILD in faults:
        return "Install a build of torch for a recent CUDA."
    return "Update the driver, or install a build of torch for an older CUDA, such as cu126."


def resolve_device(wanted: str, nodes: list[Node] | None = None) -> Device:
    """Chooses the device, by default on this machine, and gives its warning."""
    device = choose_device(wanted, nodes or [this_node(wanted)])
    if device.warning:
        warn(device.warning)
    return device


def plan_workers(
    nodes: list[Node],
    device: Device,
    training_bytes: float,
    threads: int,
    wanted: int | None,
    most: int,
    host_bytes: float = 0,
) -> Workers:
    """The workers that memory and cores allow, or the `wanted` number; never above `most`.

    `host_bytes` is the memory of a whole worker beside that on its GPU, if it was measured.
    """
    needed = training_bytes + _PROCESS_BYTES
    if device.gpus:
        host_bytes = max(host_bytes, _CUDA_HOST_BYTES)
        return _gpu_workers(nodes, device, needed, host_bytes, threads, wanted, most)
    needed = max(needed, host_bytes)
    room = sum(min(node.cores // threads, int(node.memory // needed)) for node in nodes)
    usual = room if device.name == "cpu" else 1
    return Workers(max(1, min(wanted or usual, most)))


def _gpu_workers(
    nodes: list[Node],
    device: Device,
    needed: float,
    host_bytes: float,
    threads: int,
    wanted: int | None,
    most: int,
) -> Workers:
    """Plans workers on GPUs. `needed` is the bytes of one worker there."""
    gpus = [gpu for gpu in device.gpus if _USABLE * gpu.free >= needed]
    if not gpus:
        # The need is an upper estimate, so an idle GPU that falls short of it is still tried.
        gpus = [gpu for gpu in device.gpus if gpu.free >= 0.8 * gpu.total]
    if not gpus:
        raise RunError(
            f"Other programs fill the GPU: this needs about {needed / 1e9:.1f} GB, and "
            f"{_USABLE * max(gpu.free for gpu in device.gpus) / 1e9:.1f} can be had. Wait, or try "
            "--device cpu."
        )
    free = _USABLE * min(gpu.free for gpu in gpus)
    sharers = 1 if any(gpu.is_exclusive for gpu in gpus) else max(most, _MOST_PER_GPU)
    per_gpu = max(1, min(_MOST_PER_GPU, sharers, int(free // needed)))
    room = 0
    for node in nodes:
        hosted = max(1, min(node.cores // threads, int(node.memory // host_bytes)))
        room += min(hosted, per_gpu * sum(gpu in gpus for gpu in node.gpus))
    count = min(wanted or room, most, sharers * len(gpus))
    if not wanted and len(gpus) < count < _MOST_PER_GPU * len(gpus):
        count = len(gpus)  # Ray fills one GPU before the next, so halves would leave some idle
    warning = ""
    if len(gpus) < len(device.gpus):
        warning = (
            f"Other programs fill {len(device.gpus) - len(gpus)} of the GPUs, which go unused."
        )
    elif count < min(most, len(gpus)) and not wanted:
        warning = (
            f"Only {count} of the {len(gpus)} GPUs are used: each needs a core and "
            f"{host_bytes / 1e9:.0f} GB of the machine's memory."
        )
    per_gpu = math.ceil(count / len(gpus))
    spare = int(max(0, free / per_gpu - needed) / 2)
    numbers = tuple(gpu.number for gpu in gpus)
    return Workers(count, math.floor(1000 / per_gpu) / 1000, spare, numbers, warning)


def mixed_precision(device: torch.device, width: int) -> torch.dtype | None:
    """The dtype of mixed precision for images this wide: bfloat16 if the hardware has it."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_it else torch.float16
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    if device.type == "cpu" and has_instructions() and width >= _LEAST_BFLOAT16_WIDTH:
        return torch.bfloat16
    return None
