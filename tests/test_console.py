import sys

from pba.system import console


def test_a_notebook_without_widgets_gets_progress_as_lines(monkeypatch, capsys, recwarn):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(console, "_LOG_LINE_SECONDS", -1)
    with console.progress("Searching", 4) as update:
        update(1, "a note")
    assert capsys.readouterr().err == "Searching  25%  a note\n"
    assert not recwarn
