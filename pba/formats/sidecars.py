"""What YOLO and VOC share: a sidecar, or label file of the same name, for each image."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.log import progress
from pba.core.questions import Question
from pba.core.wording import counted, listing
from pba.formats.box_table import ImageBoxes
from pba.formats.doubts import Doubt
from pba.formats.given_splits import Splits, splits_of
from pba.formats.index import SPLITS, Copy, Entry, Index, Sample, Skipped, collect
from pba.formats.mask_pairs import named_pairs
from pba.formats.matching import files_by_image, grouped
from pba.formats.options import ReadOptions
from pba.formats.tree import Tree, is_clutter

_MAX_BYTES = 64 * MEGABYTE
_SAMPLED = 20
_USUAL_BACKGROUNDS = 0.2  # of the images; more without a file were perhaps never labelled

# Gives the boxes of a label file from its text and its whole path.
Parser = Callable[[str, str], ImageBoxes]


class BadLabelFile(Exception):
    """The message is the reason, worded to follow the file's name."""


class Sidecars:
    """The files with one suffix that are named after images."""

    def __init__(self, tree: Tree, suffix: str, options: ReadOptions) -> None:
        self._tree = tree
        self._options = options
        self._files = tree.ending_in(suffix)
        self.by_image = files_by_image(tree.images(), self._files)

    def text(self, path: str) -> str:
        return read_text(Path(self._tree.whole(path)), "label file", _MAX_BYTES)

    def sampled_texts(self) -> list[str]:
        """The texts of some files that are not empty, from all over the folder."""
        paths = [paths[0] for paths in self.by_image.values()]
        stride = max(1, len(paths) // _SAMPLED)
        texts = []
        for path in [*paths[::stride], *paths] if stride > 1 else paths:
            with suppress(PBAError):
                text = self.text(path).strip()
                if text:
                    texts.append(text)
            if len(texts) == _SAMPLED:
                break
        return texts

    def usual_splits(self) -> Splits:
        """The splits of all images of the folders in which some have a label file."""
        tree = self._tree
        labelled = {os.path.dirname(image) for image in self.by_image}
        splits = splits_of(
            tree, [path for path in tree.images() if os.path.dirname(path) in labelled]
        )
        doubts = list(splits.doubts)
        masks = named_pairs(tree).masks
        for folder in tree.folders():
            count = sum(image not in masks for image in tree.loose_images(folder))
            if count and folder not in labelled:
                text = (
                    f"Ignored {counted(count, 'image')} in {tree.whole(folder)}, which has no "
                    "label files."
                )
                doubts.append(Doubt.warning(text))
        return splits._replace(doubts=doubts)

    def read(self, note: str, splits: Splits, parse: Parser) -> Index:
        """Index the images that have a split. `note` says what the files are."""
        explained = {*splits.explained, *chain.from_iterable(self.by_image.values())}
        folders = {os.path.dirname(paths[0]) for paths in self.by_image.values()}
        unexplained = [path for path in self._files if path not in explained]
        strays = [p for p in unexplained if os.path.dirname(p) in folders and not is_clutter(p)]
        doubts = [Doubt.note(note), *named_pairs(self._tree).left_out(), *splits.doubts]
        entries = chain(doubts, self._entries(splits.by_image, parse, strays))
        return collect(self._tree.root, entries, explained.union(strays))

    def _entries(self, splits: dict[str, int], parse: Parser, strays: list[str]) -> Iterator[Entry]:
        tree = self._tree
        # An image without a file gets the place where one would lie.
        neighbours = {os.path.dirname(image): paths[0] for image, paths in self.by_image.items()}
        with progress("Reading labels", len(splits)) as update:
            for done, (image, split) in enumerate(splits.items()):
                if done % 256 == 0:
                    update(done)
                paths = self.by_image.get(image, [])
                if len(paths) > 1:
                    raise PBAError(
                        f"In {tree.root}, {image} has several label files: {listing(paths)}. "
                        "Move all but one set of them out of the folder."
                    )
                path = paths[0] if paths else neighbours.get(os.path.dirname(image), image)
                try:
                    boxes = parse(self._readable_text(path) if paths else "", tree.whole(path))
                except BadLabelFile as error:
                    yield Skipped(tree.whole(path), str(error), split)
                else:
                    yield Sample(image, split, boxes=boxes)

        for images in grouped(splits, splits.__getitem__).values():
            backgrounds = [image for image in images if image not in self.by_image]
            yield from doubts_of_backgrounds(backgrounds, len(images), "label file", self._options)
        if strays:
            yield Doubt.warning(
                "Label files without exactly one image of their name are ignored: "
                f"{listing(strays)}."
            )

    def _readable_text(self, path: str) -> str:
        try:
            return self.text(path)
        except PBAError as error:
            if "too large" in str(error):
                limit = _MAX_BYTES // MEGABYTE
                raise BadLabelFile(f"it is too large: the limit is {limit} MB") from None
            raise BadLabelFile("it cannot be read as text") from None


def doubts_of_backgrounds(
    images: list[str], total: int, lacking: str, options: ReadOptions
) -> Iterator[Doubt]:
    """Images that nothing labels show no object, unless the labelling was never finished."""
    if not images:
        return
    finding = (
        f"{len(images):,} of {counted(total, 'image')} have no {lacking}, such as {images[0]}."
    )
    if len(images) <= max(3, _USUAL_BACKGROUNDS * total):
        yield Doubt.note(f"{finding} They are taken to show no object.")
    else:
        remedy = "If they are still unlabelled, leave them out."
        yield Doubt.note(Question(finding, remedy, "backgrounds").ask(options.assume))


def sidecar_path(copy: Copy, suffix: str) -> Path:
    """A path named like the copy, in the folder that its original's label file has."""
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
