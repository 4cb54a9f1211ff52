"""The epoch, in memory that a DataLoader's workers share with the process that started them."""

import ctypes
from contextlib import suppress
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any


class Clock:
    """Holds the epoch and the run's length, which is 0 until it is given.

    All clocks lie in multiprocessing's heap, so none has a file descriptor of its own.
    """

    def __init__(self, epoch: int = 0, epochs: int = 0) -> None:
        self._values: Any = [epoch, epochs]
        with suppress(OSError):  # without shared memory there are no loader workers either
            self._values = RawArray(ctypes.c_int64, self._values)

    def state(self) -> Any:
        """For a pickle: the memory itself for a process that is being spawned, else its numbers."""
        return self._values if get_spawning_popen() else self._values[:]

    @classmethod
    def from_state(cls, state: Any) -> "Clock":
        clock = cls(*state)
        if not isinstance(state, list):
            clock._values = state
        return clock

    def read(self) -> list[int]:
        return self._values[:]

    def set(self, epoch: int, epochs: int) -> None:
        self._values[:] = epoch, epochs
