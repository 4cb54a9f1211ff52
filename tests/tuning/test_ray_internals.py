"""Ray's hook for uv. pba/tuning/ray_internals.py names the other tests."""

from unittest.mock import MagicMock

from ray._private.worker import _maybe_modify_runtime_env

from pba.tuning.ray_internals import without_uv_upload


def test_under_uv_run_the_working_directory_is_not_packed(monkeypatch):
    hook = MagicMock(return_value={"working_dir": "."})
    monkeypatch.setattr("ray._private.runtime_env.uv_runtime_env_hook.hook", hook)
    monkeypatch.setattr(
        "ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline", lambda: ["uv", "run"]
    )
    assert _maybe_modify_runtime_env(None, False) == {"working_dir": "."}
    with without_uv_upload():
        assert _maybe_modify_runtime_env(None, False) is None
