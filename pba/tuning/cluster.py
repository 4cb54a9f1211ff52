"""Starts a private Ray, or joins the user's."""

import logging
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock, Timeout
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pba.core.errors import PBAError, RunError
from pba.core.log import warn
from pba.core.signals import held_back
from pba.training.machine import Node, this_node
from pba.training.resources import Workers
from pba.tuning.ray_internals import (
    environment,
    loopback_only,
    without_node_messages,
    without_signal_handlers,
    without_uv_upload,
)

_TEMP_PREFIX = "pba-ray-"
_ROOM = "Free some space there, or set TMPDIR to a short path that has some."
_LEAST_TEMP_BYTES = 20e6
_NODE_TIMEOUT = 120
# One for the process, because Ray's core keeps the first token that it reads.
_TOKEN = secrets.token_hex(32)


@contextmanager
def private_ray(workers: Workers, threads: int) -> Iterator[None]:
    """A Ray for exactly these workers, on loopback, that lets in no other user."""
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        # Workers were planned from free memory; Ray's monitor would kill them for others' use.
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other load starves the search
        "RAY_CHDIR_TO_TRIAL_DIR": "0",  # for Tune's actors, as experiment.py sets it
    }
    if workers.gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = (visible.split(",")[number] if visible else str(number) for number in workers.gpus)
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    else:
        # That saves waiting for it later. A GPU's worker must first be told which one it has.
        variables["RAY_preload_python_modules"] = "torch"
    with _temp_folder() as temp, loopback_only(), environment(variables), _connection():
        with environment({"TMPDIR": temp}):
            try:
                _init(
                    address="local",
                    num_cpus=workers.count * threads,
                    num_gpus=len(workers.gpus),
                    resources={"TPU": 0},  # or Ray asks a cloud metadata address
                    include_dashboard=False,
                    object_store_memory=100 << 20,
                    _temp_dir=temp,
                )
            except Exception as error:
                raise RunError(f"Ray cannot start in {temp}: {str(error)[:300]} {_ROOM}") from None
        yield


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        if address.startswith(("127.", "localhost", "[::1]")):
            stack.enter_context(loopback_only())
        stack.enter_context(_connection())
        _check_reachable(address)
        try:
            _init(address=address)
        except Exception as error:
            raise PBAError(f"Cannot join Ray at --ray-address {address}: {error}") from None
        yield


def _check_reachable(address: str) -> None:
    """Ray itself retries a wrong address for minutes, and takes "local" as an order to start."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or "://" in host:
        raise PBAError(f"--ray-address must be HOST:PORT or auto, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise PBAError(
            f"No Ray cluster answers at --ray-address {address} ({error}). Check `ray status`."
        ) from None


@contextmanager
def _connection() -> Iterator[None]:
    try:
        with without_node_messages():
            yield
    finally:
        with held_back():
            ray.shutdown()


def _init(**options: Any) -> None:
    # A Ray that is interrupted while it starts crashes the process at exit.
    with held_back(), without_signal_handlers(), without_uv_upload():
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)


@contextmanager
def _temp_folder() -> Iterator[str]:
    """Ray's sockets need a short ASCII path, which TMPDIR need not be."""
    base = tempfile.gettempdir()
    if not (base.isascii() and len(base) <= 20 and " " not in base) and os.path.isdir("/tmp"):
        base = "/tmp"
    for lock in Path(base).glob(f"{_TEMP_PREFIX}*/owner.lock"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)  # left by a run that was killed
    if shutil.disk_usage(base).free < _LEAST_TEMP_BYTES:
        raise RunError(f"The temporary folder {base} is full. {_ROOM}")
    folder = tempfile.mkdtemp(prefix=_TEMP_PREFIX, dir=base)
    try:
        with FileLock(Path(folder, "owner.lock")):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _working_nodes() -> list[dict]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def cluster_nodes(device: str) -> list[Node]:
    nodes = []
    for node in _working_nodes():
        resources = node["Resources"]
        gpus = int(resources.get("GPU", 0)) if device != "cpu" else 0
        alike = []
        if gpus:
            answer = _on(node, this_node, num_gpus=0.001).remote("cuda")
            try:
                seen = ray.get(answer, timeout=_NODE_TIMEOUT).gpus
            except ray.exceptions.GetTimeoutError:
                ray.cancel(answer)
                warn(f"Others hold all GPUs of {node['NodeManagerHostname']}, so it is left out.")
                continue
            if seen:  # a task sees one of them, which stands for all
                alike = [seen[0]._replace(number=number) for number in range(gpus)]
        nodes.append(Node(int(resources["CPU"]), resources.get("memory", 0), tuple(alike)))
    if not nodes:
        raise PBAError(
            "The Ray cluster has no free node with CPUs. Start one, then run this again."
        )
    return nodes


def check_nodes_see(paths: list[str]) -> None:
    def missing() -> list[str]:
        return [path for path in paths if not os.access(path, os.R_OK)]

    nodes = _working_nodes()
    answers = [_on(node, missing).remote() for node in nodes]
    for node, answer in zip(nodes, answers, strict=True):
        name = (
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, id {node['NodeID'][:8]})"
        )
        try:
            unseen = ray.get(answer, timeout=_NODE_TIMEOUT)
        except ray.exceptions.RayError as error:
            raise PBAError(f"The Ray node {name} cannot run a task: {error}") from None
        if unseen:
            raise PBAError(
                f"The Ray node {name} cannot see {unseen[0]}. Put the data and the run folder on "
                "storage that every node mounts at the same path."
            )


def _on(node: dict, function: object, **options: float) -> "ray.remote_function.RemoteFunction":
    here = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=here, **options)
