"""The user's own code, named as package.module:name."""

import importlib
import os
import sys
from functools import partial
from typing import Any

from pba.core.errors import PBAError

_named: set[str] = set()


def was_named(name: str) -> bool:
    """Whether the user has named this code in this process, so that using it imports nothing."""
    return name in _named and name.partition(":")[0] in sys.modules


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
