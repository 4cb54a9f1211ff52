"""Running the product as a user does, and reading what it leaves."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TESTS = Path(__file__).parent
_PATH = os.pathsep.join([str(TESTS), str(TESTS / "audit")])


class Command:
    """`pba ...` in a session of its own. A mark in the environment finds all of its processes."""

    def __init__(self, *words, cwd=None, **environment):
        if sys.platform == "win32":
            pytest.skip("needs POSIX sessions and signals")
        self.mark = secrets.token_hex(8)
        variables = {**os.environ, "PYTHONPATH": _PATH, "PBA_TEST_MARK": self.mark}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "pba", *map(str, words)],
            env=variables | {name: str(value) for name, value in environment.items()},
            cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and so would their children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip

    def processes(self):
        found = []
        for process in psutil.process_iter():
            try:
                is_ours = process.environ().get("PBA_TEST_MARK") == self.mark
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
            except psutil.Error:
                continue
        return found

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.stdout.read()

    def finish(self, status=0):
        said = self.process.communicate(timeout=900)[0]
        assert self.process.returncode == status, said
        assert "Traceback" not in said, said
        wait_until(lambda: not self.processes(), 90)
        return said


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def events(folder):
    return EventAccumulator(
        str(folder), size_guidance={"scalars": 0, "images": 0, "tensors": 0}
    ).Reload()


def curves(run):
    """Every scalar of every TensorBoard run."""
    found = {}
    for folder in (run / "tensorboard").iterdir():
        read = events(folder)
        for tag in read.Tags()["scalars"]:
            found[folder.name, tag] = [(point.step, point.value) for point in read.Scalars(tag)]
    return found


def record(run, name="summary"):
    return json.loads((run / f"{name}.json").read_text())
