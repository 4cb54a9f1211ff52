"""A member of the population as a Tune Trainable. One step is one whole round."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import torch
from ray import tune

from pba.errors import explain
from pba.policy.history import Outcome, extend_lineage
from pba.policy.policy import Policy
from pba.training.checkpoint import CHECKPOINT, CHECKPOINT_FILE, load_tensors, tensor_file
from pba.tuning.worker import warm_trainer


class Member(tune.Trainable):
    """Its config holds the member's number and, as JSON, the `order` for this round."""

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._origin: str | None = None
        self._checkpoint = b""  # stays empty if the round fails
        return True

    def load_checkpoint(self, folder: str) -> None:
        self._origin = folder  # read in step, where a failure can be reported

    def save_checkpoint(self, folder: str) -> None:
        Path(folder, CHECKPOINT_FILE).write_bytes(self._checkpoint)

    def step(self) -> dict[str, Any]:
        """Errors travel in the result: raising one would cost the slot its warm process."""
        order = json.loads(self.config["order"])
        policy = Policy.from_dict(order["policy"])
        outcome = Outcome(order["parent"], policy, failure=order["give_up"])
        report: dict[str, Any] = {}
        with warnings.catch_warnings(record=True) as caught:
            try:
                outcome = outcome if outcome.failure else self._train(order, policy)
            except Exception as error:
                if advice := explain(error):
                    report["advice"] = [str(advice), advice.exit_status]
                elif isinstance(error, torch.AcceleratorError):
                    raise  # this process can no longer use its GPU
                outcome = Outcome(
                    order["parent"], policy, failure=f"{type(error).__name__}: {error}"
                )
        report["warnings"] = [str(w.message) for w in caught if w.category is UserWarning]
        report["outcome"] = outcome.to_dict()
        score = -outcome.scores.by(order["metric"]) if outcome.scores else -math.inf
        return {"score": score, "report": json.dumps(report)}

    def _train(self, order: dict[str, Any], policy: Policy) -> Outcome:
        trainer = warm_trainer(order["job"])
        trainer.seconds.clear()
        start, stop, epochs, seed = (order[key] for key in ("start", "stop", "epochs", "seed"))
        with trainer.timed("checkpoints"):
            lineage = ""
            if origin := self._origin or order["resume_from"]:
                state, note = load_tensors(Path(origin, CHECKPOINT_FILE), CHECKPOINT)
                trainer.load(state)
                lineage = note["lineage"]
            else:
                trainer.reset(seed)
        if lineage != order["lineage"]:
            raise RuntimeError(f"{origin} holds other weights than those of the member's parent")

        # By the last round the learning rate has died down, and the weights as saved are scored.
        averaged = order["average"] and stop < epochs
        if averaged:
            trainer.start_average(start, stop)
        losses = [
            trainer.train_epoch([(policy, 1)], epoch, epochs, seed, self.config["member"])
            for epoch in range(start, stop)
        ]
        evaluate = trainer.evaluate_average if averaged else trainer.evaluate
        scores = (
            evaluate("val") if stop < epochs else trainer.evaluate("val", exact=True)
        ).scores()
        loss = sum(losses) / len(losses)
        if not math.isfinite(loss + scores.loss):
            failure = f"the loss diverged to NaN (lower --lr from {trainer.recipe.lr:g})"
            return Outcome(order["parent"], policy, failure=failure)
        lineage = extend_lineage(lineage, policy, start, stop)
        with trainer.timed("checkpoints"):
            self._checkpoint = tensor_file(CHECKPOINT, trainer.state(), {"lineage": lineage})
        seconds = {name: round(value, 4) for name, value in trainer.seconds.items()}
        return Outcome(order["parent"], policy, loss, scores, lineage=lineage, seconds=seconds)
