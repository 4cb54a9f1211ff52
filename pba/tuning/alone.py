"""Calls a function in a process of its own, without Ray.

Not by multiprocessing, whose children would run the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pba.core.advice import cause_in, explain
from pba.core.errors import RunError
from pba.evolution.learner import Result
from pba.tuning.worker import publish, published

_PAUSE = 0.25  # seconds


def in_another_process(
    function: Callable[[], Result], meanwhile: Callable[[], None] = lambda: None
) -> Result:
    with TemporaryDirectory() as name:
        folder = Path(name)
        words = [sys.executable, "-m", __name__, publish(function, folder), str(folder / "answer")]
        with (folder / "said").open("wb") as said:
            status = _run(subprocess.Popen(words, -1, None, subprocess.PIPE, said, said), meanwhile)
        if status or not (folder / "answer").exists():
            cause = cause_in((folder / "said").read_text(errors="replace"))
            if status < 0:
                cause = f"it was ended by signal {-status}, perhaps for lack of memory."
            raise explain(RuntimeError(cause)) or RunError(f"A training's process failed: {cause}")
        result, error = pickle.loads((folder / "answer").read_bytes())
    if error:
        raise error
    return result


def _run(process: subprocess.Popen, meanwhile: Callable[[], None]) -> int:
    with process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_PAUSE)
                meanwhile()
        finally:
            process.kill()


def _answer(function_file: str, answer_file: str) -> None:
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def end_with_the_parent() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    answer: tuple[object, Exception | None]
    try:
        answer = (published(function_file)(), None)
    except Exception as error:
        if not explain(error):
            raise
        answer = (None, explain(error))
    Path(answer_file).write_bytes(pickle.dumps(answer))
    os._exit(0)  # Python's own way out takes a second, and would wait for the user's threads


if __name__ == "__main__":
    _answer(*sys.argv[1:])
