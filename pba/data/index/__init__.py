"""What exists: every image's path, label, split and group. Nothing here decodes one."""

import os
from pathlib import Path
from typing import Any

from pba.data.index.datasets import BUILT_IN, index_built_in, index_dataset
from pba.data.index.entries import Index
from pba.data.index.folders import Tree, index_folder
from pba.data.index.manifest import index_manifest
from pba.data.index.sources import Files, Source
from pba.errors import PBAError
from pba.files import cache_folder


def open_index(data: Any, data_root: str | os.PathLike[str] | None = None) -> Index:
    """From whatever was given as DATA."""
    if data is None:
        raise PBAError("No data was given. Name a folder of class folders or a CSV manifest.")
    if not isinstance(data, str | os.PathLike):
        return index_dataset(data)
    path = Path(data).expanduser()
    if data in BUILT_IN and (data_root or not path.exists()):
        root = Path(data_root).expanduser() if data_root else cache_folder() / "downloads"
        return index_built_in(str(data), root)
    if path.is_dir():
        return index_folder(path)
    if path.is_file():
        return index_manifest(path)
    raise PBAError(
        f"{data} does not exist. DATA is a folder, a CSV manifest, or one of {', '.join(BUILT_IN)}."
    )


def list_images(given: str) -> Source:
    """The IMAGES of apply and predict: a file, a folder or a manifest."""
    path = Path(given).expanduser()
    if not path.exists():
        raise PBAError(f"{given} does not exist. Give images, or a folder or CSV of them.")
    if path.is_dir():
        if not len(files := Files(str(path), Tree(path).images())):
            raise PBAError(f"No images found in {given}. Check the path.")
        return files
    if path.suffix.lower() in (".csv", ".tsv"):
        return index_manifest(path).source
    return Files(str(path.parent) if path.parent.parts else "", [path.name])
