"""What YOLO and VOC share: a label file for each image, named like it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.log import progress
from pba.core.wording import counted, listing
from pba.formats.box_table import Box, BoxTable, Copy
from pba.formats.index import SPLITS, Skipped, source_of_copy
from pba.formats.layouts.folder import Folder
from pba.formats.namesakes import subjects_of
from pba.formats.split_names import split_of_folder

_MAX_BYTES = 64 * MEGABYTE
_SAMPLED = 20
_USUAL_BACKGROUNDS = 0.2  # of the images; more without a file were perhaps never labelled


class BadLabelFile(Exception):
    """The message is the reason, worded to follow the file's name."""


class Parsed(NamedTuple):
    boxes: list[Box]
    stated_size: tuple[float, float] = (0, 0)


def text_of(folder: Folder, path: str) -> str:
    return read_text(Path(folder.tree.whole(path)), "label file", _MAX_BYTES)


def sampled_texts(folder: Folder, files_of: dict[str, list[str]]) -> list[str]:
    """Of some label files that are not empty, from all over the folder."""
    paths = [paths[0] for paths in files_of.values()]
    stride = max(1, len(paths) // _SAMPLED)
    texts = []
    for path in [*paths[::stride], *paths] if stride > 1 else paths:
        with suppress(PBAError):
            text = text_of(folder, path).strip()
            if text:
                texts.append(text)
        if len(texts) == _SAMPLED:
            break
    return texts


def lie_in_class_folders(images: Iterable[str]) -> bool:
    """Whether one split has several folders, which may be the labels that are meant."""
    folders = set(map(os.path.dirname, images))
    places = {(split_of_folder(folder), subjects_of(folder)) for folder in folders}
    return len(places) > len({split for split, _ in places})


def labelled_images(folder: Folder, files_of: dict[str, list[str]]) -> list[str]:
    """All images of the folders in which some have a label file."""
    labelled_folders = {os.path.dirname(image) for image in files_of}
    return [image for image in folder.tree.images() if os.path.dirname(image) in labelled_folders]


def add_images(
    folder: Folder, table: BoxTable, files_of: dict[str, list[str]], splits: dict[str, int],
    parse: Callable[[str, str], Parsed],
) -> None:  # fmt: skip
    """`splits` has the images to add. `parse` gets a file's text and its whole path."""
    builder = folder.builder
    builder.boxes = table
    backgrounds = []
    neighbours = {os.path.dirname(image): paths[0] for image, paths in files_of.items()}
    with progress("Reading labels", len(splits)) as update:
        for done, (image, split) in enumerate(splits.items()):
            if done % 256 == 0:
                update(done)
            paths = files_of.get(image, [""])
            if len(paths) > 1:
                raise PBAError(
                    f"In {folder.tree.root}, {image} has several label files: {listing(paths)}. "
                    "Move all but one set of them out of the folder."
                )
            parsed = Parsed([])
            if paths[0]:
                try:
                    parsed = parse(_readable_text(folder, paths[0]), folder.tree.whole(paths[0]))
                except BadLabelFile as error:
                    builder.skipped.append(Skipped(folder.tree.whole(paths[0]), str(error)))
                    continue
            else:
                backgrounds.append(image)
            folder.files.append(image)
            builder.add(None, split, source_of_copy(image))
            # An image without a file gets the place where one would lie.
            place = paths[0] or neighbours.get(os.path.dirname(image), image)
            table.add(parsed.boxes, place, parsed.stated_size)
    for paths in files_of.values():
        folder.explained.update(paths)
    if backgrounds:
        remark = (
            f"Without a label file, and so taken to show no object: "
            f"{counted(len(backgrounds), 'image')}, such as {backgrounds[0]}."
        )
        is_usual = len(backgrounds) <= _USUAL_BACKGROUNDS * len(splits)
        (builder.notes if is_usual else builder.warnings).append(remark)


def _readable_text(folder: Folder, path: str) -> str:
    try:
        return text_of(folder, path)
    except PBAError:
        raise BadLabelFile("it cannot be read as text") from None


def warn_of_strays(folder: Folder, files_of: dict[str, list[str]], suffix: str) -> None:
    """Label files whose image is missing, or cannot be told from a namesake."""
    label_folders = {os.path.dirname(paths[0]) for paths in files_of.values()}
    strays = [
        path
        for path in folder.tree.ending_in(suffix)
        if path not in folder.explained and os.path.dirname(path) in label_folders
    ]
    strays = [path for path in strays if not folder.is_clutter(path)]
    if strays:
        folder.explained.update(strays)
        folder.builder.warnings.append(
            f"Label files without exactly one image of their name are ignored: {listing(strays)}."
        )


def label_path(copy: Copy, suffix: str) -> Path:
    """Named like the copy, in the folder that its original's label file has."""
    return copy.label_file.with_name(copy.path.stem + suffix)


def split_lists(copies: list[Copy], line_of: Callable[[Copy], str]) -> Iterator[tuple[str, str]]:
    """Each split's name and list, unless the copies' folders already tell the splits apart."""
    places = {(copy.path.parent, copy.split) for copy in copies}
    if len(places) == len({folder for folder, _ in places}):
        return
    for split, name in enumerate(SPLITS):
        lines = [line_of(copy) + "\n" for copy in copies if copy.split == split]
        if lines:
            yield name, "".join(lines)
