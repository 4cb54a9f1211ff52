"""Loads an `Augment` or an operation that releases 1 to 3 pickled, with the classes inside it."""

import sys
from types import ModuleType
from typing import Any


class _Fields:
    """Stands in for a class of which only the attributes are needed."""


class _OldAdapter:
    """What `as_operation` returned. Once unpickled, it becomes what that returns today."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        from pba.augment.interop.own_operations import as_operation  # torch is slow to import

        operation: Any = as_operation(vars(state["_pipeline"])["_transform"], state["__name__"])
        self.__dict__ = vars(operation)
        self.__class__ = type(operation)


_OLD_MODULES: dict[str, dict[str, Any]] = {
    "pba.augment.clock": {"Clock": lambda *values: list(values)},
    "pba.augment.colours": {"Colours": _Fields},
    "pba.augment.stream": {"PlanStream": _Fields, "Plan": _Fields},
    "pba.augment.own_operations": {"OwnOperation": lambda given: given, "_Adapter": _OldAdapter},
}


def register_old_modules() -> None:
    """Pickle imports a package before it looks for a module in it, so this comes in time."""
    for name, contents in _OLD_MODULES.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(contents)


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The pickled state of an `Augment`, as today's `__getstate__` gives it."""
    if not isinstance(state["_stream"], _Fields):
        return state
    epoch, epochs = map(int, state["_clock"][:2])  # a tensor in release 1
    return {
        "_mask_fill": 0,
        "_min_visibility": 0,
        "_box_format": "pascal_voc",
        "_label_fields": None,
        **state,
        "_colours": vars(state["_colours"]),
        "_operations": list(state.get("_operations", {}).values()),
        "_clock": [epoch, epochs or state["schedule"].epochs],  # which those releases assumed
        "_stream": (vars(state["_stream"])["key"], vars(state["_stream"])["position"]),
    }
