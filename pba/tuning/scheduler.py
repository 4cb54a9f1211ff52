"""Tune's PopulationBasedTraining with a barrier: all members finish a round before any copies.

Stock PBT copies across different epochs, draws donors from the global generator, restarts actors
and hangs when a trial fails. Here Tune places, pauses, checkpoints and copies the trials, while
`Population` decides who copies whom.
"""

import sys
from typing import Any

from ray.tune.experiment import Trial

from pba.tuning.population import Population
from pba.tuning.ray_internals import SteerablePBT


class WorkerLost(Exception):
    def __init__(self, member: int, reason: str) -> None:
        super().__init__(member, reason)
        self.member, self.reason = member, reason


class BarrierPBT(SteerablePBT):
    def __init__(self, population: Population, slots: int) -> None:
        super().__init__(
            time_attr="training_iteration",
            metric="score",
            mode="max",
            perturbation_interval=1,
            synch=True,
            custom_explore_fn=dict,  # Tune insists on one; `copy` is handed the mutated config
            log_config=False,
        )
        self.population, self.slots = population, slots
        self._trials: dict[int, Trial] = {}
        self._waiting: list[Trial] | None = None

    def on_trial_add(self, controller: Any, trial: Trial) -> None:
        super().on_trial_add(controller, trial)
        self.hold(controller, trial, self.slots)
        self._trials[trial.config["member"]] = trial

    def on_trial_result(self, controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        self.population.receive(trial.config["member"], result["report"])
        return str(self.PAUSE)

    def on_trial_error(self, controller: Any, trial: Trial) -> None:
        # Tune calls this while it handles the error, whose last line says what happened.
        raise WorkerLost(trial.config["member"], str(sys.exception()).strip().rpartition("\n")[2])

    def choose_trial_to_run(self, controller: Any) -> Trial | None:
        if len(self._trials) < self.population.evolution.population:
            return None
        busy = sum(trial.status != Trial.PAUSED for trial in self._trials.values())
        if not busy and not self._waiting:
            self._barrier()
        if self.population.is_over():
            self.controller.request_stop_experiment()
            return None
        return self._waiting.pop(0) if self._waiting and busy < self.slots else None

    def _barrier(self) -> None:
        trials = [self._trials[member] for member in range(len(self._trials))]
        has_checkpoints = self._waiting is not None
        if has_checkpoints:
            self.population.end_round([trial.checkpoint.path for trial in trials], self.slots)
        if self.population.is_over():
            return
        for member, (trial, turn) in enumerate(
            zip(trials, self.population.begin_round(), strict=True)
        ):
            config = {"member": member, "order": self.population.order(member, turn)}
            self.forget_old_checkpoints(trial)
            if has_checkpoints and turn.parent != member:
                self.copy(trial, trials[turn.parent], config)
            else:
                trial.set_config(config)
        self._waiting = trials
