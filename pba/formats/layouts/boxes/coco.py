"""COCO: a JSON file for all images, or one for each split."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.formats.box_table import BoxTable, Copy
from pba.formats.index import TRAIN, Rules, Skipped, canonical, source_of_copy
from pba.formats.layouts.boxes.coco_file import CocoFile
from pba.formats.layouts.boxes.sidecars import lie_in_class_folders
from pba.formats.layouts.folder import Folder
from pba.formats.split_names import split_in_name, split_of_folder
from pba.formats.tree import Tree
from pba.images.boxes import Role

_MOST_FILES = 100  # with more, there is one for each image, in some other format


def fits(folder: Folder) -> bool:
    is_doubtful = folder.rules is Rules.LENIENT and lie_in_class_folders(folder.tree.images())
    return folder.may_have_boxes(is_doubtful) and bool(folder.remembered(_coco_files))


def _coco_files(folder: Folder) -> list[CocoFile]:
    paths = [Path(folder.tree.whole(path)) for path in folder.tree.ending_in(".json")]
    if folder.given:
        paths = [folder.given.absolute()]
    # COCO's own download has keypoints and captions for the same images too.
    instances = [path for path in paths if path.name.startswith("instances")]
    if len(paths) > _MOST_FILES and not instances:
        return []
    return [file for file in map(CocoFile, instances or paths) if file.images]


def add_entries(folder: Folder) -> None:
    builder = folder.builder
    table = BoxTable(folder.tree.root, write)
    builder.boxes = table
    files = folder.remembered(_coco_files)
    builder.notes.append(f"The boxes are from {listing([str(file.path) for file in files])}.")
    finder = _Finder(folder.tree)
    labelled_by: dict[str, Path] = {}
    for file in files:
        relative = os.path.relpath(file.path, folder.tree.root)
        folder.explained.add(relative)
        own_split = _split_of_file(relative)
        for listed, boxes in file.boxes_by_image():
            image = finder.find(listed.file_name, relative, own_split)
            if image is None:
                reason = f"{file.path.name} names it, but no one image has that name"
                builder.skipped.append(Skipped(listed.file_name, reason))
                continue
            if labelled_by.setdefault(image, file.path) != file.path:
                raise PBAError(
                    f"Both {labelled_by[image]} and {file.path} label {image}. Give one of them "
                    "as DATA, or move the other out of the folder."
                )
            split = split_of_folder(os.path.dirname(image)) if own_split is None else own_split
            folder.files.append(image)
            builder.add(None, TRAIN if split is None else split, source_of_copy(image))
            table.add(boxes, relative, listed.stated_size)
        _note_file(file, table, builder.warnings)
    if any(file.has_shapes for file in files) and not folder.config.task:
        builder.warnings.append(
            "The COCO files also hold polygons or points, but only boxes are learned. For "
            "segmentation, save masks as images. --task detection ends this warning."
        )
    unlisted = [image for image in folder.tree.images() if image not in labelled_by]
    if unlisted and not folder.given:
        builder.warnings.append(f"Images that no JSON file names are ignored: {listing(unlisted)}.")


def _note_file(file: CocoFile, table: BoxTable, warnings: list[str]) -> None:
    for key, name in file.categories.items():
        if key.isdecimal() and int(key) not in table.ids.values():
            table.ids[name] = int(key)  # Roboflow's first only groups the rest, under any name
    if file.has_shapes:
        table.left_behind = "polygons or points"
    if file.orphans():
        warnings.append(
            f"{file.orphans():,} annotations in {file.path} belong to none of its images, and are "
            "ignored."
        )


def _split_of_file(relative: str) -> int | None:
    found = split_in_name(Path(relative).stem)
    return found[0] if found else split_of_folder(os.path.dirname(relative))


class _Finder:
    """A file_name is relative to some folder that the JSON does not name."""

    def __init__(self, tree: Tree) -> None:
        self._by_name = defaultdict(list)
        for image in tree.images():
            self._by_name[_plain(os.path.basename(image))].append(image)

    def find(self, file_name: str, json_path: str, split: int | None) -> str | None:
        steps = _plain(file_name).split("/")
        images = self._by_name.get(steps[-1], [])
        if len(images) < 2:
            return images[0] if images else None
        beside = _plain(os.path.join(os.path.dirname(json_path), file_name))
        sieves = (
            lambda image: _plain(image) == beside,
            lambda image: _plain(image).split("/")[-len(steps) :] == steps,
            lambda image: split_of_folder(os.path.dirname(image)) == split,
            lambda image: Path(image).is_relative_to(Path(json_path).parent),
            lambda image: "mask" not in image.lower(),
        )
        for sieve in sieves:
            images = list(filter(sieve, images)) or images
        return images[0] if len(images) == 1 else None


def _plain(path: str) -> str:
    return canonical(path).casefold().replace("\\", "/")


def write(table: BoxTable, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    ids = dict(table.ids)
    for name in table.names:
        ids.setdefault(name, max(ids.values(), default=0) + 1)
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    by_file = defaultdict(list)
    for copy in copies:
        by_file[copy.label_file].append(copy)
    for path, own in by_file.items():
        document = {"info": {}, **_lists(own, ids), "categories": categories}
        yield path, json.dumps(document, ensure_ascii=False) + "\n"


def _lists(copies: list[Copy], ids: dict[str, int]) -> dict[str, list[dict[str, Any]]]:
    top = os.path.commonpath([copy.path.parent for copy in copies])
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, copy in enumerate(copies, 1):
        height, width = copy.size
        name = copy.path.relative_to(top).as_posix()
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for (left, upper, right, lower), category, role in copy.boxes:
            box = [round(value, 2) for value in (left, upper, right - left, lower - upper)]
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": ids[category],
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": int(role == Role.CROWD),
            }
            annotations.append(annotation)
    return {"images": images, "annotations": annotations}
