"""From an index to the task, and to a target for each of its images."""

from dataclasses import replace

import numpy as np

from pba.core.settings import DataConfig
from pba.data.kinds.box_labels import Boxes
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.kind import LabelKind, Targets
from pba.data.kinds.mask_labels import Masks
from pba.formats.index import Index
from pba.tasks.composed import ComposedTask
from pba.tasks.own import OwnLabels, OwnTask, own_task, task_name

# In order of precedence. The last takes any labels, or none.
KINDS: tuple[type[LabelKind], ...] = (Boxes, Masks, Cells)


def kind_and_task(config: DataConfig, index: Index) -> tuple[type[LabelKind], type[ComposedTask]]:
    """The kind of the index's labels, and the built-in task that reads them."""
    for kind in KINDS:
        task = kind.task_of(config, index)
        if task:
            return kind, task
    raise AssertionError("the last kind takes anything")


def read_targets(config: DataConfig, index: Index, facts: np.ndarray) -> Targets:
    """`facts` are those of a scan of the images."""
    sizes = facts["size"]
    own = own_task(config.task) if config.has_own_task else None
    if own and index.own_targets is not None:
        task = OwnTask(OwnLabels([]), own, task_name(config.task))
        return Targets(task, index.own_targets, np.ones(len(sizes), bool), Cells())
    index = replace(index, labels=index.labels.of(sizes[:, 0] > 0))
    kind, reader = kind_and_task(config, index)
    found = kind.read(reader, config, index, facts)
    if own:
        labels = OwnLabels(found.task.names, reader=found.task.labels)
        return replace(found, task=OwnTask(labels, own, task_name(config.task)))
    return found
