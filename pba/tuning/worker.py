"""Ray's workers, each of which keeps one warm trainer, and a comparison's trainings on them."""

import pickle
import secrets
import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import ray
from ray import cloudpickle

from pba.comparison.arms import ArmTraining
from pba.errors import RunError, explain
from pba.files import write_atomically
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.trainer import Trainer, torch_settings

_for_good = ExitStack()


class Pool(NamedTuple):
    """A running Ray, and the file from which its workers load the job."""

    job_path: str
    workers: Workers
    threads: int
    shared: bool  # the Ray is someone else's


def publish(job: Job, work: Path) -> str:
    """Write the job under a new name, so that no worker unpickles a file from an earlier run."""
    for stale in work.glob("job-*.pkl"):
        stale.unlink()
    path = work / f"job-{secrets.token_hex(8)}.pkl"
    # The user's own models and datasets must import in a worker as they do here.
    folders = [str(Path(folder).absolute()) for folder in sys.path]
    write_atomically(path, pickle.dumps(folders) + cloudpickle.dumps(job))
    return str(path)


@lru_cache(maxsize=1)
def warm_trainer(job_path: str) -> Trainer:
    with open(job_path, "rb") as file:
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        job = pickle.load(file)
    _for_good.enter_context(torch_settings(job))
    return Trainer(job)


def _train(job_path: str, training: ArmTraining) -> None:
    if not training.is_done():
        training.run(warm_trainer(job_path))


def train_arms(trainings: Sequence[ArmTraining], pool: Pool) -> Generator[None, None, None]:
    """Yield as each one ends. Ray retries a killed one, which resumes from its checkpoint."""
    needs = {"num_cpus": pool.threads, "num_gpus": pool.workers.gpu_share}
    # max_calls=0 keeps a GPU worker, and so its trainer, from one task to the next.
    task = ray.remote(**needs, max_calls=0, max_retries=3)(_train)
    waiting = list(trainings)
    running: list[ray.ObjectRef] = []
    try:
        while waiting or running:
            while waiting and len(running) < pool.workers.count:
                running.append(task.remote(pool.job_path, waiting.pop(0)))
            # A wait without a timeout would not notice Ctrl-C on every platform.
            ended, running = ray.wait(running, timeout=1)
            yield from ray.get(ended)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise explain(cause) or RunError(f"A training failed: {cause!r}") from None
    finally:
        for reference in running if pool.shared else ():  # a private Ray ends with all its tasks
            ray.cancel(reference)
