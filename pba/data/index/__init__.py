"""What exists: every image's path, label, split and group. Nothing here decodes one."""

import os
import re
from dataclasses import replace
from pathlib import Path

from pba.config.settings import DataConfig
from pba.data.index.datasets import BUILT_IN, index_built_in, index_dataset
from pba.data.index.entries import Index
from pba.data.index.folders import index_folder
from pba.data.index.manifest import index_manifest, list_manifest
from pba.data.index.mask_folders import MaskPairs
from pba.data.index.sources import Files, Source
from pba.data.index.tables import is_table
from pba.data.index.tree import Tree
from pba.errors import PBAError
from pba.errors.advice import user_code
from pba.storage.files import cache_folder
from pba.system.importing import imported


def open_index(config: DataConfig) -> Index:
    """From whatever was given as DATA."""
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
    if path.is_dir():
        return index_folder(path, config)
    if path.is_file():
        return index_manifest(path, config)
    if re.fullmatch(r"[\w.]{2,}:\w+", str(data)):
        with user_code(f"DATA {data}"):
            found = imported(str(data), "DATA")
            dataset = found() if callable(found) else found
        return open_index(replace(config, data=dataset))
    raise PBAError(
        f"{data} does not exist. DATA is a folder, a CSV manifest, or one of {', '.join(BUILT_IN)}."
    )


def list_images(given: str, path_column: str | None = None) -> Source:
    """The IMAGES of apply and predict: a file, a folder or a manifest. Labels play no part."""
    path = Path(given).expanduser()
    if not path.exists():
        raise PBAError(f"{given} does not exist. Give images, or a folder or CSV of them.")
    if path.is_dir():
        return list_folder(path)[0]
    if not is_table(path):
        return Files(str(path.parent) if path.parent.parts else "", [path.name])
    return list_manifest(path, path_column)


def list_folder(path: Path) -> tuple[Files, dict[str, str]]:
    """Its images, and the masks of those that have one."""
    tree = Tree(path)
    mask_of = MaskPairs(tree).by_image()
    masks = set(mask_of.values())
    images = (each for each in tree.images() if os.path.join(tree.root, each) not in masks)
    files = Files(str(path), images)
    if not len(files):
        raise PBAError(f"No images found in {path}. Check the path.")
    return files, mask_of
