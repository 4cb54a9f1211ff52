"""Every use of Ray's private attributes, each with the test that fails without it.

Loopback, quiet, signals, the started workers, and warm actors, without which a round of 0.3 s takes
6 to 14: tests/commands/test_search.py.
Copies: tests/tuning/known_lineage.py.
The uv hook: tests/tuning/test_ray_internals.py.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import ray._private.node
import ray._private.ray_constants
import ray._private.utils
import ray._private.worker
from ray.tune.execution.class_cache import _ActorClassCache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining


@contextmanager
def loopback_only() -> Iterator[None]:
    """While this holds, Ray takes 127.0.0.1 for its address and starts no dashboard process."""
    with ExitStack() as stack:
        # Otherwise Ray binds the LAN address, which it finds by a route probe to a public one.
        # Child processes read the variable; this process read it when Ray was imported.
        stack.enter_context(environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}))
        stack.enter_context(patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False))
        # include_dashboard=False still starts that process, which asks cloud metadata addresses
        # who we are before it looks at the opt-out.
        stack.enter_context(patch.object(ray._private.node.Node, "start_api_server"))
        yield


@contextmanager
def without_node_messages() -> Iterator[None]:
    """Ray prints a page about each lost worker, whatever log_to_driver says."""
    with patch.object(ray._private.worker, "_worker_logs_enabled", False):
        yield


@contextmanager
def without_uv_upload() -> Iterator[None]:
    """Under `uv run`, ray.init would pack the working directory, photos and all."""
    with patch.object(ray._private.ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        yield


@contextmanager
def without_signal_handlers() -> Iterator[None]:
    """ray.init would take SIGTERM over, and answer it with a stack dump and an abort."""
    with (
        patch.object(ray._private.utils, "set_sigterm_handler"),
        patch.object(ray._private.ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


@contextmanager
def on_started_workers() -> Iterator[None]:
    """Tune hands its actors a few variables in a runtime environment, for which Ray starts new
    processes. A private Ray's workers inherit those variables, and have already loaded torch.
    """
    remote = cache(ray.remote)
    with patch.object(_ActorClassCache, "get", lambda _, trainable: remote(trainable)):
        yield


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class _AlwaysStaged(set[Trial]):
    """Tune ends idle actors when no trial is staged, as is the case at every barrier."""

    def __bool__(self) -> bool:
        return True


class _PatientController(TuneController):
    def _maybe_reuse_cached_actor(self, trial: Trial) -> bool:
        """Tune would kill a trial's booting actor for a warm one, so the pool could never grow."""
        own = self._trial_to_actor.get(trial)
        if (
            own
            and trial not in self._resetting_trials
            and self._actor_manager.is_actor_started(own)
        ):
            return False
        return bool(super()._maybe_reuse_cached_actor(trial))


class SteerablePBT(PopulationBasedTraining):
    """Tune's PBT, with the handles that a barrier needs."""

    controller: Any = None
    _next_config: dict[str, Any]

    def hold(self, wrapped_controller: Any, trial: Trial, workers: int) -> None:
        """Keep a new trial from starting until it is chosen, and keep `workers` actors warm."""
        if self.controller is None:
            self.controller = wrapped_controller._tune_controller
            self.controller.__class__ = _PatientController
            self.controller._staged_trials = _AlwaysStaged(self.controller._staged_trials)
            self.controller._actor_cache.increase_max(trial.placement_group_factory, workers)
        trial.set_status(Trial.PAUSED)

    def copy(self, trial: Trial, donor: Trial, config: dict[str, Any]) -> None:
        """Tune's exploit step: `trial` goes on from `donor`'s checkpoint, under `config`."""
        saved = donor.latest_checkpoint_result
        for each in (trial, donor):  # the first may have been idle, and have no result of its own
            state = self._trial_state[each]
            self._save_trial_state(state, saved.metrics["training_iteration"], saved.metrics, each)
            state.last_checkpoint = saved.checkpoint
        self._next_config = config
        self._exploit(self.controller, trial, donor)

    def _get_new_config(self, trial: Trial, donor: Trial) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._next_config, {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its scheduler for Tuner.restore, which is never used here."""
        return {}
