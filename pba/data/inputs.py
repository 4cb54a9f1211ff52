"""From DATA to an index: every image's path, label, split and group. Nothing here decodes one."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.core.files import cache_folder
from pba.core.importing import imported
from pba.core.settings import DataConfig
from pba.data.datasets import BUILT_IN, index_built_in, index_dataset
from pba.formats import detect
from pba.formats.doubts import Topic
from pba.formats.group_names import with_groups_by_name
from pba.formats.index import Index
from pba.formats.labels import Labels
from pba.formats.options import ReadOptions
from pba.formats.sources import Source
from pba.formats.tables.label_cells import with_whole_labels
from pba.formats.tables.place_columns import named_as_places
from pba.tasks.choice import task_meant, wanted_by


def open_index(config: DataConfig, passing_over: Collection[Topic] = ()) -> Index:
    """Index whatever was given as DATA. Doubts on the topics in `passing_over` are dropped."""
    data = config.data
    data_root = config.data_root
    if data is None:
        raise PBAError("No data was given. Name a folder of class folders or a CSV manifest.")
    if not isinstance(data, str | os.PathLike):
        return index_dataset(data, config.has_own_task, config.cache_gb)
    path = Path(data).expanduser()
    if data in BUILT_IN and (data_root or not path.exists()):
        root = Path(data_root).expanduser() if data_root else cache_folder() / "downloads"
        return index_built_in(str(data), root)
    if path.is_dir() or path.is_file():
        options = _options(config)
        index = detect.read(path, options, passing_over)
        index = with_whole_labels(index, options, _are_classes)
        index = replace(index, places=named_as_places(index.labels.columns))
        return with_groups_by_name(index, may_guess="independent" not in config.assume)
    if re.fullmatch(r"[\w.]{2,}:\w+", str(data)):
        with user_code(f"DATA {data}"):
            found = imported(str(data), "DATA")
            dataset = found() if callable(found) else found
        return open_index(config.updated(data=dataset))
    raise PBAError(
        f"{data} does not exist. DATA is a folder, a CSV manifest, or one of {', '.join(BUILT_IN)}."
    )


def open_originals(config: DataConfig) -> Index:
    """Index the IMAGES of apply, with the labels that their copies are to get."""
    return detect.read_originals(_existing(str(config.data)), _options(config))


def list_images(given: str, path_column: str | None = None) -> Source:
    """The IMAGES of predict and show: a file, a folder or a manifest. Labels play no part."""
    return detect.list_images(_existing(given), path_column)


def _existing(given: str) -> Path:
    path = Path(given).expanduser()
    if not path.exists():
        raise PBAError(f"{given} does not exist. Give images, or a folder or CSV of them.")
    return path


def _options(config: DataConfig) -> ReadOptions:
    return ReadOptions(
        wanted=wanted_by(config.task),
        has_own_task=config.has_own_task,
        class_level=config.class_level,
        masks=config.masks,
        path_column=config.path_column,
        label_column=tuple(config.label_column),
        split_column=config.split_column,
        group_column=config.group_column,
        box_format=config.box_format,
        tag_separator=config.tag_separator,
        assume=tuple(config.assume),
    )


def _are_classes(labels: Labels) -> bool:
    return task_meant(labels).WANTED.classes
