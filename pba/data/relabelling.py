"""Images from elsewhere than a model's training data, labelled as that model counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Unanswered, unknown_labels
from pba.core.settings import DataConfig, Role, settings_for
from pba.core.wording import listing
from pba.data.catalog import Catalog, Scan, assembled
from pba.data.inputs import open_index
from pba.data.pixels.levels import OWN_LEVELS
from pba.formats.index import Index
from pba.tasks.composed import ComposedTask


def open_like(usual: dict[str, Any], given: dict[str, Any]) -> tuple[DataConfig, Index]:
    """Opens data with the `given` settings, and also the `usual` ones if it has their columns."""
    usual = usual | dict.fromkeys(settings_for(Role.SITE))
    plain = DataConfig(**given)
    plain = plain.updated(assume=[*plain.assume, *(usual.get("assume") or ())])
    config = DataConfig(**usual | given).updated(assume=plain.assume)
    try:
        return config, open_index(config)
    except PBAError as error:
        if config == plain or isinstance(error, Unanswered):
            raise
        return plain, open_index(plain)


def as_test(
    config: DataConfig,
    index: Index,
    scanned: Scan,
    task: ComposedTask,
    chosen: np.ndarray | None = None,
) -> Catalog:
    """A catalog whose test split is the `chosen` images of the index, by default all."""
    labels = index.labels._replace(known=tuple(task.names))
    index = replace(index.without_splits(), labels=labels)
    whole = config.updated(train_size=None, val_size=0, test_size=0)
    catalog = assembled(whole, index, scanned, chosen, levels=OWN_LEVELS)
    spans = {"train": range(0), "val": range(0), "test": range(len(catalog.rows))}
    return replace(catalog, spans=spans)


def translated(catalog: Catalog, task: ComposedTask, which: str, hint: str = "") -> Catalog:
    """The catalog with its labels numbered as `task` does. Images that lose theirs are left out."""
    theirs = catalog.task.labels
    labels, targets, known, unknown_names = task.labels.translated(theirs, catalog.targets)
    if not known.any():
        raise PBAError(
            f"The labels of {which} ({listing(list(map(repr, theirs.names))) or 'none'}) do not "
            f"fit the model's ({listing(list(map(repr, task.names)))}). Give data that is labelled "
            f"as in training.{hint}"
        )
    if unknown_names:
        named = listing(list(map(repr, unknown_names)))
        finding = f"The model does not know these labels of {which}: {named}."
        if labels.SCORES_UNKNOWN_NAMES:
            catalog.warnings.append(f"{finding} They count as errors.")
        else:
            share = max(1 - known.mean(), len(unknown_names) / len(theirs.names))
            note = unknown_labels(finding, unknown_names, task.names, share, catalog.assumed)
            catalog.warnings.append(note)
    catalog = replace(
        catalog,
        task=replace(task, labels=labels),
        targets=targets,
        kind=catalog.kind.translated(labels),
    )
    return catalog.without(np.flatnonzero(~known))
