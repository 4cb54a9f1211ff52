"""What reaching into Ray's actor pool buys. pba/tuning/ray_internals.py names the other tests."""

from unittest.mock import MagicMock

import pytest
from folders import make_folder, splits
from ray._private.worker import _maybe_modify_runtime_env
from runs import Command

from pba.tuning.ray_internals import without_uv_upload


@pytest.mark.slow
def test_each_worker_is_one_process_that_stays_even_if_it_starts_late(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    flags = "--model", "faults:faulty", "--population", 6, "--epochs", 4, "--concurrency", 2
    flags += "--preset", "wide"
    options = {"FAULTS": tmp_path, "SLOW_START": tmp_path / "one-has-started"}
    Command("search", data, "--out", tmp_path / "run", *flags, **options).finish()
    assert (tmp_path / "one-has-started").exists()
    assert len(list(tmp_path.glob("pid-*"))) == 2


def test_under_uv_run_the_working_directory_is_not_packed(monkeypatch):
    hook = MagicMock(return_value={"working_dir": "."})
    monkeypatch.setattr("ray._private.runtime_env.uv_runtime_env_hook.hook", hook)
    monkeypatch.setattr(
        "ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline", lambda: ["uv", "run"]
    )
    assert _maybe_modify_runtime_env(None, False) == {"working_dir": "."}
    with without_uv_upload():
        assert _maybe_modify_runtime_env(None, False) is None
