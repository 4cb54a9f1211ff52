"""Lightning's Trainer, which saves and resumes as it does with its own checkpoints."""

import inspect
from importlib import import_module
from typing import Any

import torch

from pba.core.errors import PBAError
from pba.core.importing import packages_of
from pba.training.program.trainers.driver import Driver


def fit(driver: Driver, trainer: Any, model: Any, *arguments: Any, **keywords: Any) -> None:
    # The library has two names, whose classes do not mix.
    library = "lightning.pytorch" if "lightning" in packages_of(trainer) else "pytorch_lightning"
    checkpoint_kind: Any = import_module(f"{library}.callbacks").Checkpoint
    counts_epochs = (trainer.max_epochs or 0) > 0 and trainer.max_steps < 0
    driver.check_trainer(trainer.callbacks, trainer.world_size, counts_epochs)
    if keywords.get("ckpt_path"):
        raise PBAError("trial.fit resumes by itself. Leave out ckpt_path.")
    if driver.is_one_of_many:
        trainer.loggers = [import_module(f"{library}.loggers.logger").DummyLogger()]
        trainer.callbacks = [c for c in trainer.callbacks if not isinstance(c, checkpoint_kind)]
        trainer.num_sanity_val_steps = 0
        trainer.fit_loop.min_epochs = 0

    class Stepper(checkpoint_kind):  # callbacks of this kind come last
        def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
            trainer.should_stop |= driver.end_epoch(module)

    def dump() -> dict[str, Any]:
        state = trainer._checkpoint_connector.dump_checkpoint(weights_only=False)  # so all of it
        # Those may be any objects, and the program makes its module anew.
        return {key: value for key, value in state.items() if "hyper_parameters" not in key}

    trainer.callbacks.append(Stepper())
    state = driver.begin(trainer.max_epochs, model, dump)
    if state:
        keywords["ckpt_path"] = driver.folder / "round.ckpt"
        torch.save(state, keywords["ckpt_path"])
        if "weights_only" in inspect.signature(trainer.fit).parameters:
            keywords["weights_only"] = True
    trainer.fit(model, *arguments, **keywords)
    trainer.callbacks = [c for c in trainer.callbacks if not isinstance(c, Stepper)]
    model.to(driver.execution.examiner.device).eval()  # for trial.test; `fit` ends on the CPU
