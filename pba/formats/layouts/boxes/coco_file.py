"""One file of COCO's JSON."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.wording import brief
from pba.formats.box_table import Box, around, from_corner
from pba.formats.index import canonical
from pba.images.boxes import Role

_MAX_BYTES = 2000 * MEGABYTE
_WIDTH = 6  # numbers for each box


class CocoImage(NamedTuple):
    id: str
    file_name: str
    stated_size: tuple[float, float]


class CocoFile:
    """Annotations are packed as they are parsed: as dicts, a million would take a gigabyte."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: list[CocoImage] = []
        self.categories: dict[str, str] = {}  # ids may be numbers or text, so all are made text
        self.has_shapes = False  # beyond boxes
        self._category_places: dict[str, int] = {}
        self._packed: dict[str, array[float]] = defaultdict(lambda: array("f"))
        text = read_text(path, "label file", _MAX_BYTES)
        if '"annotations"' not in text or '"image_id"' not in text:
            return
        try:
            document = json.loads(text, object_hook=self._pack)
            if self._packed and isinstance(document, dict) and "images" in document:
                self._read_lists(document)
        except (json.JSONDecodeError, RecursionError) as error:
            raise PBAError(f"{path} is not valid JSON: {error}. Mend or restore it.") from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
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
        if record.get("bbox"):
            corners = from_corner(*map(float, record["bbox"]))
        elif shape and isinstance(shape, list):
            polygons = shape if isinstance(shape[0], list) else [shape]
            corners = around([float(value) for polygon in polygons for value in polygon])
        elif "bbox" in record or "segmentation" in record:
            corners = (0, 0, 0, 0)  # which is counted among the boxes without area
        else:
            return record
        role = Role.CROWD if record.get("iscrowd") in (1, "1") else Role.OBJECT
        places = self._category_places
        place = places.setdefault(str(record["category_id"]), len(places))
        self._packed[str(record["image_id"])].extend((*corners, place, role))
        return None

    def _read_lists(self, document: dict[str, Any]) -> None:
        for image in document["images"]:
            size = (float(image.get("height") or 0), float(image.get("width") or 0))
            self.images.append(CocoImage(str(image["id"]), str(image["file_name"]), size))
        if len({image.id for image in self.images}) < len(self.images):
            raise PBAError(f"In {self.path}, several images share an id. Give each its own.")
        for category in document.get("categories") or ():
            self.categories[str(category["id"])] = canonical(str(category["name"]).strip())
        unknown = self._category_places.keys() - self.categories.keys()
        if unknown and self.categories:
            raise PBAError(
                f"{self.path} has boxes of the category {brief(min(unknown))}, which is not among "
                "its categories. Add it there."
            )

    def orphans(self) -> int:
        """How many annotations belong to no image of the file."""
        listed = {image.id for image in self.images}
        return sum(len(own) // _WIDTH for key, own in self._packed.items() if key not in listed)

    def boxes_by_image(self) -> Iterator[tuple[CocoImage, list[Box]]]:
        names = [self.categories.get(key, key) for key in self._category_places]
        roles = list(Role)
        for image in self.images:
            packed = self._packed.get(image.id, array("f"))
            boxes = []
            for start in range(0, len(packed), _WIDTH):
                left, top, right, bottom, place, role = packed[start : start + _WIDTH]
                boxes.append(Box((left, top, right, bottom), names[int(place)], roles[int(role)]))
            yield image, boxes
