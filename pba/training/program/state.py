"""What a program hands to `trial.epochs`, in a checkpoint that is read without running code."""

import io
import pickle
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.wording import listing
from pba.evolution.learner import Epoch, Progress

STATE_FILE = "state.pt"
_ON_DEVICE = "pba-on-device"  # marks a tensor that goes back there
_NUMBER_TYPES = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
_ARRAYS: list[Any] = [np.ndarray, np.dtype, np.empty(0).__reduce__()[0], *_NUMBER_TYPES]


class State:
    def __init__(self, objects: Mapping[str, Any], device: torch.device) -> None:
        if not objects:
            raise PBAError(
                "trial.epochs needs all that changes while you train, as in "
                "trial.epochs(30, model=model, optimizer=optimizer, scheduler=scheduler)."
            )
        for name, each in objects.items():
            if not has_state(each):
                raise PBAError(
                    f"trial.epochs cannot store {name}=, a {type(each).__name__}. It takes "
                    "objects with state_dict and load_state_dict."
                )
        self.objects = objects
        self._device = device

    def save(self, folder: Path, curve: list[Epoch], is_durable: bool) -> None:
        states = {name: _packed(each.state_dict()) for name, each in self.objects.items()}
        content = io.BytesIO()
        torch.save({"progress": Progress(curve=curve).as_header(), "states": states}, content)
        write_atomically(folder / STATE_FILE, content.getvalue(), is_durable)

    def load(self, folder: Path) -> list[Epoch]:
        """Returns the curve that led to the checkpoint."""
        path = folder / STATE_FILE
        try:
            stored = _read(path)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            raise PBAError(f"Cannot read {path}. Restore it, or start a new run.") from None
        if stored["states"].keys() != self.objects.keys():
            raise PBAError(
                f"trial.epochs was handed {listing(list(stored['states']))} before, and now "
                f"{listing(list(self.objects))}. Hand it the same each time."
            )
        for name, each in self.objects.items():
            each.load_state_dict(self._unpacked(stored["states"][name]))
        return Progress.from_header(stored["progress"], path).curve

    def _unpacked(self, value: Any) -> Any:
        if isinstance(value, dict) and _ON_DEVICE in value:
            return value[_ON_DEVICE].to(self._device)
        return _with_each_entry(self._unpacked, value)

    def check_can_be_read(self) -> None:
        for name, each in self.objects.items():
            content = io.BytesIO()
            state = _packed(each.state_dict())
            try:
                torch.save(state, content)
                content.seek(0)
                _read(content)
            except (pickle.PickleError, AttributeError, TypeError):
                raise PBAError(
                    f"The state_dict of {name}= holds objects that only a full pickle could load. "
                    "Let it hold tensors, arrays, numbers, text, lists and dicts."
                ) from None


def _read(source: Path | io.BytesIO) -> Any:
    with torch.serialization.safe_globals(_ARRAYS):
        return torch.load(source, "cpu", weights_only=True)


def has_state(value: Any) -> bool:
    return all(hasattr(type(value), name) for name in ("state_dict", "load_state_dict"))


def _packed(value: Any) -> Any:
    """On the CPU, and without NumPy's scalars, which torch's safe loader refuses."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Tensor) and not value.is_cpu:
        return {_ON_DEVICE: value.detach().cpu()}
    return _with_each_entry(_packed, value)


def _with_each_entry(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    if not isinstance(value, dict) or isinstance(value, Counter):
        return value
    entries = {key: function(inner) for key, inner in value.items()}  # it refuses a defaultdict too
    if not hasattr(value, "_metadata"):
        return entries
    of_a_module = OrderedDict(entries)
    vars(of_a_module).update(vars(value))  # its layers' versions
    return of_a_module
