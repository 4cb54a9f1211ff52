"""Signals at the moments that Python or Ray would get wrong, each sent by the process itself."""

import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from folders import make_folder, splits
from runs import Command

from pba.cli.main import main
from pba.core.signals import held_back

COMMAND = """
import time
from pba.cli.main import exit_status, run

def action():
    {}
    time.sleep(60)
    print("went on")

run(lambda: exit_status(action))
"""
AWKWARD = """
import os, signal, time

def stop():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.2)

class Finalised:
    def __del__(self):
        stop()
"""


@pytest.mark.parametrize(
    ("statement", "printed"),
    [
        ("import stops_in_import", "imported whole\n"),
        ("import awkward; awkward.Finalised()", ""),
        ("import awkward; exec('awkward.stop()')", ""),
    ],
)
def test_a_command_stops_cleanly(tmp_path, statement, printed):
    (tmp_path / "command.py").write_text(COMMAND.format(statement))
    (tmp_path / "awkward.py").write_text(AWKWARD)
    (tmp_path / "stops_in_import.py").write_text(AWKWARD + "stop()\nprint('imported whole')")
    done = subprocess.run(
        [sys.executable, "-m", "command"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (130, printed)
    assert done.stderr == "Interrupted.\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["screen", "photos"], "Interrupted. The same command resumes.\n"),
        (["doctor"], "Interrupted.\n"),
    ],
)
def test_only_a_command_that_can_resume_says_so(monkeypatch, capsys, words, said):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(import_module(f"pba.commands.{words[0]}"), words[0], stop)
    assert main(words) == 130
    assert capsys.readouterr().err == said


@pytest.mark.parametrize(("signals", "expected"), [(1, ["end", "stop"]), (2, ["stop", "end"])])
def test_only_a_first_signal_is_held_back(signals, expected):
    happened = []
    before = signal.signal(signal.SIGTERM, lambda *_: happened.append("stop"))
    try:
        with held_back():
            for _ in range(signals):
                signal.raise_signal(signal.SIGTERM)
            happened.append("end")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert happened == expected


@pytest.mark.parametrize(("number", "log"), [("SIGTERM", "python-core-driver"), ("SIGINT", "gcs")])
@pytest.mark.slow
def test_a_search_stops_cleanly_while_ray_starts(tmp_path, number, log):
    data = make_folder(tmp_path / "data", splits(8, 4, 2, "ab"))
    flags = "--model", "networks:tiny", "--population", 4, "--epochs", 900, "--preset", "wide"
    command = Command("search", data, "--out", tmp_path / "run", *flags)
    process = psutil.Process(command.process.pid)

    def has_opened_log():
        with suppress(psutil.Error):
            files = [file for each in (process, *process.children()) for file in each.open_files()]
            return any(Path(file.path).name.startswith(log) for file in files)

    command.wait_for(has_opened_log)
    process.send_signal(getattr(signal, number))
    said = command.finish(130)
    assert said.endswith("epochs.\nInterrupted. The same command resumes.\n")
