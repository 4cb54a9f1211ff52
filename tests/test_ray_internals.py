"""Each private attribute of Ray that pba/tuning/ray_internals.py leans on, where Ray uses it.

These name what moved when Ray is upgraded. test_search.py shows whether the behaviour still holds.
"""

import inspect

import pytest
import ray._private.node
import ray._private.services
import ray._private.worker
from ray.train._internal.checkpoint_manager import _CheckpointManager
from ray.tune.execution import tune_controller
from ray.tune.execution.tune_controller import TuneController
from ray.tune.schedulers import PopulationBasedTraining

from pba.tuning.ray_internals import loopback_only


@pytest.mark.parametrize(
    ("owner", "code"),
    [
        (ray._private.services.get_node_ip_address, "not ray_constants.ENABLE_RAY_CLUSTER"),
        (ray._private.worker.print_worker_logs, "not _worker_logs_enabled"),
        (ray._private.worker.init, "ray._private.utils.set_sigterm_handler("),
        (ray._private.node.Node._register_shutdown_hooks, "utils.set_sigterm_handler("),
        (ray._private.ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER = "),
        (ray._private.node.Node.start_head_processes, "self.start_api_server("),
        (TuneController._maybe_cache_trial_actor, "not self._staged_trials"),
        (TuneController._cleanup_cached_actors, "self._actor_cache.total_max_objects == 0"),
        (TuneController._maybe_add_actors, "self._actor_cache.increase_max("),
        (TuneController._maybe_reuse_cached_actor, "trial in self._resetting_trials"),
        (TuneController._maybe_reuse_cached_actor, "trial in self._trial_to_actor"),
        (TuneController._maybe_cache_trial_actor, "self._actor_manager.is_actor_started("),
        (tune_controller.TrialRunnerWrapper, "self._tune_controller = "),
        (PopulationBasedTraining._exploit, "self._get_new_config(trial, trial_to_clone)"),
        (PopulationBasedTraining._exploit, "self._trial_state[trial_to_clone]"),
        (PopulationBasedTraining._exploit, "new_state.last_checkpoint"),
        (PopulationBasedTraining._save_trial_state, "state.last_result = result"),
        (_CheckpointManager.register_checkpoint, "self._checkpoint_results"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.__name__,
)
def test_ray_still_works_this_way(owner, code):
    assert code in inspect.getsource(owner)


def test_loopback_only_holds_and_is_undone():
    before = ray._private.node.Node.start_api_server
    with loopback_only():
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
        assert ray._private.node.Node.start_api_server is not before
    assert ray._private.node.Node.start_api_server is before
