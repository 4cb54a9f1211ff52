"""Runs another library's trainer in place of a loop over `trial.epochs`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any

from pba.core.errors import PBAError
from pba.core.importing import packages_of
from pba.training.program.examiner import Scorer
from pba.training.program.execution import Execution
from pba.training.program.trainers import hugging_face, lightning
from pba.training.program.trainers.driver import Driver


def fit(
    execution: Execution,
    scorer: Scorer,
    frame: FrameType,
    trainer: Any,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> None:
    packages = packages_of(trainer)
    run: Callable[..., None]
    if packages & {"lightning", "pytorch_lightning"} and hasattr(trainer, "fit"):
        run = lightning.fit
    elif "transformers" in packages and hasattr(trainer, "args"):
        run = hugging_face.fit
    else:
        raise PBAError(
            "trial.fit first takes a Trainer of Lightning or of Hugging Face, not a "
            f"{type(trainer).__name__}. In other code, loop over trial.epochs."
        )
    with TemporaryDirectory() as folder:
        driver = Driver(execution, scorer, frame, Path(folder))
        run(driver, trainer, *arguments, **keywords)
        driver.check_ended()
