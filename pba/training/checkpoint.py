"""Tensors in safetensors, with a record in the header. Nothing is pickled."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from pba.core.records import Header, Record, read_safetensors

CHECKPOINT_FILE = "state.safetensors"


def tensor_file(tensors: Mapping[str, Tensor], header: Record) -> bytes:
    # Copies, because safetensors refuses tied weights and channels-last strides.
    options: dict = {"memory_format": torch.contiguous_format, "copy": True}
    plain = {key: t.detach().to("cpu", **options).contiguous() for key, t in tensors.items()}
    return save(plain, header.as_header())


def load_tensors(path: Path, kind: type[Header]) -> tuple[dict[str, Tensor], Header]:
    return read_safetensors(path, kind, "pt")
