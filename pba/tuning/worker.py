"""A worker process: it loads a learner from a file once, and keeps it warm."""

import pickle
import secrets
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

from ray import cloudpickle

from pba.core.advice import cause_in, explain
from pba.core.errors import RunError
from pba.core.files import write_atomically
from pba.evolution.learner import Learner, Result

_for_good = ExitStack()


def publish(function: Callable[[], Any], work: Path) -> str:
    """Writes it under a new name, so that no worker unpickles a file from an earlier run."""
    for stale in work.glob("job-*.pkl"):
        stale.unlink()
    path = work / f"job-{secrets.token_hex(8)}.pkl"
    # The user's own models and datasets must import in a worker as they do here.
    folders = [str(Path(folder).absolute()) for folder in sys.path]
    write_atomically(path, pickle.dumps(folders) + cloudpickle.dumps(function))
    return str(path)


def _published(path: str) -> Callable[[], Any]:
    with open(path, "rb") as file:
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        return pickle.load(file)


@lru_cache(maxsize=1)
def warm_learner(learner_file: str) -> Learner:
    open_learner = _published(learner_file)
    return _for_good.enter_context(open_learner())


def with_warnings(learner_file: str, work: Callable[[Any], Result]) -> tuple[Result, list[str]]:
    """Gives `work` the warm learner, and returns its warnings too, which nobody would see here."""
    with warnings.catch_warnings(record=True) as caught:
        result = work(warm_learner(learner_file))
    return result, [str(each.message) for each in caught if each.category is UserWarning]


def in_another_process(function: Callable[[], float]) -> float:
    """Calls it without multiprocessing, whose children would run the user's script again."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", __name__, publish(function, Path(folder))]
        done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        cause = cause_in(done.stderr)
        raise explain(RuntimeError(cause)) or RunError(f"A trial of a few steps failed: {cause}")
    return float(done.stdout.split()[-1])


if __name__ == "__main__":
    print(_published(sys.argv[1])())  # to the parent's pipe
