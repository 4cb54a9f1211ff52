"""Pascal VOC: an XML file for each image, in Annotations/ or beside it."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pba.formats.box_table import Box, BoxTable, Copy, around
from pba.formats.index import canonical
from pba.formats.layouts.boxes import sidecars
from pba.formats.layouts.boxes.sidecars import BadLabelFile, Parsed
from pba.formats.layouts.folder import Folder
from pba.formats.split_lists import splits_of
from pba.images.boxes import Role

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def fits(folder: Folder) -> bool:
    files_of = folder.files_by_image(".xml")
    if not folder.may_have_boxes(is_doubtful=sidecars.lie_in_class_folders(files_of)):
        return False
    return any(
        "<annotation" in text and "<object" in text
        for text in sidecars.sampled_texts(folder, files_of)
    )


def add_entries(folder: Folder) -> None:
    files_of = folder.files_by_image(".xml")
    folder.builder.notes.append("The boxes are from Pascal VOC's XML files.")
    splits = splits_of(folder.tree, sidecars.labelled_images(folder, files_of), folder.builder)
    table = BoxTable(folder.tree.root, write)
    sidecars.add_images(folder, table, files_of, splits, _parse)
    sidecars.warn_of_strays(folder, files_of, ".xml")
    folder.warn_of_unlabelled_folders(files_of)


def _parse(text: str, path: str) -> Parsed:
    """The file's own name says which image it labels, since its filename tag is often stale."""
    if not text.strip():
        return Parsed([])
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise BadLabelFile(f"it is not valid XML ({error})") from None
    boxes = [_box(element) for element in root.findall("object")]  # and not the parts of one
    try:
        size = (_number(root.findtext("size/height")), _number(root.findtext("size/width")))
    except ValueError:
        return Parsed(boxes)
    return Parsed(boxes, size)


def _box(element: Element) -> Box:
    name = canonical(element.findtext("name", "").strip())
    if not name:
        raise BadLabelFile("an object in it has no name")
    frame = element.find("bndbox")
    try:
        if frame is not None:
            left, top, right, bottom = (_number(frame.findtext(tag)) for tag in _CORNERS)
            corners = (left, top, right, bottom)
        else:
            corners = around(_polygon(element))
    except ValueError:
        raise BadLabelFile(f"its {name!r} lacks a number for {', '.join(_CORNERS)}") from None
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Box(corners, name, Role.DIFFICULT if is_difficult else Role.OBJECT)


def _polygon(element: Element) -> list[float]:
    """Its numbers stand in tags such as x and y, or x1 and y1."""
    inner = element.iterfind("polygon//")
    return [_number(each.text) for each in inner if each.tag.rstrip("0123456789") in ("x", "y")]


def _number(text: str | None) -> float:
    return float((text or "").replace(",", "."))


def write(table: BoxTable, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    for copy in copies:
        yield sidecars.label_path(copy, ".xml"), _as_xml(copy)
    for name, text in sidecars.split_lists(copies, lambda copy: copy.path.stem):
        yield Path("ImageSets", "Main", f"{name}.txt"), text


def _as_xml(copy: Copy) -> str:
    root = Element("annotation")
    SubElement(root, "filename").text = copy.path.name
    size = SubElement(root, "size")
    height, width = copy.size
    for tag, value in (("width", width), ("height", height), ("depth", 3)):
        SubElement(size, tag).text = str(value)
    for corners, name, role in copy.boxes:
        element = SubElement(root, "object")
        SubElement(element, "name").text = name
        SubElement(element, "difficult").text = str(int(role == Role.DIFFICULT))
        frame = SubElement(element, "bndbox")
        for tag, corner in zip(_CORNERS, corners, strict=True):
            SubElement(frame, tag).text = str(round(corner))  # many readers take only whole numbers
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
