"""Indexes the built-in sets, and the user's own Dataset."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import chain
from numbers import Number, Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import IterableDataset

from pba.augment.call.inspection import may_be_a_box
from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.wording import brief
from pba.data.spool import Spool
from pba.formats.index import NO_GROUP, TEST, TRAIN, Index, canonical, numbered
from pba.formats.labels import SEPARATOR, Labels
from pba.formats.sources import LABEL_KEYS, Samples
from pba.formats.split_names import split_named
from pba.images.nesting import leaves, tv_kind

BUILT_IN = ("cifar10", "cifar100", "svhn")
_BOXES_JUDGED = 32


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
    labels = [
        classes[n] for part in parts for n in (part.labels if name == "svhn" else part.targets)
    ]
    return _index(Samples(parts), numbered(labels, order=classes), parts, [TRAIN, TEST])


def _index(source: Samples, labels: Labels, parts: list[Any], splits: list[Any]) -> Index:
    """`parts` are the source's datasets, each of which is one of the `splits`."""
    split_of_row = np.repeat(np.array(splits, np.int8), [len(part) for part in parts])
    return Index(source, labels, split_of_row, np.full(len(source), NO_GROUP, np.int32))


def _cifar(kind: Any, root: Path, train: bool) -> Any:
    try:
        return kind(root, train)
    except RuntimeError:
        return kind(root, train, download=True)


def index_dataset(given: Any, has_own_task: bool, cache_gb: float) -> Index:
    """Index one Dataset or iterable, or a dict of them under the names of splits."""
    is_split = isinstance(given, Mapping) and all(isinstance(name, str) for name in given)
    parts = dict(given) if is_split else {"train": given}
    for name in parts:
        if split_named(name) is None:
            raise PBAError(f"The data has a part {name!r}. Keep only train, val and test.")
    room = cache_gb * 1e9 / 2 / len(parts) if parts else 0
    datasets = [_indexable(part, room) for part in parts.values()]
    source = Samples(datasets)
    if not len(source):
        message = "The Dataset is empty."
        if isinstance(given, Iterator):
            message += " If it is a generator that was used before, make a new one."
        raise PBAError(message)
    splits = [split_named(name) for name in parts]
    index = _index(source, numbered([None] * len(source)), datasets, splits)
    if has_own_task:
        index.places = _places(source, lambda row: source.sample(row)[1])
        return replace(index, own_targets=_digests_of_targets(source))
    if len(_shape(source.label(0))) >= 2:
        return replace(index, masks=source.masks())
    labels = _labels(source, _class_names(next(iter(parts.values()))))
    return replace(index, labels=labels, places=_places(source, source.label))


def _places(source: Samples, target_of: Callable[[int], Any]) -> list[str]:
    """Names the target if it is four numbers that always have the order of a box's corners."""
    for row in np.linspace(0, len(source) - 1, _BOXES_JUDGED).astype(int).tolist():
        if not may_be_a_box(target_of(row)):
            return []
    return ["the four numbers of each sample"]


def _indexable(dataset: Any, room: float) -> Any:
    is_indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if is_indexable and not isinstance(dataset, IterableDataset):
        return dataset
    if not isinstance(dataset, Iterable):
        raise PBAError(f"data must be a path, a Dataset or an iterable, not {brief(dataset)}.")
    return Spool(dataset, room)


def _class_names(dataset: Any) -> list[Any]:
    """The names of the classes, where torchvision or Hugging Face keeps them."""
    return list(getattr(dataset, "classes", _names_in_features(dataset)))


def _names_in_features(dataset: Any) -> Iterable[Any]:
    features = getattr(dataset, "features", None)
    if not isinstance(features, Mapping):
        return ()
    label_keys = [key for key in LABEL_KEYS if key in features]
    for key in label_keys or list(features):
        names = getattr(features[key], "names", ())
        if names:
            return names
    return ()


def _labels(source: Samples, known: list[Any]) -> Labels:
    """`known` are the names of the classes, if the Dataset has them."""
    labels = [_plain_label(source.label(row), row) for row in range(len(source))]
    if any(isinstance(label, float | list) for label in labels):
        return _vector_labels([label if isinstance(label, list) else [label] for label in labels])
    used = set(labels)
    if known:
        used.discard(-1)  # among named classes, it stands for no label
    names = {}
    for label in sorted(used, key=lambda label: (isinstance(label, str), label)):
        name = known[label] if label in range(len(known)) else label
        names[label] = canonical(str(name))
    columns = ["label"] if any(isinstance(label, str) for label in names) else []
    target = source.sample(0)[1]
    if isinstance(target, Mapping) and target.keys() & set(LABEL_KEYS) == {"text"}:
        columns = ["text"]
    return numbered(list(map(names.get, labels)), columns, list(dict.fromkeys(names.values())))


def _vector_labels(vectors: list[list[Any]]) -> Labels:
    has_text = any(isinstance(cell, str) for cell in chain.from_iterable(vectors))
    lengths = set(map(len, vectors))
    if has_text or len(lengths) != 1:  # lists of class names or of class numbers
        cells = [json.dumps(vector, ensure_ascii=False) if vector else None for vector in vectors]
        return numbered(cells, ["tags"])
    columns = [f"value {n}" for n in range(lengths.pop())]
    return numbered([SEPARATOR.join(map(str, vector)) or None for vector in vectors], columns)


def _digests_of_targets(source: Samples) -> np.ndarray:
    """A digest of each target. On the way, the source learns whether its targets stack."""
    digests = []
    shapes = set()
    for row in range(len(source)):
        target = source.sample(row)[1]
        is_plain = isinstance(target, Number | Image.Image) or hasattr(target, "shape")
        shapes.add(_shape(target) if is_plain and tv_kind(target) in ("", "Mask") else None)
        digests.append(short_digest(b"".join(_contents(target))))
    source.stacks = len(shapes) == 1 and None not in shapes
    return np.array(digests, np.uint64)


def _contents(target: Any) -> Iterator[bytes]:
    for leaf in leaves(target):
        if isinstance(leaf, Image.Image) or hasattr(leaf, "shape"):
            yield np.asarray(leaf).tobytes()
        elif isinstance(leaf, Number | str):
            yield repr(leaf).encode()


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, Image.Image):
        return value.height, value.width
    return tuple(getattr(value, "shape", ()))


def _plain_label(label: Any, row: int) -> Any:
    value = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(value, tuple):
        value = list(value)
    if _shape(label) == (1,):
        value = value[0]
    if isinstance(value, list) and not any(
        isinstance(cell, Real) and cell == cell for cell in value
    ):
        value = [cell for cell in value if cell is not None and cell == cell]  # blanks among tags
    cells = value if isinstance(value, list) else [value]
    if not all(isinstance(cell, Real | str) for cell in cells):
        raise PBAError(
            f"dataset[{row}] has the label {brief(label)}. Give a class, numbers, a text or a "
            "mask, or a pba.Task of your own."
        )
    return value
