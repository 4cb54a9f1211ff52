import pytest
from without_ray import without_ray


@pytest.fixture
def here(monkeypatch, tmp_path):
    """Commands then call a program in this process, and write below the test's own folder."""
    monkeypatch.setattr("pba.commands.program_trainee._elsewhere", lambda work, *_: work())
    monkeypatch.chdir(tmp_path)
    with without_ray():
        yield tmp_path
