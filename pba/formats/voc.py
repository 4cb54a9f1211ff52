"""Pascal VOC: an XML file for each image, in Annotations/ or beside it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pba.formats.box_table import Box, ImageBoxes, corners_around, upright_around
from pba.formats.index import Copy, Index, Writer, canonical
from pba.formats.matching import lie_in_class_folders
from pba.formats.options import ReadOptions
from pba.formats.sidecars import BadLabelFile, Sidecars, sidecar_path, split_lists
from pba.formats.tree import Tree
from pba.images.boxes import Role

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(tree: Tree, options: ReadOptions) -> Index | None:
    sidecars = Sidecars(tree, ".xml", options)
    if not options.accepts_boxes(lie_in_class_folders(sidecars.by_image)):
        return None
    if not any("<annotation" in text and "<object" in text for text in sidecars.sampled_texts()):
        return None
    note = "The boxes are from Pascal VOC's XML files."
    return replace(sidecars.read(note, sidecars.usual_splits(), _parse), writer=Writer(write))


def _parse(text: str, path: str) -> ImageBoxes:
    """The file's own name says which image it labels, since its filename tag is often stale."""
    if not text.strip():
        return ImageBoxes([], path)
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise BadLabelFile(f"it is not valid XML ({error})") from None
    boxes = [_box(element) for element in root.findall("object")]  # and not the parts of one
    try:
        size = (_number(root.findtext("size/height")), _number(root.findtext("size/width")))
    except ValueError:
        return ImageBoxes(boxes, path)
    return ImageBoxes(boxes, path, size)


def _box(element: Element) -> Box:
    name = canonical(element.findtext("name", "").strip())
    if not name:
        raise BadLabelFile("an object in it has no name")
    try:
        corners = _corners(element)
    except ValueError:
        raise BadLabelFile(f"its {name!r} lacks a number for {', '.join(_CORNERS)}") from None
    for tag, role in (("ignore", Role.CROWD), ("difficult", Role.DIFFICULT)):
        if element.findtext(tag, "").strip().lower() in ("1", "true"):
            return Box(corners, name, role)
    return Box(corners, name)


def _corners(element: Element) -> tuple[float, float, float, float]:
    turned = element.find("robndbox")  # by roLabelImg, in radians
    if turned is not None:
        tags = ("cx", "cy", "w", "h", "angle")
        return upright_around(*(_number(turned.findtext(tag)) for tag in tags))
    frame = element.find("bndbox")
    if frame is None:
        return corners_around(_polygon(element))
    left, top, right, bottom = (_number(frame.findtext(tag)) for tag in _CORNERS)
    degrees = _number(element.findtext("attributes/attribute[name='rotation']/value") or "0")
    if not degrees:  # which CVAT writes
        return left, top, right, bottom
    centre = ((left + right) / 2, (top + bottom) / 2)
    return upright_around(*centre, right - left, bottom - top, math.radians(degrees))


def _polygon(element: Element) -> list[float]:
    """A polygon's numbers, which stand in tags such as x and y, or x1 and y1."""
    inner = element.iterfind("polygon//")
    return [_number(each.text) for each in inner if each.tag.rstrip("0123456789") in ("x", "y")]


def _number(text: str | None) -> float:
    return float((text or "").replace(",", "."))


def write(index: Index, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    for copy in copies:
        yield sidecar_path(copy, ".xml"), _as_xml(copy)
    for name, text in split_lists(copies, lambda copy: copy.path.stem):
        yield Path("ImageSets", "Main", f"{name}.txt"), text


def _as_xml(copy: Copy) -> str:
    root = Element("annotation")
    SubElement(root, "filename").text = copy.path.name
    size = SubElement(root, "size")
    height, width = copy.size
    for tag, value in (("width", width), ("height", height), ("depth", 3)):
        SubElement(size, tag).text = str(value)
    for corners, name, role, _ in copy.boxes:
        element = SubElement(root, "object")
        SubElement(element, "name").text = name
        SubElement(element, "difficult").text = str(int(role == Role.DIFFICULT))
        if role == Role.CROWD:
            SubElement(element, "ignore").text = "1"
        frame = SubElement(element, "bndbox")
        left, top, right, bottom = map(round, corners)  # many readers take only whole numbers
        whole = (left, top, max(right, left + 1), max(bottom, top + 1))
        for tag, corner in zip(_CORNERS, whole, strict=True):
            SubElement(frame, tag).text = str(corner)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
