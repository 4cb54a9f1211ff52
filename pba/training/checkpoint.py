"""Tensors in safetensors, with a versioned JSON note in the header. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pba.errors import PBAError
from pba.files import check_version, parse_json, write_atomically

CHECKPOINT, MODEL = "pba-checkpoint", "pba-model"
CHECKPOINT_FILE, MODEL_FILE = "state.safetensors", "model.safetensors"
VERSION = 1


def tensor_file(kind: str, tensors: Mapping[str, Tensor], note: dict[str, Any]) -> bytes:
    # Copies, because safetensors refuses tied weights and channels-last strides.
    plain = {
        key: tensor.detach()
        .to("cpu", memory_format=torch.contiguous_format, copy=True)
        .contiguous()
        for key, tensor in tensors.items()
    }
    return save(plain, {"pba": json.dumps({"format": kind, "version": VERSION, **note})})


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], note: dict[str, Any]
) -> None:
    write_atomically(path, tensor_file(kind, tensors, note))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            note = parse_json((file.metadata() or {}).get("pba", "{}"), path)
            check_version(note, kind, VERSION, path)
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, note
    except (OSError, SafetensorError) as error:
        raise PBAError(f"Cannot read {path} ({error}). Restore it, or start a new run.") from None
