"""Steps through a span's epochs from a trainer's callbacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from torch import nn

from pba.core.errors import PBAError
from pba.training.program.examiner import Scorer
from pba.training.program.execution import Ending, Execution
from pba.training.program.source_checks import LEFT_EARLY


@dataclass
class _TrainersState:
    dump: Callable[[], Any]
    loaded: Any = None

    def state_dict(self) -> Any:
        return self.dump()

    def load_state_dict(self, state: Any) -> None:
        self.loaded = state


@dataclass
class Driver:
    execution: Execution
    scorer: Scorer
    frame: FrameType
    folder: Path  # for the trainer's files
    _epochs: Iterator[int] = field(init=False)
    _is_over: bool = False

    @property
    def is_one_of_many(self) -> bool:
        """Its loggers and checkpoints would then overwrite each other's, and the user's."""
        return self.execution.ending is not Ending.RETURN

    def begin(self, epochs: int, model: nn.Module, dump: Callable[[], Any]) -> Any:
        """Returns what `dump` gave at the point to go on from, or None at the start."""
        state = _TrainersState(dump)
        self._epochs = self.execution.loop(epochs, {"trainer": state}, self.frame, model)
        self._advance()
        return state.loaded

    def end_epoch(self, model: nn.Module) -> bool:
        """Returns whether the trainer has to stop."""
        modes = [(module, module.training) for module in model.modules()]
        model.eval()
        try:
            self.execution.validate(self.scorer)
        finally:
            for module, was_training in modes:
                module.training = was_training
        self._advance()
        return self._is_over

    def _advance(self) -> None:
        self._is_over = next(self._epochs, None) is None

    def check_ended(self) -> None:
        if not self._is_over:
            raise PBAError(LEFT_EARLY)

    def check_trainer(self, callbacks: list[Any], processes: int, counts_epochs: bool) -> None:
        for callback in callbacks:
            if any("EarlyStopping" in kind.__name__ for kind in type(callback).__mro__):
                raise PBAError(
                    f"All members must train equally long, so take {type(callback).__name__} out "
                    "of the trainer's callbacks."
                )
        if processes > 1:
            raise PBAError("A trial trains on one device, and others beside it. Give devices=1.")
        if not counts_epochs:
            raise PBAError("Give the trainer a number of epochs, and no max_steps.")
