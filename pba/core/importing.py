"""The user's own code, named as package.module:name."""

import importlib
import os
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from pba.core.errors import PBAError
from pba.core.fingerprint import fingerprint

_named: set[str] = set()
_handed_over: dict[str, Any] = {}  # functions that were given in Python, and cannot be imported


def was_named(name: str) -> bool:
    """Whether the user has named this code in this process, so that using it imports nothing."""
    return name in _handed_over or (name in _named and name.partition(":")[0] in sys.modules)


def name_for(function: Any) -> str:
    """A name that `imported` knows it by: its own, if another process could import that."""
    module = getattr(function, "__module__", None) or "__main__"
    name = name_of(function).strip("<>")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is function:
        _named.add(f"{module}:{name}")
        return f"{module}:{name}"
    return _hand_over(f"python:{name}_{fingerprint(function)[:8]}", function)


def _hand_over(name: str, function: Any) -> str:
    _handed_over[name] = function
    return name


@dataclass(frozen=True)
class TravellingCode:
    """Wherever this is unpickled, `imported` knows the name too."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name not in _handed_over:
            return TravellingCode, (self.name,)
        return _arrived, (self.name, _handed_over[self.name])


def _arrived(name: str, function: Any) -> TravellingCode:
    return TravellingCode(_hand_over(name, function))


def name_of(given: Any) -> str:
    """The name of a function, of an object's class, or the last part of package.module:name."""
    if isinstance(given, str):
        return given.rpartition(":")[2]
    inner = given.func if isinstance(given, partial) else given
    return getattr(inner, "__name__", type(inner).__name__)


def packages_of(value: Any) -> set[str]:
    """The libraries that its class comes from, which tells its kind without importing any."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def imported(name: str, setting: str) -> Any:
    if name in _handed_over:
        return _handed_over[name]
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # as `python -m` would; an installed command does not
    remedy = "It must be importable from here, as package.module:name."
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # something that their module imports
        raise PBAError(f"{setting} {name}: there is no module {module!r}. {remedy}") from None
    if not hasattr(found, attribute):
        raise PBAError(f"{setting} {name}: {module} has no {attribute!r}. {remedy}")
    _named.add(name)
    return getattr(found, attribute)
