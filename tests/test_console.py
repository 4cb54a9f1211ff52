import sys
from types import SimpleNamespace

import pytest

from pba.system import console


def test_a_notebook_without_widgets_gets_progress_as_lines(monkeypatch, capsys, recwarn):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(console, "_LOG_LINE_SECONDS", -1)
    with console.progress("Searching", 4) as update:
        update(1, "a note")
    assert capsys.readouterr().err == "Searching  25%  a note\n"
    assert not recwarn


@pytest.mark.parametrize(
    ("total", "at_once", "done", "seconds", "left"),
    [
        (10, 1, 1, 300, "45 min"),
        (10, 2, 1, 300, "20 min"),
        (10, 2, 2, 300, "20 min"),
        (10, 2, 3, 600, "15 min"),
        (24, 16, 1, 300, "5 min"),
    ],
)
def test_the_time_left_allows_for_jobs_that_run_side_by_side(
    monkeypatch, capsys, total, at_once, done, seconds, left
):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(console, "time", clock)
    with console.progress("Comparing", total, at_once=at_once) as update:
        update(0)
        clock.monotonic = lambda: seconds
        update(done)
    assert f"  {left} left" in capsys.readouterr().err
