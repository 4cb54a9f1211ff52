"""Where a search or a comparison runs: on a private Ray, the caller's, or a cluster."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from pba.commands.run_folder import LOCK_FILE, RunFolder
from pba.config.settings import ParallelConfig
from pba.data.catalog import Catalog
from pba.data.sources import Files
from pba.errors import PBAError
from pba.training.footprint import Footprint
from pba.training.hardware import Node, Slots, plan_slots, resolve_device, this_node
from pba.training.job import Job


@dataclass(frozen=True)
class Placement:
    config: ParallelConfig
    device: str
    nodes: list[Node]
    shared: bool  # the Ray is someone else's

    @property
    def threads(self) -> int:
        """One by default. Sums round differently on more, so it cannot follow the concurrency."""
        return self.config.threads or 1

    def slots(self, job: Job, footprint: Footprint, most: int) -> Slots:
        if self.shared:
            most = min(most, sum(node.cores // self.threads for node in self.nodes))
            if not most:
                raise PBAError(f"No Ray node has {self.threads} CPUs. Lower --threads.")
        needed = footprint.training_bytes(job.recipe.batch_size)
        return plan_slots(
            self.nodes, self.device, needed, self.threads, self.config.concurrency, most
        )

    @contextmanager
    def workers(self, run: RunFolder, job: Job, slots: Slots) -> Iterator[str]:
        """Have Ray running, and yield the path from which its workers load the job."""
        from pba.tuning import cluster, worker

        # Ray shows each worker its own GPU as the only one.
        job = replace(job, device=job.device.partition(":")[0], device_bytes=slots.device_bytes)
        path = worker.publish(job, run.work)
        with (
            nullcontext() if self.shared else cluster.private_ray(slots, self.threads, self.device)
        ):
            yield path


@contextmanager
def placed(config: ParallelConfig, run: RunFolder, catalog: Catalog) -> Iterator[Placement]:
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if not (is_connected or config.ray_address):
        device = resolve_device(config.device)
        yield Placement(config, device, [this_node(device)], shared=False)
        return
    from pba.tuning import cluster

    with nullcontext() if is_connected else cluster.joined_ray(str(config.ray_address)):
        source = catalog.source
        images = map(source.name, catalog.rows[[0, -1]]) if isinstance(source, Files) else ()
        cluster.check_nodes_see([*images, str(run.path / LOCK_FILE)])
        device = resolve_device(config.device, cluster.cluster_gpus())
        yield Placement(config, device, cluster.cluster_nodes(device), shared=True)
