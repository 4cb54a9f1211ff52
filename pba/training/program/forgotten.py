"""Finds what changes as a program trains, and yet would not go on from one round to the next."""

from collections.abc import Iterable, Iterator, Mapping
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset
from torch.utils.weak import WeakIdKeyDictionary

from pba.augment.module import Augment
from pba.core.advice import is_users_file
from pba.core.errors import PBAError
from pba.training.program.state import has_state

_DEPTH = 3  # of attributes and items below a variable
_MOST_ITEMS = 64  # a longer list holds data
_OPAQUE = (Tensor, Dataset, DataLoader, Augment, type, ModuleType, FunctionType, MethodType)

_trained_before = WeakIdKeyDictionary()


def check_is_new(modules: Iterable[nn.Module]) -> None:
    """Weights that outlive a call would give every later training a head start."""
    weights = [weight for each in modules for weight in each.parameters() if weight.requires_grad]
    if any(weight in _trained_before for weight in weights):
        raise PBAError(
            "The model has already been trained by an earlier call. Make it inside the function, "
            "so that each training starts afresh."
        )
    _trained_before.update(dict.fromkeys(weights))


class Forgotten:
    """Watches the objects with a state_dict in the variables of a program's functions."""

    def __init__(self, handed: Mapping[str, Any], frame: FrameType) -> None:
        self._handed = list(handed.values())
        self._held = {id(each) for _, each in _below(handed, is_in_state=True)}
        self._others = {
            id(each): (name, each)
            for name, each in reversed(list(_below(_variables(frame), is_in_state=False)))
            if has_state(each) and not any(each is own for own in self._handed)
        }
        self._before = self._digests()

    def check(self, stepped: Iterable[Optimizer]) -> None:
        """`stepped` are the optimisers that took a step."""
        stored = self._stored_tensors()
        for optimizer in stepped:
            own = set(_addresses(optimizer.state_dict()["state"]))
            if id(optimizer) not in self._held and not (own and own <= stored):
                name, _ = self._others.get(id(optimizer), ("", None))
                raise _not_handed(name, optimizer)
        for key, digest in self._digests().items():
            if digest != self._before[key]:
                raise _not_handed(*self._others[key])

    def _stored_tensors(self) -> set[int]:
        return set(_addresses([each.state_dict() for each in self._handed]))

    def _digests(self) -> dict[int, list[str]]:
        """For each object, the parts of its state that no checkpoint holds."""
        stored = self._stored_tensors()
        digests: dict[int, list[str]] = {}
        for key, (_, each) in self._others.items():
            digests[key] = []
            for leaf in _leaves(each.state_dict()):
                if isinstance(leaf, Tensor) and leaf.data_ptr() not in stored:
                    digests[key].append(repr(leaf.sum(dtype=torch.float32).item()))
                elif isinstance(leaf, int | float) and key not in self._held:
                    digests[key].append(repr(leaf))
        return digests


def _not_handed(name: str, forgotten: Any) -> PBAError:
    kind = type(forgotten).__name__
    subject = f"`{name}` ({kind})" if name else f"An optimiser ({kind})"
    keyword = name if name.isidentifier() else kind.lower()
    return PBAError(
        f"{subject} changes as you train, but was not handed to trial.epochs, so it would restart "
        f"in each round. Make it before the loop, and add {keyword}={name or '...'}."
    )


def _variables(frame: FrameType | None) -> dict[str, Any]:
    """Those of the frame and of its callers, up to the code that called the program."""
    found: dict[str, Any] = {}
    while frame and not frame.f_globals.get("__name__", "").startswith("pba."):
        if is_users_file(frame.f_code.co_filename) or not found:
            found = dict(frame.f_locals) | found
        frame = frame.f_back
    return found


def _below(variables: Mapping[str, Any], is_in_state: bool) -> Iterator[tuple[str, Any]]:
    """The variables and what they hold, nearest first. `is_in_state` also looks into objects that
    have a state, but not at a scheduler's optimiser, which is no part of that.
    """
    level = list(variables.items())
    for _ in range(_DEPTH):
        level = [(name, each) for name, each in level if not _is_opaque(each)]
        yield from level
        level = [
            (name + step, inner)
            for name, each in level
            if is_in_state or not has_state(each)
            for step, inner in _inside(each)
            if not (isinstance(each, LRScheduler) and isinstance(inner, Optimizer))
        ]


def _is_opaque(value: Any) -> bool:
    return isinstance(value, _OPAQUE) or type(value).__module__.startswith("pba.")


def _inside(value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, list | tuple | dict):
        return [(f".{key}", inner) for key, inner in getattr(value, "__dict__", {}).items()]
    if len(value) > _MOST_ITEMS:
        return []
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [(f"[{key!r}]", inner) for key, inner in items]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        # An Augment inside a model counts its draws there.
        value = [inner for key, inner in value.items() if not str(key).endswith("_extra_state")]
    if isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(inner)
    elif not isinstance(value, Tensor) or _is_plain(value):
        yield value


def _is_plain(tensor: Tensor) -> bool:
    return not (nn.parameter.is_lazy(tensor) or tensor.is_sparse or tensor.is_quantized)


def _addresses(state: Any) -> Iterator[int]:
    return (leaf.data_ptr() for leaf in _leaves(state) if isinstance(leaf, Tensor))
