"""The public Trial: all that a training program sees of us."""

import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from pba.augment.module import Augment
from pba.core.errors import PBAError
from pba.core.wording import suggest
from pba.training.program.examiner import Scorer
from pba.training.program.execution import Execution
from pba.training.program.source_checks import check_loop
from pba.training.program.trainers import fit

ScoringFunction = Callable[[Any], Any]
_OPTIONS = (
    "fill", "mean", "std", "dtype", "mask_fill", "min_visibility", "bbox_format", "label_fields",
)  # fmt: skip


class Trial:
    """What your training function is called with.

    Attributes:
        device: where your model and your batches belong.
        seed: for generators of your own. torch, NumPy and `random` are already seeded.
    """

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._has_given_augment = False
        self.device: torch.device = execution.examiner.device
        self.seed: int = execution.training.seed

    @property
    def augment(self) -> Augment:
        """Call it on each training batch, or on each image in a Dataset. It knows the epoch."""
        self._has_given_augment = True
        return self._execution.augment

    def configure(self, **options: Any) -> None:
        """Give `augment` and each `change` some keywords of `pba.Augment`, such as mask_fill."""
        for name in options:
            if name not in _OPTIONS:
                raise PBAError(f"trial.configure does not take {name}. {suggest(name, _OPTIONS)}")
        if self._has_given_augment or self._execution.epochs:
            raise PBAError("Call trial.configure before trial.augment and trial.epochs.")
        self._execution.examiner.options.update(options)
        self._execution.make_augment()

    def epochs(self, count: int, /, **state: Any) -> Iterator[int]:
        """Loop over this in place of `range(count)`.

        `state` is all that changes as you train, each with a state_dict and a load_state_dict.
        It is loaded, then some of the epochs are yielded, and then it is saved.
        """
        frame = sys._getframe(1)
        check_loop(frame)
        return self._execution.loop(count, state, frame)

    def validate(self, errors: ScoringFunction, *, higher_is_better: bool = False) -> None:
        """Call it at the end of each epoch. It calls `errors(change)` when a score is needed.

        That function passes the validation images through `change`, as training does through
        `augment`, and returns a score for each image, or one number.
        """
        self._execution.validate(Scorer(_checked(errors, "validate"), higher_is_better))

    def test(self, errors: ScoringFunction, *, higher_is_better: bool | None = None) -> None:
        """Like `validate`, on test images and after the loop. A search never gets this far.

        Higher is better if it was in `validate`.
        """
        validation = self._execution.examiner.scorers.get("val")
        if higher_is_better is None:
            higher_is_better = bool(validation and validation.higher_is_better)
        self._execution.test(Scorer(_checked(errors, "test"), higher_is_better))

    def fit(
        self,
        trainer: Any,
        *arguments: Any,
        validate: ScoringFunction,
        higher_is_better: bool = False,
        **keywords: Any,
    ) -> None:
        """In place of Lightning's `trainer.fit(...)`, or of Hugging Face's `trainer.train()`.

        It stands for the loop over `epochs`, with a call of `validate` in eval mode.
        """
        scorer = Scorer(_checked(validate, "fit"), higher_is_better)
        fit(self._execution, scorer, sys._getframe(1), trainer, arguments, keywords)

    def __reduce__(self) -> Any:
        """A copy, such as that in a loader's worker, has only what a Dataset can use."""
        parts = {"augment": self.augment, "device": self.device, "seed": self.seed}
        return SimpleNamespace, (), parts


def _checked(function: Any, call: str) -> ScoringFunction:
    if not callable(function):
        raise PBAError(
            f"trial.{call} takes a function, which it calls with `change` when a score is needed, "
            f"and not a {type(function).__name__}."
        )
    return function
