"""A worker process: it loads a learner from a file once, and keeps it warm."""

import pickle
import secrets
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

from ray import cloudpickle

from pba.core.errors import PBAError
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
    try:
        content = cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise PBAError(
            f"Your code cannot be sent to a worker process ({error}). Make that object inside "
            "your function, or move the function to a module that can be imported."
        ) from None
    write_atomically(path, pickle.dumps(folders) + content)
    return str(path)


def published(path: str) -> Callable[[], Any]:
    with open(path, "rb") as file:
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        return pickle.load(file)


@lru_cache(maxsize=1)
def warm_learner(learner_file: str) -> Learner:
    open_learner = published(learner_file)
    return _for_good.enter_context(open_learner())


def with_warnings(learner_file: str, work: Callable[[Any], Result]) -> tuple[Result, list[str]]:
    """Gives `work` the warm learner, and returns its warnings too, which nobody would see here."""
    with warnings.catch_warnings(record=True) as caught:
        result = work(warm_learner(learner_file))
    return result, [str(each.message) for each in caught if each.category is UserWarning]
