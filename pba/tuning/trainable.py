"""A member of the population as a Tune trial. One step is one whole round."""

import math
import warnings
from pathlib import Path
from typing import Any

import torch
from ray import tune

from pba.core.advice import explain
from pba.core.errors import UserCodeError
from pba.evolution.history import Measurement
from pba.evolution.member import RoundSpec, train_round
from pba.policy.knobs import KNOBS
from pba.training.checkpoint import CHECKPOINT_FILE
from pba.tuning.worker import warm_trainer


class TrialResult(Measurement):
    """Errors travel in it: raising one would cost the worker its warm process."""

    score: float = -math.inf  # Tune's metric: higher is better
    warnings: list[str] = []
    advice: tuple[str, int] | None = None  # ends the search, with this exit status


def trial_config(round_spec: RoundSpec, job_path: str) -> dict[str, Any]:
    """Each knob and each slot is a hyperparameter: policy/mirror, policy/slots/Rotate_1/level."""
    policy = round_spec.policy
    slots = {
        f"{name}_{copy + 1}": {"probability": slot.probability, "level": slot.level}
        for (name, copy), slot in policy.numbered_slots().items()
    }
    knobs = {name: getattr(policy, name) for name in KNOBS}
    return {
        **vars(round_spec),
        "policy": policy.to_dict() | knobs | {"slots": slots},
        "job": job_path,
    }


def round_spec_of(config: dict[str, Any]) -> RoundSpec:
    slots = [
        (name.rpartition("_")[0], slot["probability"], slot["level"])
        for name, slot in config["policy"]["slots"].items()
    ]
    return RoundSpec.model_validate({**config, "policy": {**config["policy"], "slots": slots}})


class Member(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._loaded_from: str | None = None
        self._checkpoint = b""  # stays empty if the round fails
        return True

    def load_checkpoint(self, folder: str) -> None:
        self._loaded_from = folder  # read in step, where a failure can be reported

    def save_checkpoint(self, folder: str) -> None:
        Path(folder, CHECKPOINT_FILE).write_bytes(self._checkpoint)

    def step(self) -> dict[str, Any]:
        round_spec = round_spec_of(self.config)
        # A new experiment has restored nothing.
        round_spec.origin = self._loaded_from or round_spec.origin
        result = TrialResult(failure=round_spec.give_up)
        with warnings.catch_warnings(record=True) as caught:
            try:
                if not round_spec.give_up:
                    trainer = warm_trainer(self.config["job"])
                    found, self._checkpoint = train_round(trainer, round_spec)
                    result = TrialResult(**vars(found))
            except Exception as error:
                advice = explain(error)
                if advice and not isinstance(error, UserCodeError):
                    result.advice = str(advice), advice.exit_status
                elif isinstance(error, torch.AcceleratorError):
                    raise  # this process can no longer use its GPU
                result.failure = str(advice or f"{type(error).__name__}: {error}")
        result.warnings = [str(w.message) for w in caught if w.category is UserWarning]
        if result.scores:
            result.score = -result.scores.by(round_spec.metric)
        return result.model_dump()
