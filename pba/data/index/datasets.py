"""Indexes the built-in sets, and the user's own Dataset."""

import sys
from contextlib import redirect_stdout
from numbers import Integral
from pathlib import Path
from typing import Any

from pba.data.index.entries import TEST, TRAIN, Index, IndexBuilder, canonical
from pba.data.index.sources import Samples
from pba.errors import PBAError, brief

BUILT_IN = ("cifar10", "cifar100", "svhn")


def index_built_in(name: str, root: Path) -> Index:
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


def index_dataset(dataset: Any) -> Index:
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
