"""Hugging Face's Trainer, which saves and resumes as it does with its own checkpoints."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.training.program.trainers.driver import Driver

_LEFT_OUT = ("training_args.bin", "rng_state.pth")  # one is never read, and each epoch is seeded


def fit(driver: Driver, trainer: Any, **keywords: Any) -> None:
    from transformers import TrainerCallback

    args = trainer.args
    callbacks = trainer.callback_handler.callbacks
    driver.check_trainer(callbacks, args.world_size, counts_epochs=args.max_steps <= 0)
    if keywords.get("resume_from_checkpoint"):
        raise PBAError("trial.fit resumes by itself. Leave out resume_from_checkpoint.")
    args.seed = trainer.accelerator.dataloader_config.data_seed = driver.execution.training.seed
    if driver.is_one_of_many:
        args.output_dir = str(driver.folder / "output")
        args.save_strategy = type(args.save_strategy)("no")
        args.load_best_model_at_end = args.push_to_hub = False
        callbacks[:] = [c for c in callbacks if ".integrations." not in type(c).__module__]

    class Stepper(TrainerCallback):
        def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            control.should_training_stop |= driver.end_epoch(trainer.model)

    trainer.add_callback(Stepper())
    files = driver.begin(math.ceil(args.num_train_epochs), trainer.model, lambda: _files(trainer))
    if files:
        for name, content in files.items():
            content.numpy().tofile(driver.folder / Path(name).name)
        keywords["resume_from_checkpoint"] = str(driver.folder)
    trainer.train(**keywords)
    trainer.remove_callback(Stepper)
    trainer.model.eval()  # for trial.test


def _files(trainer: Any) -> dict[str, Tensor]:
    """The files of a whole checkpoint, which the user's own folder and the hub never see."""
    args = trainer.args
    usual = args.output_dir, args.push_to_hub, args.save_only_model
    with TemporaryDirectory() as folder:
        args.output_dir, args.push_to_hub, args.save_only_model = folder, False, False
        try:
            trainer._save_checkpoint(trainer.model, trial=None)
        finally:
            args.output_dir, args.push_to_hub, args.save_only_model = usual
        paths = [path for path in Path(folder).glob("*/*") if path.is_file()]
        return {
            path.name: torch.from_numpy(np.fromfile(path, np.uint8))
            for path in paths
            if path.name not in _LEFT_OUT
        }
