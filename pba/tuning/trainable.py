"""A member of the population as a Tune trial. One step is one whole round."""

import math
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ray import tune

from pba.evolution.member import RoundSpec, run_round
from pba.policy.knobs import KNOBS
from pba.tuning.worker import warm_learner


def trial_config(round_spec: RoundSpec, learner_file: str) -> dict[str, Any]:
    """Each knob and each slot is a hyperparameter: policy/mirror, policy/slots/Rotate_1/level."""
    policy = round_spec.policy
    slots = {
        f"{name}_{copy + 1}": {"probability": slot.probability, "level": slot.level}
        for (name, copy), slot in policy.numbered_slots().items()
    }
    knobs = {name: getattr(policy, name) for name in KNOBS}
    return {
        **round_spec.model_dump(),
        "policy": policy.to_dict() | knobs | {"slots": slots},
        "learner": learner_file,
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
        return True

    def load_checkpoint(self, folder: str) -> None:
        self._loaded_from = folder  # read in step, where a failure can be reported

    def step(self) -> dict[str, Any]:
        spec = round_spec_of(self.config)
        spec.origin = self._loaded_from or spec.origin  # a new experiment has restored nothing
        self._checkpoint = TemporaryDirectory()  # Tune names its own folder only afterwards
        learner = partial(warm_learner, self.config["learner"])
        result = run_round(learner, spec, Path(self._checkpoint.name))
        score = -result.scores.by(spec.metric) if result.scores else -math.inf
        return {**result.model_dump(), "score": score}  # Tune's metric: higher is better

    def save_checkpoint(self, folder: str) -> None:
        with self._checkpoint as trained:
            for path in Path(trained).iterdir():
                shutil.move(path, folder)
