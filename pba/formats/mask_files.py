"""Images beside their masks, which are known by their names or else by what they look like."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import counted, listing
from pba.formats.doubts import Doubt
from pba.formats.given_splits import splits_of
from pba.formats.index import TRAIN, Entry, Index, Sample, Skipped, collect
from pba.formats.mask_pairs import MaskPairs, lies_among_masks, named_pairs, split_of
from pba.formats.mask_search import find_masks_by_content
from pba.formats.options import ReadOptions, Wanted
from pba.formats.tables import label_rows
from pba.formats.tree import Tree

# Downloads often come with masks that number the objects, or that are for looking at.
_NOT_OF_CLASSES = re.compile("inst|object|colou?r|vis|overlay|panoptic", re.IGNORECASE)


def read(tree: Tree, options: ReadOptions) -> Index | None:
    named = named_pairs(tree)
    wanted = options.wanted
    if options.to_copy and wanted.boxes:
        return None
    # Masks go along with copies even where the folders are classes.
    go_along = options.to_copy and named.are_common()
    if go_along and wanted.is_open:
        wanted = Wanted(masks=True)
        options = replace(options, wanted=wanted)

    if wanted.masks or wanted.is_open:
        kinds = _kinds_of_mask(tree, options, named)
        if kinds and kinds != [named]:
            return _read_one_kind(tree, options, kinds, named)
        unmatched = named.unmatched()
        if unmatched and not options.has_own_task:
            raise PBAError(
                f"In {tree.root}, no mask has the name of an image: compare {unmatched[0]} with "
                f"{unmatched[1]}. Name them alike, or list them in a CSV with the columns path "
                "and mask."
            )
    if not named.masks:
        return None
    if wanted.masks or options.masks or go_along:
        return _index(tree, options, named)
    if wanted.is_open and named.are_common():
        _ask_if_classes(tree, named)
        return _index(tree, options, named)
    if wanted.is_open and len(named.outer_folders()) == 1 and lies_among_masks(named.first()[1]):
        return _index(tree, options, named)
    return None


def _kinds_of_mask(tree: Tree, options: ReadOptions, named: MaskPairs) -> list[MaskPairs]:
    kinds = [named] if named.masks else []
    may_look = options.masks or options.wanted.masks or not options.names_labels
    may_have_others = 2 * len(named.strays) > len(named.masks) or not _are_called(
        named, options.masks or ""
    )
    if may_look and (may_have_others or not named.are_complete()):
        images = [path for path in tree.images() if path not in named.masks]
        kinds += find_masks_by_content(tree, images, options.masks)
    if options.masks and not any(_are_called(kind, options.masks) for kind in kinds):
        raise PBAError(
            f"--masks is {options.masks!r}, but in {tree.root} no files with that in their "
            "path are named after other images. Give another part of the masks' path, or list "
            "them in a CSV with the columns path and mask."
        )
    return kinds


def _read_one_kind(
    tree: Tree, options: ReadOptions, kinds: list[MaskPairs], named: MaskPairs
) -> Index | None:
    names = {kind: _telling_part(kind, kinds) for kind in kinds}
    if options.masks:
        likely = [kind for kind in kinds if _are_called(kind, options.masks)]
    else:
        likely = [kind for kind in kinds if not _NOT_OF_CLASSES.search(names[kind])] or kinds
    if len(likely) > 1:
        flags = " or ".join(f"--masks={shlex.quote(names[kind])}" for kind in likely)
        examples = listing([kind.example() for kind in likely])
        raise PBAError(
            f"{tree.root} has several kinds of mask, such as {examples}. Which are to be "
            f"learned? Give {flags}."
        )
    others = [kind for kind in kinds if kind is not likely[0]]
    chosen = likely[0].without({path for kind in others for path in kind.masks})
    if not options.masks and not options.wanted.masks:
        if label_rows.find_label_tables(tree, options) and label_rows.are_meant(tree, options):
            return None
        if not chosen.are_named_as_masks():
            raise PBAError(
                f"In {tree.root}, some images look like the masks of others, such as "
                f"{chosen.example()}. Give --task segmentation to learn them as masks, or --task "
                "classification to take every folder for a class."
            )
        if likely[0] is named:
            _ask_if_classes(tree, chosen)
    note = f"The masks are such as {chosen.example()}."
    if others:
        left_out = listing([names[kind] for kind in others])
        note += f" Other kinds are left out, unless --masks names one: {left_out}."
    return _index(tree, options, chosen, [Doubt.note(note)])


def _are_called(kind: MaskPairs, text: str) -> bool:
    return all(text in path for path in kind.masks)


def _telling_part(kind: MaskPairs, kinds: list[MaskPairs]) -> str:
    """A text that the paths of these masks have, and no other mask's or image's."""
    masks = sorted(kind.masks)
    names = [os.path.basename(path) for path in masks]
    ending = _shared_start([name[::-1] for name in names])[::-1]
    folders = Path(masks[0]).parts[:-1]
    parts = [
        *reversed(folders),
        os.path.splitext(ending)[0].lstrip("-_. "),
        _shared_start(names),
        ending,
        *(name + os.sep for name in folders),
        *(word for name in folders for word in re.split(r"[-_. ]", name)),
        _shared_start(masks),
    ]
    others = [*kind.masks_of, *(path for each in kinds if each is not kind for path in each.masks)]
    for part in parts:
        if part and _are_called(kind, part) and not any(part in path for path in others):
            return part
    return ending


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071  (characters are meant)


def _ask_if_classes(tree: Tree, pairs: MaskPairs) -> None:
    folders = pairs.outer_folders()
    if len(folders) > 1:
        raise PBAError(
            f"{tree.root} has masks, such as {pairs.example()}, and also folders that may be "
            f"classes: {listing(folders)}. Give --task segmentation to learn the masks, "
            "or --task classification to leave them out."
        )


def _index(
    tree: Tree, options: ReadOptions, pairs: MaskPairs, notes: Sequence[Doubt] = ()
) -> Index:
    """Copies get the cells of any table of labels too. Otherwise only one of masks is expected."""
    splits = splits_of(tree, list(pairs.masks_of))
    tables = label_rows.find_label_tables(tree, options)
    if not options.to_copy:
        tables = [found for found in tables if found.columns.mask is not None]
    explained = {*splits.explained, *(tree.relative(found.table.path) for found in tables)}
    entries = chain(notes, splits.doubts, _entries(tree, pairs, splits.by_image))
    return collect(tree.root, entries, explained, label_rows.writer(tables))


def _entries(tree: Tree, pairs: MaskPairs, splits: dict[str, int]) -> Iterator[Entry]:
    splits_with_masks = set(map(split_of, pairs.masks_of))
    # Lists may leave out images, and so excuse them from having a mask.
    has_lists = any(split_of(image) is None and splits.get(image) for image in pairs.masks_of)
    uses = Counter(masks[0] for masks in pairs.masks_of.values())
    unlabelled: Counter[str] = Counter()
    for image in pairs.images:
        masks = pairs.masks_of.get(image, [])
        if split_of(image) not in splits_with_masks or (has_lists and not masks):
            unlabelled[os.path.dirname(tree.whole(image))] += 1
        elif not masks:
            yield Skipped(tree.whole(image), "it has no mask", split_of(image) or TRAIN)
        elif len(masks) > 1 or uses[masks[0]] > 1:
            reason = f"it is unclear whose mask {listing(masks)} is; keep one of each"
            yield Skipped(tree.whole(image), reason, split_of(image) or TRAIN)
        elif image in splits:
            yield Sample(image, splits[image], mask=masks[0])
    for folder, count in unlabelled.items():
        yield Doubt.warning(f"Ignored {counted(count, 'image')} in {folder}, which has no masks.")
    if pairs.strays:
        yield Doubt.warning(f"Masks without an image are ignored: {listing(pairs.strays)}.")
