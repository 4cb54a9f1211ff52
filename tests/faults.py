"""A network whose trainings go wrong on demand, named to the product as faults:faulty.

Files in the folder FAULTS order the faults: `die-2-7` in member 2's epoch 7, or `hold-9`.
They enter through a wrapper of Trainer.train_epoch, in whichever process builds the network.
"""

import os
import signal
import time
import traceback
from pathlib import Path

from networks import tiny

from pba.evolution.screen import Screen
from pba.training.trainer import Trainer

_train_epoch = Trainer.train_epoch


def faulty(num_classes):
    Trainer.train_epoch = _with_faults
    return tiny(num_classes)


def is_screening():
    return any(frame.f_code is Screen.run.__code__ for frame, _ in traceback.walk_stack(None))


def _with_faults(trainer, spec, epoch):
    if trainer.recipe.model != "faults:faulty" or is_screening() or "FAULTS" not in os.environ:
        return _train_epoch(trainer, spec, epoch)
    folder, member = Path(os.environ["FAULTS"]), spec.member
    (folder / f"pid-{os.getpid()}").touch()
    if (once := folder / f"die-{member}-{epoch}").exists():
        once.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    while (folder / f"hold-{epoch}").exists():  # so that a test can act before the run ends
        time.sleep(0.05)
    return _train_epoch(trainer, spec, epoch)
