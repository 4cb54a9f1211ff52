"""The user's operations: function(images, strength), from uint8 NCHW to the same."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.interop.pipelines import Pipeline, is_transform
from pba.augment.interop.probing import moves_pixels, seeded
from pba.core.advice import user_code
from pba.core.errors import PBAError, UserCodeError
from pba.core.importing import imported, name_of
from pba.core.wording import brief, listing
from pba.images.conversion import is_picture, through_8_bits
from pba.policy.policy import operation_name
from pba.policy.schedule import Schedule

Function = Callable[[Tensor, float], Tensor]


@dataclass(frozen=True)
class OwnOperation:
    given: Any  # a function, a library's transform, or the name of either as package.module:name

    @property
    def name(self) -> str:
        return operation_name(name_of(self.given))

    @cached_property
    def _function(self) -> Function:
        found = self.given
        if isinstance(found, str):
            with user_code(f"--operation {found}"):
                found = imported(found, "--operation")
        if is_transform(found):
            return as_operation(found, self.name)
        if not callable(found):
            raise PBAError(f"The operation {self.name} must be a function, not {brief(found)}.")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnOperation, (self.given,)  # a worker imports it for itself

    def __call__(self, images: Tensor, strength: float, seed: int) -> Tensor:
        function = self._function
        with user_code(f"The operation {self.name}"), seeded(seed, images.device), torch.no_grad():
            result = function(images.clone(), strength)
        if not isinstance(result, Tensor) or _form(result) != _form(images):
            found = _form(result) if isinstance(result, Tensor) else brief(result)
            raise UserCodeError(
                f"The operation {self.name} must return images like those that it is given, "
                f"{_form(images)}, and not {found}."
            )
        return result.as_subclass(Tensor)

    def as_effect(self, images: Tensor, strengths: np.ndarray, draws: np.ndarray) -> Tensor:
        if images.is_floating_point() and is_picture(images):
            return through_8_bits(lambda pixels: self.as_effect(pixels, strengths, draws), images)
        for strength in np.unique(strengths).tolist():
            rows = np.flatnonzero(strengths == strength)
            seed = int(draws[rows[0], 0] * 2**31)
            if len(rows) == len(images):
                return self(images, strength, seed)
            images = images.index_put((torch.from_numpy(rows),), self(images[rows], strength, seed))
        return images

    @cached_property
    def moves_pixels(self) -> bool:
        if isinstance(self._function, _Adapter):
            return self._function.pipeline.moves_pixels
        return moves_pixels(lambda images, seed: self(images, 1.0, seed))

    def refuse_if_it_moves(self) -> None:
        if self.moves_pixels:
            raise PBAError(
                f"The operation {self.name} moves pixels, and masks, boxes or points could not "
                "follow. Leave it out, and use the knobs for flips and other geometry."
            )


def _form(images: Tensor) -> str:
    return f"{images.dtype} of shape {tuple(images.shape)} on {images.device}"


def own_operations(given: Iterable[Any]) -> dict[str, OwnOperation]:
    """Index the user's operations by name, without importing any."""
    found: dict[str, OwnOperation] = {}
    for operation in map(OwnOperation, given):
        if operation.name in found:
            raise PBAError(f"Two operations are called {operation.name}. Rename one.")
        found[operation.name] = operation
    return found


def check_supplied(schedule: Schedule, operations: Mapping[str, OwnOperation]) -> None:
    """Opening a schedule never imports code, so the user names it each time."""
    missing = [name for name in schedule.operations if name not in operations]
    if missing:
        flags = " ".join(f"--operation MODULE:{name}" for name in missing)
        raise PBAError(
            f"The schedule uses operations of your own: {listing(missing)}. Give {flags}, or in "
            "Python their functions. To go without them, name them in --forbid."
        )


def as_operation(transform: Any, name: str | None = None) -> Function:
    """Make an operation of an albumentations or torchvision transform, or of a Compose of them.

    Each image gets its own draw. The strength blends the result with the original, unless the
    transform moves pixels. `name` is what schedules call it, by default its class's.
    """
    return _Adapter(Pipeline(transform, name or name_of(transform)))


class _Adapter:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.__name__ = pipeline.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_operation, (self.pipeline.transform, self.__name__)

    def __call__(self, images: Tensor, strength: float) -> Tensor:
        changed = self.pipeline.on_batch(images)
        if self.pipeline.moves_pixels:
            return changed
        return torch.lerp(images.float(), changed.float(), strength).round().to(torch.uint8)
