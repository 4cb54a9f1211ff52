"""What exists: every image's path, label, split and group. Nothing here decodes one."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.core.files import cache_folder
from pba.core.importing import imported
from pba.core.settings import DataConfig
from pba.data.datasets import BUILT_IN, index_built_in, index_dataset
from pba.formats.copies import with_copies_grouped
from pba.formats.doubts import Topic
from pba.formats.folders import folder_described_by, index_folder
from pba.formats.index import Index, Rules
from pba.formats.layouts.folder import Folder
from pba.formats.manifest import index_manifest, list_manifest
from pba.formats.mask_folders import MaskPairs, named_pairs
from pba.formats.sources import Files, Source
from pba.formats.table_labels import with_whole_labels
from pba.formats.tables import is_table
from pba.formats.tree import Tree


def open_index(
    config: DataConfig, rules: Rules = Rules.USUAL, *, passing_over: Collection[Topic] = ()
) -> Index:
    """From whatever was given as DATA."""
    if Topic.UNREAD_LABELS in passing_over:
        rules = Rules.LENIENT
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
        index = _index_path(path, config, rules)
        if rules is Rules.RELEASE_2:
            return index
        return with_copies_grouped(with_whole_labels(index, config))
    if re.fullmatch(r"[\w.]{2,}:\w+", str(data)):
        with user_code(f"DATA {data}"):
            found = imported(str(data), "DATA")
            dataset = found() if callable(found) else found
        return open_index(config.updated(data=dataset))
    raise PBAError(
        f"{data} does not exist. DATA is a folder, a CSV manifest, or one of {', '.join(BUILT_IN)}."
    )


def _index_path(path: Path, config: DataConfig, rules: Rules) -> Index:
    if path.is_dir():
        return index_folder(Folder(path, config, rules))
    folder = folder_described_by(path, config)
    return index_folder(folder) if folder else index_manifest(path, config, rules)


def list_images(given: str, path_column: str | None = None) -> Source:
    """The IMAGES of predict and show: a file, a folder or a manifest. Labels play no part."""
    path = Path(given).expanduser()
    if not path.exists():
        raise PBAError(f"{given} does not exist. Give images, or a folder or CSV of them.")
    if path.is_dir():
        tree = Tree(path)
        pairs = named_pairs(tree)
        return images_without(path, tree, pairs if pairs.are_common() else None)
    folder = folder_described_by(path, DataConfig())
    if folder:
        return index_folder(folder).source
    if not is_table(path):
        return Files(str(path.parent) if path.parent.parts else "", [path.name])
    return list_manifest(path, path_column)


def images_without(path: Path, tree: Tree, masks: MaskPairs | None) -> Files:
    images = (each for each in tree.images() if not masks or masks.is_image(each))
    files = Files(str(path), images)
    if not len(files):
        raise PBAError(f"No images found in {path}. Check the path.")
    return files
