import sys
from types import SimpleNamespace

from pba.cli import terminal
from pba.core.log import progress


def test_a_notebook_without_widgets_gets_progress_as_lines(monkeypatch, capsys, recwarn):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(terminal, "_LOG_LINE_SECONDS", -1)
    with terminal.on_terminal(), progress("Searching", 4) as update:
        update(1, "a note")
    assert capsys.readouterr().err == "Searching  25%  a note\n"
    assert not recwarn


def test_the_time_left_follows_the_pace_since_the_first_update(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(terminal, "time", clock)
    with terminal.on_terminal(), progress("Comparing", 10, done=3) as update:
        clock.monotonic = lambda: 600
        update(4)
        clock.monotonic = lambda: 900
        update(4.5)
    assert capsys.readouterr().err.endswith("Comparing  45%  55 min left  \n")
