"""Hands a job to Ray's workers, each of which keeps one warm trainer."""

import pickle
import secrets
import sys
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from ray import cloudpickle

from pba.files import write_atomically
from pba.training.job import Job
from pba.training.trainer import Trainer, torch_settings

_for_good = ExitStack()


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
