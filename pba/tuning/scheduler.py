"""Tune's PopulationBasedTraining with a barrier: all members finish a round before any copies.

Stock PBT copies across different epochs, draws donors from the global generator, restarts actors
and hangs when a trial fails. Here Tune places, pauses, checkpoints and copies the trials, while
`Population` decides who copies whom.
"""

import sys
from typing import Any

from ray.tune.experiment import Trial

from pba.core.advice import cause_in
from pba.evolution.member import RoundResult
from pba.evolution.population import Population
from pba.tuning.pool import Pool
from pba.tuning.ray_internals import SteerablePBT
from pba.tuning.trainable import trial_config


class WorkerLost(Exception):
    """A worker process died. The arguments are its member and the reason."""


class BarrierPBT(SteerablePBT):
    def __init__(self, population: Population, pool: Pool) -> None:
        super().__init__(
            time_attr="training_iteration",
            metric="score",
            mode="max",
            perturbation_interval=1,
            synch=True,
            custom_explore_fn=dict,  # Tune insists on one; `copy` is handed the mutated config
            log_config=False,
        )
        self.population = population
        self.pool = pool
        self._trials: dict[int, Trial] = {}
        self._waiting: list[Trial] = []
        self._in_the_round: dict[int, Trial] = {}

    def on_trial_add(self, controller: Any, trial: Trial) -> None:
        super().on_trial_add(controller, trial)
        self.hold(controller, trial, self.pool.workers.count)
        self._trials[trial.config["member"]] = trial

    def on_trial_result(self, controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        nested = dict(result)
        for key, value in result.items():  # Tune has flattened it, to keys such as scores/loss
            if "/" in key:
                group, _, name = key.partition("/")
                nested.setdefault(group, {})[name] = value
        self.population.receive(trial.config["member"], RoundResult.model_validate(nested))
        return str(self.PAUSE)

    def on_trial_error(self, controller: Any, trial: Trial) -> None:
        # Tune calls this while it handles the error.
        raise WorkerLost(trial.config["member"], cause_in(str(sys.exception())))

    def choose_trial_to_run(self, controller: Any) -> Trial | None:
        if len(self._trials) < self.population.pbt.population:
            return None
        busy = sum(trial.status != Trial.PAUSED for trial in self._trials.values())
        if not busy and not self._waiting:
            self._barrier()
        if self.population.is_over():
            self.controller.request_stop_experiment()
            return None
        if self._waiting and busy < self.pool.workers.count:
            return self._waiting.pop(0)
        return None

    def _barrier(self) -> None:
        ended = self._in_the_round
        if ended:
            self.population.end_round({n: trial.checkpoint.path for n, trial in ended.items()})
        if self.population.is_over():
            return
        self._in_the_round = {}
        for parent, round_spec in self.population.begin_round():
            trial = self._trials[round_spec.member]
            config = trial_config(round_spec, self.pool.learner_file)
            # The first round of an experiment takes its weights from the journal.
            if ended and parent != round_spec.member:
                self.copy(trial, ended[parent], config)
            else:
                trial.set_config(config)
            self._in_the_round[round_spec.member] = trial
        self._waiting = list(self._in_the_round.values())
