"""Where trainings run: on a private Ray, the caller's, or a cluster."""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.settings import ParallelConfig
from pba.evolution.learner import OpenLearner, Result
from pba.training.machine import Node, this_node
from pba.training.resources import Device, Workers, plan_workers, resolve_device

if TYPE_CHECKING:
    from pba.tuning.pool import Pool


@dataclass(frozen=True)
class Placement:
    device: Device
    nodes: list[Node]
    threads: int  # of each training
    concurrency: int | None  # if the user chose one
    shared: bool  # the Ray is someone else's

    def workers(self, training_bytes: float, most: int, host_bytes: float = 0) -> Workers:
        if self.shared:
            most = min(most, sum(node.cores // self.threads for node in self.nodes))
            if not most:
                raise PBAError(f"No Ray node has {self.threads} CPUs. Lower --threads.")
        workers = plan_workers(
            self.nodes,
            self.device,
            training_bytes,
            self.threads,
            self.concurrency,
            most,
            host_bytes,
        )
        if workers.warning:
            warn(workers.warning)
        return workers

    @contextmanager
    def started(self, learner: OpenLearner, workers: Workers, work: Path) -> Iterator["Pool"]:
        """A pool of workers that each open the learner. All of them can read `work`."""
        from pba.tuning import cluster, pool, worker  # Ray takes seconds to import

        learner_file = worker.publish(learner, work)
        private = cluster.private_ray(workers, self.threads)
        with nullcontext() if self.shared else private:
            yield pool.Pool(learner_file, workers, self.threads, self.shared)

    def on_one(self, function: Callable[[], Result], work: Path) -> Result:
        """Calls it on a worker that has a whole device."""
        alone = Workers(1, gpu_share=1 if self.device.gpus else 0)
        with self.started(partial(nullcontext, function), alone, work) as pool:  # type: ignore[arg-type]
            return pool.run_one(operator.call)


@contextmanager
def placed(config: ParallelConfig, paths: list[str]) -> Iterator[Placement]:
    """Joins a Ray if there is one to share. Each of its nodes must see these `paths`."""
    # Sums round differently on more threads, so their number cannot follow the concurrency.
    threads = config.threads or 1
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if not (is_connected or config.ray_address):
        nodes = [this_node(config.device)]
        device = resolve_device(config.device, nodes)
        yield Placement(device, nodes, threads, config.concurrency, shared=False)
        return
    if config.device.startswith("cuda:"):
        raise PBAError(
            f"A shared Ray picks the GPUs itself. Give --device cuda, not {config.device}."
        )
    from pba.tuning import cluster

    with nullcontext() if is_connected else cluster.joined_ray(str(config.ray_address)):
        cluster.check_nodes_see(paths)
        nodes = cluster.cluster_nodes(config.device)
        device = resolve_device(config.device, nodes)
        yield Placement(device, nodes, threads, config.concurrency, shared=True)
