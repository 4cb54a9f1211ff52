"""Ray's workers, each of which keeps one warm trainer, and whole trainings on them."""

import pickle
import secrets
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import ray
from ray import cloudpickle

from pba.core.advice import cause_in, explain
from pba.core.errors import RunError
from pba.core.files import write_atomically
from pba.core.importing import imported
from pba.core.log import warn
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.trainer import Trainer, torch_settings

Result = TypeVar("Result")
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


def _published(job_path: str) -> Job:
    with open(job_path, "rb") as file:
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        return pickle.load(file)


@lru_cache(maxsize=1)
def warm_trainer(job_path: str) -> Trainer:
    job = _published(job_path)
    _for_good.enter_context(torch_settings(job))
    return Trainer(job)


def in_another_process(function: Callable[[Job], float], job: Job) -> float:
    """Not by multiprocessing, whose children would run the user's script again."""
    with tempfile.TemporaryDirectory() as folder:
        call = f"{function.__module__}:{function.__name__}"
        words = [sys.executable, "-m", __name__, call, publish(job, Path(folder))]
        done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        cause = cause_in(done.stderr)
        raise explain(RuntimeError(cause)) or RunError(f"A trial of a few steps failed: {cause}")
    return float(done.stdout.split()[-1])


def _with_warnings(job_path: str, work: Callable[[Trainer], Result]) -> tuple[Result, list[str]]:
    """Nobody would see its warnings in a worker."""
    with warnings.catch_warnings(record=True) as caught:
        result = work(warm_trainer(job_path))
    return result, [str(each.message) for each in caught if each.category is UserWarning]


def _run_all(
    works: Sequence[Callable[[Trainer], Result]],
    pool: Pool,
    keeps_workers: bool,
    meanwhile: Callable[[], None] = lambda: None,
) -> list[Result]:
    """The results, in the order of their ending. Ray retries a killed work, which then resumes."""
    task = ray.remote(
        num_cpus=pool.threads,
        num_gpus=pool.workers.gpu_share,
        max_calls=0 if keeps_workers else 1,
        max_retries=3,
    )(_with_warnings)
    waiting = list(works)
    running: list[ray.ObjectRef] = []
    results = []
    warned: set[str] = set()
    try:
        while waiting or running:
            while waiting and len(running) < pool.workers.count:
                running.append(task.remote(pool.job_path, waiting.pop(0)))
            # A wait without a timeout would not notice Ctrl-C on every platform.
            ended, running = ray.wait(running, timeout=1)
            for result, messages in ray.get(ended):
                for message in sorted(set(messages) - warned):
                    warned.add(message)
                    warn(message)
                results.append(result)
            meanwhile()
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise explain(cause) or RunError(f"A training failed: {cause!r}") from None
    finally:
        if pool.shared:  # a private Ray ends with all its tasks
            for reference in running:
                ray.cancel(reference)
    return results


def on_workers(
    works: Sequence[Callable[[Trainer], None]], pool: Pool, meanwhile: Callable[[], None]
) -> None:
    """The workers keep their trainers from one to the next. Calls `meanwhile` every second."""
    _run_all(works, pool, keeps_workers=True, meanwhile=meanwhile)


def on_a_worker(work: Callable[[Trainer], Result], pool: Pool) -> Result:
    """The worker then ends, which frees its share of a GPU for Tune's actors."""
    (result,) = _run_all([work], pool, keeps_workers=False)
    return result


if __name__ == "__main__":
    function = imported(sys.argv[1], "function")
    print(function(_published(sys.argv[2])))
