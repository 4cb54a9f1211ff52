"""The IMAGES of apply and predict: files, folders or manifests, with or without labels."""

from pathlib import Path

from pba.data.folders import Tree
from pba.data.manifest import index_manifest
from pba.data.sources import Files
from pba.errors import PBAError


def list_images(given: str) -> Files:
    path = Path(given).expanduser()
    if not path.exists():
        raise PBAError(f"{given} does not exist. Give images, or a folder or CSV of them.")
    if path.is_dir():
        files = Files(str(path))
        for relative in Tree(path).images():
            files.append(relative)
        if not len(files):
            raise PBAError(f"No images found in {given}. Check the path.")
    elif path.suffix.lower() in (".csv", ".tsv"):
        source = index_manifest(path).source
        assert isinstance(source, Files)
        files = source
    else:
        files = Files(str(path.parent) if path.parent.parts else "")
        files.append(path.name)
    return files
