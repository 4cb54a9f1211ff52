"""Tensors in safetensors, with a record in the header. Nothing is pickled."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from pba.core.records import Header, Record, read_safetensors
from pba.evolution.learner import Span

CHECKPOINT_FILE = "state.safetensors"
_LEAST_GAP = 2.0  # seconds between checkpoints
_MOST_SHARE = 0.05  # of the time


class SavingPace:
    """A span saves at its end, and if it resumes also as often as that stays cheap."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._next = time.monotonic() if span.resumes else math.inf

    def is_due(self, epoch: int) -> bool:
        return time.monotonic() >= self._next or epoch == self._span.epochs[-1]

    @contextmanager
    def saving(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        if self._span.resumes:
            self._next = start + max(_LEAST_GAP, (time.monotonic() - start) / _MOST_SHARE)


def tensor_file(tensors: Mapping[str, Tensor], header: Record) -> bytes:
    # Copies, because safetensors refuses tied weights and channels-last strides.
    options: dict = {"memory_format": torch.contiguous_format, "copy": True}
    plain = {key: t.detach().to("cpu", **options).contiguous() for key, t in tensors.items()}
    return save(plain, header.as_header())


def load_tensors(path: Path, kind: type[Header]) -> tuple[dict[str, Tensor], Header]:
    return read_safetensors(path, kind, "pt")
