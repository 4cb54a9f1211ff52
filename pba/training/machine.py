"""Describes this machine. What to do with it is decided in resources.py, from the description."""

import gc
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil
import torch

from pba.core.cgroups import memory_limit
from pba.core.threads import usable_cores

_PROBE_SECONDS = 300
TOO_NEW = "too new for this build of torch"
NO_CUDA_BUILD = "this build of torch has no CUDA"


class GPU(NamedTuple):
    number: int
    name: str = ""
    free: float = 0
    total: float = 0
    generation: int = 0  # its compute capability, such as 75
    is_exclusive: bool = False  # it admits one process
    fault: str = ""  # why torch cannot use it


class Node(NamedTuple):
    cores: int
    memory: float  # that is free
    gpus: tuple[GPU, ...] = ()
    has_mps: bool = False


def this_node(device: str = "auto") -> Node:
    """Describes this machine. Its GPUs are probed only if `device` may be one."""
    free = min(
        psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss
    )
    gpus = _probed_gpus() if device == "auto" or device.startswith("cuda") else ()
    has_idle_card = device == "auto" and not torch.version.cuda and bool(shutil.which("nvidia-smi"))
    if has_idle_card and not gpus:
        gpus = (GPU(0, fault=NO_CUDA_BUILD),)
    return Node(usable_cores(), free, gpus, device in ("auto", "mps") and _mps_works())


def _mps_works() -> bool:
    """Tries MPS out, since a Mac in a virtual machine claims it and cannot allocate a byte."""
    with suppress(RuntimeError):
        return torch.backends.mps.is_available() and bool(torch.ones(1, device="mps").item())
    return False


def release_gpu_memory() -> None:
    """Empties torch's cache, which a later run in this process would count as taken."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def total_memory() -> float:
    return min(psutil.virtual_memory().total, memory_limit())


def _probed_gpus() -> tuple[GPU, ...]:
    """Probes in another process, since the context that this leaves can lock workers out."""
    count = torch.cuda.device_count()
    if not count:  # which asks the driver, and leaves none
        return ()
    if torch.cuda.is_initialized():
        release_gpu_memory()
        return tuple(map(probe, range(count)))
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__], capture_output=True, text=True, timeout=_PROBE_SECONDS
        )
        return tuple(GPU(*row) for row in json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired, IndexError, ValueError):
        return tuple(GPU(number, fault="it does not answer") for number in range(count))


def probe(number: int) -> GPU:
    try:
        if not torch.cuda.is_available():
            return GPU(number, fault=f"the driver is too old for CUDA {torch.version.cuda}")
        card = torch.cuda.get_device_properties(number)
        gpu = GPU(number, card.name, 0, card.total_memory, 10 * card.major + card.minor)
        built = [
            int(digits)
            for arch in torch.cuda.get_arch_list()
            if (digits := arch.partition("sm_")[2]).isdigit()
        ]
        if gpu.generation < min(built, default=0):
            return gpu._replace(fault=f"{card.name} is too old for this build of torch")
        is_too_new = gpu.generation // 10 > max(built, default=gpu.generation) // 10
    except Exception as error:
        return GPU(number, fault=str(error).partition("\n")[0])
    try:
        torch.ones(1, device=f"cuda:{number}").item()
        free = torch.cuda.mem_get_info(number)[0]
    except Exception as error:
        reason = str(error).partition("\n")[0]
        if is_too_new:
            return gpu._replace(fault=f"{card.name} is {TOO_NEW}")
        is_taken = "out of memory" in reason or "busy" in reason
        return gpu if is_taken else gpu._replace(fault=reason)
    return gpu._replace(free=free, is_exclusive=_is_exclusive(f"GPU-{card.uuid}"))


def _is_exclusive(uuid: str) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader", f"--id={uuid}"]
        return (
            "Exclusive" in subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
        )
    return False


if __name__ == "__main__":
    print(json.dumps([probe(number) for number in range(torch.cuda.device_count())]))
