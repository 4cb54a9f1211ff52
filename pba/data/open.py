"""Turns whatever was given as DATA into an index."""

import os
import sys
from contextlib import redirect_stdout
from numbers import Integral
from pathlib import Path
from typing import Any

from pba.data.cache import cache_folder
from pba.data.folders import index_folder
from pba.data.index import TEST, TRAIN, Index, IndexBuilder, canonical
from pba.data.manifest import index_manifest
from pba.data.sources import Samples
from pba.errors import PBAError, brief

BUILT_IN = ("cifar10", "cifar100", "svhn")


def open_index(data: Any, data_root: str | os.PathLike[str] | None = None) -> Index:
    if data is None:
        raise PBAError("No data was given. Name a folder of class folders or a CSV manifest.")
    if not isinstance(data, str | os.PathLike):
        return _index_dataset(data)
    path = Path(data).expanduser()
    if data in BUILT_IN and (data_root or not path.exists()):
        root = Path(data_root).expanduser() if data_root else cache_folder() / "downloads"
        return _index_built_in(str(data), root)
    if path.is_dir():
        return index_folder(path)
    if path.is_file():
        return index_manifest(path)
    raise PBAError(
        f"{data} does not exist. DATA is a folder, a CSV manifest, or one of {', '.join(BUILT_IN)}."
    )


def _index_built_in(name: str, root: Path) -> Index:
    """torchvision checks each file against its published checksum before it reads it."""
    from torchvision import datasets

    try:
        with redirect_stdout(sys.stderr):
            if name == "svhn":
                parts = [datasets.SVHN(root, split, download=True) for split in ("train", "test")]
            else:
                kind = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
                parts = [_cifar(kind, root, train) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise PBAError(
            f"Cannot load {name} from {root} or download it ({error}). "
            "Put the official files in a folder and name it with --data-root."
        ) from None
    classes = list(getattr(parts[0], "classes", "0123456789"))
    builder = IndexBuilder()
    for split, part in zip((TRAIN, TEST), parts, strict=True):
        for label in part.labels if name == "svhn" else part.targets:
            builder.add(classes[label], split)
    return builder.finish(Samples(parts), classes)


def _cifar(kind: Any, root: Path, train: bool) -> Any:
    try:
        return kind(root, train)
    except RuntimeError:
        return kind(root, train, download=True)


def _index_dataset(dataset: Any) -> Index:
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
        raise PBAError(f"data must be a path or a map-style Dataset, not {brief(dataset)}.")
    source, builder = Samples([dataset]), IndexBuilder()
    labels = [_plain_label(source.sample(row)[1], row) for row in range(len(source))]
    known = list(getattr(dataset, "classes", ()))
    names = {
        label: canonical(str(known[label] if label in range(len(known)) else label))
        for label in sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    }
    for label in labels:
        builder.add(names[label])
    return builder.finish(source, list(dict.fromkeys(names.values())))


def _plain_label(label: Any, row: int) -> Any:
    value = label.item() if getattr(label, "shape", None) in ((), (1,)) else label
    if not isinstance(value, Integral | str):
        raise PBAError(f"dataset[{row}] has the label {brief(label)}. Give a class number or name.")
    return value
