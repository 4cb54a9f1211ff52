"""Where a run trains: in this process, or on a private Ray, the caller's, or a cluster."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.settings import ParallelConfig
from pba.formats.sources import Files
from pba.runs.folder import LOCK_FILE
from pba.runs.run import Run
from pba.training.job import Job, plan_job
from pba.training.machine import Node, this_node
from pba.training.resources import MOST_THREADS, Device, Workers, plan_workers, resolve_device

if TYPE_CHECKING:
    from pba.tuning.worker import Pool

# In multiplications. Its threads would mostly wait for each other, above all on a busy machine.
_SMALL_NETWORK = 2e7


def job_for_this_process(run: Run[Any]) -> Job:
    """For one network that has the machine to itself."""
    config = run.planned()
    nodes = [this_node(config.device)]
    device = resolve_device(config.device, nodes).alone
    job = plan_job(config, run.catalog, device.name, config.threads or 1, device.card)
    if not config.threads and job.footprint.multiplications > _SMALL_NETWORK:
        job = replace(job, threads=min(nodes[0].cores, MOST_THREADS))
    alone = plan_workers(nodes, device, job.training_bytes(), 1, 1, 1)
    return replace(job, device_bytes=alone.device_bytes)


@dataclass(frozen=True)
class Placement:
    config: ParallelConfig
    work: Path
    device: Device
    nodes: list[Node]
    shared: bool  # the Ray is someone else's

    @property
    def threads(self) -> int:
        """One by default. Sums round differently on more, so it cannot follow the concurrency."""
        return self.config.threads or 1

    def job(self, run: Run[Any]) -> Job:
        return plan_job(
            run.planned(), run.catalog, self.device.name, self.threads, self.device.card
        )

    def workers(self, job: Job, most: int) -> Workers:
        if self.shared:
            most = min(most, sum(node.cores // self.threads for node in self.nodes))
            if not most:
                raise PBAError(f"No Ray node has {self.threads} CPUs. Lower --threads.")
        needed = job.training_bytes()
        wanted = self.config.concurrency
        workers = plan_workers(self.nodes, self.device, needed, self.threads, wanted, most)
        if workers.warning:
            warn(workers.warning)
        return workers

    @contextmanager
    def started(self, job: Job, workers: Workers) -> Iterator["Pool"]:
        from pba.tuning import cluster, worker

        # Ray shows each worker its own GPU as the only one.
        job = replace(job, device=job.device.partition(":")[0], device_bytes=workers.device_bytes)
        path = worker.publish(job, self.work)
        private = cluster.private_ray(workers, self.threads)
        with nullcontext() if self.shared else private:
            yield worker.Pool(path, workers, self.threads, self.shared)


@contextmanager
def placed(run: Run[Any]) -> Iterator[Placement]:
    config = run.config
    folder = run.folder
    catalog = run.catalog
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if not (is_connected or config.ray_address):
        nodes = [this_node(config.device)]
        device = resolve_device(config.device, nodes)
        yield Placement(config, folder.work, device, nodes, shared=False)
        return
    if config.device.startswith("cuda:"):
        raise PBAError(
            f"A shared Ray picks the GPUs itself. Give --device cuda, not {config.device}."
        )
    from pba.tuning import cluster

    with nullcontext() if is_connected else cluster.joined_ray(str(config.ray_address)):
        paths = []
        if isinstance(catalog.source, Files):
            paths += [catalog.name(0), catalog.name(-1)]
        label_file = catalog.kind.file(catalog.rows[0])
        if label_file:
            paths.append(label_file)
        paths.append(str(folder.path / LOCK_FILE))
        cluster.check_nodes_see(paths)
        nodes = cluster.cluster_nodes(config.device)
        device = resolve_device(config.device, nodes)
        yield Placement(config, folder.work, device, nodes, shared=True)
