import sys
from types import SimpleNamespace

from pba.system import console


def test_a_notebook_without_widgets_gets_progress_as_lines(monkeypatch, capsys, recwarn):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(console, "_LOG_LINE_SECONDS", -1)
    with console.progress("Searching", 4) as update:
        update(1, "a note")
    assert capsys.readouterr().err == "Searching  25%  a note\n"
    assert not recwarn


def test_the_time_left_follows_the_pace_since_the_first_update(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(console, "time", clock)
    with console.progress("Comparing", 10, done=3) as update:
        clock.monotonic = lambda: 600
        update(4)
        clock.monotonic = lambda: 900
        update(4.5)
    assert capsys.readouterr().err.endswith("Comparing  45%  55 min left  \n")
