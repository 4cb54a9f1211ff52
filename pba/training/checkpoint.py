"""Tensors in safetensors, with a record in the header. Nothing is pickled."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.records import Record

CHECKPOINT_FILE = "state.safetensors"
Note = TypeVar("Note", bound=Record)


def tensor_file(tensors: Mapping[str, Tensor], note: Record) -> bytes:
    # Copies, because safetensors refuses tied weights and channels-last strides.
    options: dict = {"memory_format": torch.contiguous_format, "copy": True}
    plain = {key: t.detach().to("cpu", **options).contiguous() for key, t in tensors.items()}
    return save(plain, {"pba": note.text()})


def load_tensors(path: Path, kind: type[Note]) -> tuple[dict[str, Tensor], Note]:
    try:
        with safe_open(path, "pt") as file:
            note = kind.parse((file.metadata() or {}).get("pba", "{}"), path)
            names = file.keys()
            # Copies, because Windows cannot replace a file that is still mapped.
            return {name: file.get_tensor(name).clone() for name in names}, note
    except (OSError, SafetensorError) as error:
        raise PBAError(f"Cannot read {path} ({error}). Restore it, or start a new run.") from None
