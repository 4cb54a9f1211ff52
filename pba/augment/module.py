"""The public Augment module."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from pba.augment.backends import apply_plan
from pba.augment.colours import Colours, normalise
from pba.augment.kinds import through_batch
from pba.augment.plan import Mixture
from pba.augment.stream import PlanStream
from pba.errors import PBAError
from pba.images import Batch
from pba.policy.policy import Policy, whole_number
from pba.policy.schedule import MAX_EPOCHS, Schedule, as_schedule

_MAX_SEED = 2**64 - 1


def mixture_at(schedule: Schedule, epoch: int, epochs: int, flatten: bool = False) -> Mixture:
    """The policies in force at an epoch, with their weights."""
    if flatten:
        return [(policy, end - start) for start, end, policy in schedule.spans()]
    return [(schedule.at(epoch, epochs), 1)]


class Augment(nn.Module):
    """Gives every image its own augmentation, on the device where it lies.

    Takes a batch (NCHW), an image (CHW or HW), PIL images, NumPy arrays (channels last), a list of
    images of any sizes, or a `Batch`; uint8, or floats from 0 to 1; 1 or 3 channels. It returns
    the kind that it was given. In `eval()` mode it only normalises.

    Args:
        schedule: a Schedule, a Policy, or whatever `Schedule.load` reads.
        seed: with the epoch, the loader worker and the distributed rank, fixes every draw.
        fill: the colour, 0 to 255, of pixels that an operation uncovers or cuts out.
        mean, std: on the 0 to 1 scale. With them the output is normalised floats.
        dtype: the floating type of that output; float32 by default.
        flatten: each image takes the policy of a random epoch of the schedule.
    """

    def __init__(
        self,
        schedule: Schedule | Policy | str | os.PathLike[str],
        seed: int = 0,
        fill: float | Sequence[float] = (125, 122, 113),
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        dtype: torch.dtype | None = None,
        flatten: bool = False,
    ) -> None:
        super().__init__()
        self.schedule = as_schedule(schedule)
        self._seed = whole_number("seed", seed, 0, _MAX_SEED)
        self._colours = Colours.checked(fill, mean, std, dtype)
        self._flatten = flatten
        # The epoch and the run's length (0: not given). Loader workers see it in shared memory.
        self._clock = _shared(torch.zeros(2, dtype=torch.int64))
        self._rank = _distributed_rank()
        self._stream = PlanStream([], ())
        self._stream_clock: list[int] = []

    def set_epoch(self, epoch: int, epochs: int | None = None) -> None:
        """Move to `epoch`, counted from 0. `epochs` stretches the schedule over your run."""
        if epochs is not None:
            epochs = whole_number("epochs", epochs, 1, MAX_EPOCHS)
        epoch = whole_number("epoch", epoch, 0, (epochs or MAX_EPOCHS) - 1)
        if epochs is None and epoch >= self.schedule.epochs and len(self.schedule.stages) > 1:
            warnings.warn(
                f"The schedule ends after {self.schedule.epochs} epochs, so its last policy stays "
                "on. To stretch it over your run, call set_epoch(epoch, epochs=...).",
                stacklevel=2,
            )
        self._clock.copy_(torch.tensor([epoch, epochs or 0]))
        self._rank = _distributed_rank()

    @property
    def policy(self) -> Policy:
        """The schedule's policy at the current epoch."""
        return self.schedule.at(*self._place_in_schedule())

    def forward(self, images: Any, other: Any = None, *, sizes: Any = None) -> Any:
        """`sizes` is the (height, width) of each image in a batch padded at bottom and right.

        It may also stand second. A class label there, as torchvision's Compose passes it, comes
        back beside the images.
        """
        if torch.compiler.is_compiling():  # as a decorator, this would add seconds to the import
            return torch.compiler.disable(self.forward)(images, other, sizes=sizes)
        if other is not None:
            if np.ndim(other) < 2:
                return self.forward(images, sizes=sizes), other
            sizes = other
        if isinstance(images, Batch):
            return images._replace(images=self.forward(images.images, sizes=images.sizes))
        if not self.training and self._colours.dtype == torch.uint8:
            return images
        if sizes is None and _is_plain_batch(images):
            return self._transform(images, None)
        return through_batch(self._transform, images, sizes)

    def _transform(self, images: Tensor, sizes: Tensor | None) -> Tensor:
        if not self.training or not len(images):
            return normalise(images, self._colours)
        if images.is_cuda and torch.cuda.is_current_stream_capturing():
            raise PBAError("A CUDA graph would replay the same draws. Call Augment outside it.")
        return apply_plan(images, sizes, self._current_stream().take(len(images)), self._colours)

    def _place_in_schedule(self) -> tuple[int, int]:
        epoch, epochs = self._clock.tolist()
        epochs = epochs or self.schedule.epochs
        return min(epoch, epochs - 1), epochs

    def _current_stream(self) -> PlanStream:
        clock, worker = self._clock.tolist(), get_worker_info()
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank = torch.distributed.get_rank()
        # A worker's seed is new whenever workers restart, so draws move on without set_epoch too.
        key = (self._seed, clock[0], self._rank, *((worker.id, worker.seed) if worker else ()))
        if key != self._stream.key or clock != self._stream_clock:
            mixture = mixture_at(self.schedule, *self._place_in_schedule(), self._flatten)
            position = self._stream.position if key == self._stream.key else 0
            self._stream, self._stream_clock = PlanStream(mixture, key, position), clock
        return self._stream

    def get_extra_state(self) -> Tensor:
        """A tensor, so that safetensors and weights_only loading take the state dict."""
        seed_halves = divmod(self._seed, 1 << 32)
        return torch.tensor([*seed_halves, *self._clock.tolist(), self._current_stream().position])

    def set_extra_state(self, state: Tensor) -> None:
        seed_high, seed_low, epoch, epochs, position = state.tolist()
        self._seed = seed_high << 32 | seed_low
        self._clock.copy_(torch.tensor([epoch, epochs]))
        self._current_stream().position = position

    def __getstate__(self) -> dict[str, Any]:
        # Rows drawn ahead are large and may lie on a GPU; they can be drawn again.
        stream = PlanStream(self._stream.mixture, self._stream.key, self._stream.position)
        return {**self.__dict__, "_stream": stream}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._clock = _shared(self._clock.cpu())

    def extra_repr(self) -> str:
        return f"stages={len(self.schedule.stages)}, seed={self._seed}"


def _is_plain_batch(images: Any) -> bool:
    """The common case, worth keeping free of conversions: a call on a GPU takes microseconds."""
    if type(images) is not Tensor or images.dtype != torch.uint8 or images.ndim != 4:
        return False
    return images.shape[1] in (1, 3) and images.numel() > 0


def _shared(tensor: Tensor) -> Tensor:
    with suppress(RuntimeError):  # without shared memory there are no loader workers either
        tensor.share_memory_()
    return tensor


def _distributed_rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK", "0"))
