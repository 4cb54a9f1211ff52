"""The epoch, in memory that a DataLoader's workers share with the process that started them."""

import ctypes
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any

_PATIENCE = 100  # calls before a clock that was never set counts as forgotten


class Clock:
    """Holds the epoch and the run's length, which is 0 when it was not given.

    All clocks lie in multiprocessing's heap, so none has a file descriptor of its own.
    """

    def __init__(self, epoch: int = 0, epochs: int = 0, patience: int | None = None) -> None:
        if patience is None:
            patience = _PATIENCE if epoch == 0 else 0
        values = [epoch, epochs, patience]
        self._values: Any
        try:
            self._values = RawArray(ctypes.c_int64, values)
        except OSError:  # without shared memory there are no loader workers either
            self._values = values

    def read(self) -> list[int]:
        return self._values[:2]

    def set(self, epoch: int, epochs: int) -> None:
        self._values[:] = epoch, epochs, 0

    def is_forgotten(self) -> bool:
        """True once, when it has been asked many times and never set."""
        left = self._values[2]
        if left > 0:
            self._values[2] = left - 1
        return bool(left == 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that is being spawned shares this clock. Any other copy gets its own."""
        if get_spawning_popen():
            return Clock, (), self.__dict__
        return Clock, tuple(self._values[:])
