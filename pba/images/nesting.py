"""Samples as people nest them: tuples, lists and dicts of tensors, some of them tv_tensors."""

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch

_TV_KINDS = ("Image", "Video", "Mask", "BoundingBoxes", "KeyPoints")


def children(node: Any) -> list[tuple[Any, Any]] | None:
    """A container's (key, value) pairs, or None for anything else."""
    if isinstance(node, Mapping):
        return list(node.items())
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    return None


def rebuilt(node: Any, values: list[Any]) -> Any:
    """A container of the kind of `node`, with its keys and these values."""
    if isinstance(node, Mapping):
        result = copy.copy(node) if isinstance(node, MutableMapping) else {}
        result.update(zip(node, values, strict=True))
        return result
    if hasattr(node, "_fields"):  # a namedtuple
        return type(node)(*values)
    return type(node)(values)


def map_leaves(function: Callable[[Any], Any], node: Any) -> Any:
    """Apply `function` to each leaf. Unlike torch's pytree, this enters subclasses too."""
    inner = children(node)
    if inner is None:
        return function(node)
    return rebuilt(node, [map_leaves(function, child) for _, child in inner])


def leaves(node: Any) -> list[Any]:
    inner = children(node)
    if inner is None:
        return [node]
    found = []
    for _, child in inner:
        found += leaves(child)
    return found


def tv_kind(value: Any) -> str:
    """Which tv_tensor it is, if any. Whoever has one has imported torchvision, which is slow."""
    module = sys.modules.get("torchvision.tv_tensors")
    if module is None or not isinstance(value, module.TVTensor):
        return ""
    for kind in _TV_KINDS:
        if isinstance(value, getattr(module, kind)):
            return kind
    return ""


def like(tensor: torch.Tensor, model: torch.Tensor, **changes: Any) -> torch.Tensor:
    """`tensor` in the class of `model`, with its attributes, such as a tv_tensor's format."""
    if type(model) is torch.Tensor:
        return tensor
    wrapped = tensor.as_subclass(type(model))
    vars(wrapped).update(vars(model), **changes)
    return wrapped
