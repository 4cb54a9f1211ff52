"""Images beside their masks, which are known by their names or else by what they look like."""

import os
import re
import shlex
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import counted, listing
from pba.formats.index import Rules
from pba.formats.layouts import with_label_files
from pba.formats.layouts.folder import Folder
from pba.formats.mask_folders import MaskPairs
from pba.formats.mask_twins import find_twins
from pba.tasks.choice import wanted_by

# Downloads often come with masks that number the objects, or that are for looking at.
_NOT_OF_CLASSES = re.compile("inst|object|colou?r|vis|overlay|panoptic", re.IGNORECASE)


def fits(folder: Folder) -> bool:
    return folder.remembered(meant_masks) is not None


def add_entries(folder: Folder) -> None:
    pairs = folder.remembered(meant_masks)
    assert pairs
    pairs.add_to(folder.builder, folder.files)


def meant_masks(folder: Folder) -> MaskPairs | None:
    config = folder.config
    wanted = wanted_by(config.task)
    named = folder.mask_pairs
    if (wanted.masks or wanted.is_open) and not folder.given:
        kinds = _kinds_of_mask(folder)
        if kinds and kinds != [named]:
            return _chosen(folder, kinds)
        _refuse_unmatched(folder)
    if not named.masks():
        return None
    if wanted.masks or config.masks:
        return named
    outer = named.outer_folders()
    if wanted.is_open and len(outer) == 1 and (named.lie_in_a_folder() or named.are_common()):
        return named
    if wanted.is_open and named.are_common():
        raise _masks_or_classes(folder, named)
    folder.builder.warnings.append(
        f"Left out {counted(len(named.masks()), 'mask')}, such as {named.example()}."
    )
    return None


def _kinds_of_mask(folder: Folder) -> list[MaskPairs]:
    named = folder.mask_pairs
    config = folder.config
    kinds = [named] if named.masks() else []
    is_told = bool(config.masks) or wanted_by(config.task).masks
    is_settled = config.class_level or config.label_column
    may_look = folder.rules is not Rules.RELEASE_2 and (is_told or not is_settled)
    if may_look and not named.are_complete():
        images = [path for path in folder.tree.images() if not named.is_mask(path)]
        kinds += find_twins(folder.tree, images, config.masks)
    if config.masks and not any(_are_called(kind, config.masks) for kind in kinds):
        raise PBAError(
            f"--masks is {config.masks!r}, but in {folder.tree.root} no files with that in their "
            "path are named after other images. Give another part of the masks' path, or list "
            "them in a CSV with the columns path and mask."
        )
    return kinds


def _are_called(kind: MaskPairs, text: str) -> bool:
    return all(text in path for path in kind.masks())


def _chosen(folder: Folder, kinds: list[MaskPairs]) -> MaskPairs | None:
    config = folder.config
    names = {kind: _telling_part(kind, kinds) for kind in kinds}
    if config.masks:
        likely = [kind for kind in kinds if _are_called(kind, config.masks)]
    else:
        likely = [kind for kind in kinds if not _NOT_OF_CLASSES.search(names[kind])] or kinds
    if len(likely) > 1:
        flags = " or ".join(f"--masks={shlex.quote(names[kind])}" for kind in likely)
        examples = listing([kind.example() for kind in likely])
        raise PBAError(
            f"{folder.tree.root} has several kinds of mask, such as {examples}. Which are to be "
            f"learned? Give {flags}."
        )
    others = [kind for kind in kinds if kind is not likely[0]]
    chosen = likely[0].without({path for kind in others for path in kind.masks()})
    if not config.masks and not wanted_by(config.task).masks:
        if with_label_files.fits(folder):
            return None  # the table says what is to be learned
        if not chosen.are_named_as_masks():
            raise PBAError(
                f"In {folder.tree.root}, some images look like the masks of others, such as "
                f"{chosen.example()}. Give --task segmentation to learn them as masks, or --task "
                "classification to take every folder for a class."
            )
        if likely[0] is folder.mask_pairs and len(chosen.outer_folders()) > 1:
            raise _masks_or_classes(folder, chosen)
    note = f"The masks are such as {chosen.example()}."
    if others:
        left_out = listing([names[kind] for kind in others])
        note += f" Other kinds are left out, unless --masks names one: {left_out}."
    folder.builder.notes.append(note)
    return chosen


def _telling_part(kind: MaskPairs, kinds: list[MaskPairs]) -> str:
    """A text that the paths of these masks have, and no other mask's or image's."""
    masks = kind.masks()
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
    others = [
        *kind.images(),
        *(path for each in kinds if each is not kind for path in each.masks()),
    ]
    for part in parts:
        if part and _are_called(kind, part) and not any(part in path for path in others):
            return part
    return ending


def _masks_or_classes(folder: Folder, pairs: MaskPairs) -> PBAError:
    return PBAError(
        f"{folder.tree.root} has masks, such as {pairs.example()}, and also folders that may be "
        f"classes: {listing(pairs.outer_folders())}. Give --task segmentation to learn the masks, "
        "or --task classification to leave them out."
    )


def _refuse_unmatched(folder: Folder) -> None:
    unmatched = folder.mask_pairs.unmatched()
    if unmatched and not folder.config.has_own_task:
        mask, image = unmatched
        raise PBAError(
            f"In {folder.tree.root}, no mask has the name of an image: compare {mask} with "
            f"{image}. Name them alike, or list them in a CSV with the columns path and mask."
        )


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071  (characters are meant)
