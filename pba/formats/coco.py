"""COCO: a JSON file for all images, or one for each split."""

import json
import math
import os
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.wording import brief, listing
from pba.formats.box_table import Box, ImageBoxes, corners_around, upright_around, written_values
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import TRAIN, Copy, Entry, Index, Sample, Skipped, Writer, canonical, collect
from pba.formats.labels import plain_number
from pba.formats.mask_pairs import named_pairs
from pba.formats.matching import Matcher, grouped
from pba.formats.options import ReadOptions
from pba.formats.sidecars import doubts_of_backgrounds
from pba.formats.split_names import split_in_path
from pba.formats.tree import Tree
from pba.images.boxes import Role

_MAX_BYTES = 2000 * MEGABYTE
_MOST_FILES = 100  # with more, there is one for each image, in some other format
_SHAPES = "polygons, run-length masks or points"
_PACKED = 7  # numbers for each box: its four, whether those are corners, its category and role


def read(tree: Tree, options: ReadOptions) -> Index | None:
    if not options.accepts_boxes():
        return None
    files = [file for file in map(_CocoFile, _json_files(tree)) if file.has_boxes]
    return _index(tree, files, options, is_whole_folder=True) if files else None


def read_file(path: Path, options: ReadOptions) -> tuple[Tree, Index] | None:
    """Read one JSON file with the images below its folder, if it is COCO's."""
    file = _CocoFile(path.absolute())
    if not file.images:
        return None
    tree = _tree_around(file.path)
    return tree, _index(tree, [file], options, is_whole_folder=False)


def image_ids(path: Path) -> dict[str, Any]:
    """The id that a COCO file, or those in a folder, give each image, by its whole path."""
    if path.is_dir():
        tree = Tree(path)
        files = [_CocoFile(each) for each in _json_files(tree)]
    elif path.suffix.lower() == ".json":
        tree = _tree_around(path.absolute())
        files = [_CocoFile(path.absolute())]
    else:
        return {}
    matcher = Matcher(tree.images())
    ids = {}
    for file in files:
        for listed in file.images:
            found = _find(matcher, listed, tree.relative(file.path))
            if found:
                ids[os.path.abspath(tree.whole(found))] = listed.id
    return ids


def _json_files(tree: Tree) -> list[Path]:
    paths = [Path(tree.whole(path)) for path in tree.ending_in(".json")]
    # COCO's own download has keypoints and captions for the same images too.
    instances = [path for path in paths if path.name.startswith("instances")]
    return instances or (paths if len(paths) <= _MOST_FILES else [])


def _tree_around(path: Path) -> Tree:
    tree = Tree(path.parent)
    has_images = next(tree.images(), None) is not None
    return tree if has_images else Tree(path.parent.parent)  # as for annotations/ beside them


def _find(matcher: Matcher, listed: "_Image", label_file: str) -> str | None:
    split = split_in_path(os.path.splitext(label_file)[0])
    found = matcher.find(listed.file_name, split, may_have_moved=True, label_file=label_file)
    return found[0] if len(found) == 1 else None


def _key(value: Any) -> str:
    """Ids may be whole numbers, floats or text, also within one file."""
    return plain_number(str(value))


class _Image(NamedTuple):
    id: Any  # as the file has it
    file_name: str
    stated_size: tuple[float, float]


class _CocoFile:
    """Annotations are packed as they are parsed: as dicts, a million would take a gigabyte."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: list[_Image] = []
        self.categories: dict[str, str] = {}
        self.has_boxes = False
        self.has_shapes = False  # beyond boxes
        self._category_places: dict[str, int] = {}
        self._packed: dict[str, array[float]] = defaultdict(lambda: array("d"))
        text = read_text(path, "label file", _MAX_BYTES)
        may_have_boxes = '"annotations"' in text and '"image_id"' in text
        if not may_have_boxes and not ('"categories"' in text and '"file_name"' in text):
            return
        try:
            document = json.loads(text, object_hook=self._pack)
            is_coco = isinstance(document, dict) and "images" in document
            if is_coco and (self._packed or not may_have_boxes):
                self._read_lists(document)
                self.has_boxes = bool(self._packed and self.images)
        except (json.JSONDecodeError, RecursionError) as error:
            raise PBAError(f"{path} is not valid JSON: {error}. Mend or restore it.") from None
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise PBAError(
                f"{path} is not in COCO's form ({type(error).__name__}: {error}). Images need an "
                "id and a file_name, categories an id and a name, and annotations an image_id, a "
                "category_id and a bbox of four numbers."
            ) from None

    def _pack(self, record: dict[str, Any]) -> dict[str, Any] | None:
        if "image_id" not in record or "category_id" not in record:
            return record
        shape = record.get("segmentation")
        if (shape and not record.get("iscrowd")) or record.get("keypoints"):
            self.has_shapes = True
        degrees = _rotation(record)
        if record.get("bbox"):
            x, y, width, height = map(float, record["bbox"])
            values = (x, y, width, height)
            if degrees:
                centre = (x + width / 2, y + height / 2)
                values = upright_around(*centre, width, height, math.radians(degrees))
        elif isinstance(shape, dict) and "counts" in shape:
            raise PBAError(
                f"{self.path} has run-length masks without a bbox, which are not read. Add their "
                "boxes, or save the masks as PNG."
            )
        elif shape and isinstance(shape, list):
            polygons = shape if isinstance(shape[0], list) else [shape]
            values = corners_around([float(value) for polygon in polygons for value in polygon])
        elif "bbox" in record or "segmentation" in record:
            values = (0, 0, 0, 0)  # which is counted among the boxes without area
        else:
            return record
        is_ignored = any(record.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
        role = Role.CROWD if is_ignored else Role.OBJECT
        places = self._category_places
        place = places.setdefault(_key(record["category_id"]), len(places))
        are_corners = bool(degrees) or not record.get("bbox")
        self._packed[_key(record["image_id"])].extend((*values, are_corners, place, role))
        return None

    def _read_lists(self, document: dict[str, Any]) -> None:
        for image in document["images"]:
            size = (float(image.get("height") or 0), float(image.get("width") or 0))
            self.images.append(_Image(image["id"], str(image["file_name"]), size))
        if len({_key(image.id) for image in self.images}) < len(self.images):
            raise PBAError(f"In {self.path}, several images share an id. Give each its own.")
        for category in document.get("categories") or ():
            self.categories[_key(category["id"])] = canonical(str(category["name"]).strip())
        unknown = self._category_places.keys() - self.categories.keys()
        if unknown and self.categories:
            raise PBAError(
                f"{self.path} has boxes of the category {brief(min(unknown))}, which is not among "
                "its categories. Add it there."
            )

    def orphans(self) -> int:
        """How many annotations belong to no image of the file."""
        listed = {_key(image.id) for image in self.images}
        return sum(len(own) // _PACKED for key, own in self._packed.items() if key not in listed)

    def boxes_by_image(self) -> Iterator[tuple[_Image, list[Box]]]:
        names = [self.categories.get(key, key) for key in self._category_places]
        roles = list(Role)
        for image in self.images:
            packed = self._packed.get(_key(image.id), array("d"))
            boxes = []
            for start in range(0, len(packed), _PACKED):
                *values, are_corners, place, role = packed[start : start + _PACKED]
                box_format = "xyxy" if are_corners else "xywh"
                boxes.append(Box(values, names[int(place)], roles[int(role)], box_format))
            yield image, boxes


def _rotation(record: dict[str, Any]) -> float:
    """CVAT gives the box before it was turned, and the angle in degrees."""
    attributes = record.get("attributes")
    holder = attributes if isinstance(attributes, dict) and "rotation" in attributes else record
    return float(holder.get("rotation") or 0)


def _index(
    tree: Tree, files: list[_CocoFile], options: ReadOptions, is_whole_folder: bool
) -> Index:
    has_shapes = any(file.has_shapes for file in files)
    index = collect(
        tree.root,
        _entries(tree, files, options, is_whole_folder),
        explained={tree.relative(file.path) for file in files},
        writer=Writer(write, _SHAPES if has_shapes else ""),
    )
    ids = index.boxes.ids if index.boxes else {}
    for file in files:
        for key, name in file.categories.items():
            if key.isdecimal() and int(key) not in ids.values():
                ids[name] = int(key)  # Roboflow's first only groups the rest, under any name
    return index


def _entries(
    tree: Tree, files: list[_CocoFile], options: ReadOptions, is_whole_folder: bool
) -> Iterator[Entry]:
    yield Doubt.note(f"The boxes are from {listing([str(file.path) for file in files])}.")
    yield from named_pairs(tree).left_out()
    matcher = Matcher(tree.images())
    labelled_by: dict[str, Path] = {}
    for file in files:
        path = tree.relative(file.path)
        own_split = split_in_path(os.path.splitext(path)[0])
        backgrounds = []
        for listed, boxes in file.boxes_by_image():
            image = _find(matcher, listed, path)
            if image is None:
                reason = f"{file.path.name} names it, but no one image has that name"
                yield Skipped(listed.file_name, reason, own_split or TRAIN)
                continue
            if not boxes:
                backgrounds.append(image)
            if labelled_by.setdefault(image, file.path) != file.path:
                raise PBAError(
                    f"Both {labelled_by[image]} and {file.path} label {image}. Give one of them "
                    "as DATA, or move the other out of the folder."
                )
            split = split_in_path(os.path.dirname(image)) if own_split is None else own_split
            yield Sample(image, split or TRAIN, boxes=ImageBoxes(boxes, path, listed.stated_size))
        lacking = f"annotation in {file.path}"
        yield from doubts_of_backgrounds(backgrounds, len(file.images), lacking, options)
        if file.orphans():
            yield Doubt.warning(
                f"{file.orphans():,} annotations in {file.path} belong to none of its images, and "
                "are ignored."
            )
    if any(file.has_shapes for file in files) and not options.names_task:
        yield Doubt.warning(
            f"The COCO files also hold {_SHAPES}, but only boxes are learned. For "
            "segmentation, save masks as images. --task detection ends this warning.",
            Topic.LABELS,
        )
    unlisted = [image for image in tree.images() if image not in labelled_by]
    if unlisted and is_whole_folder:
        yield Doubt.warning(f"Images that no JSON file names are ignored: {listing(unlisted)}.")


def write(index: Index, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    assert index.boxes
    ids = index.boxes.all_ids(first=1)
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    for path, own in grouped(copies, lambda copy: copy.label_file).items():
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
        for box, values in zip(copy.boxes, written_values(copy.boxes, "xywh"), strict=True):
            bbox = [round(value, 2) for value in values]
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": ids[box.name],
                "bbox": bbox,
                "area": round(bbox[2] * bbox[3], 2),
                "iscrowd": int(box.role == Role.CROWD),
            }
            annotations.append(annotation)
    return {"images": images, "annotations": annotations}
