"""Whole images, with the labels that must go along with augmented copies of them."""

from dataclasses import replace
from pathlib import Path

from pba.config.settings import DataConfig
from pba.data.copying.boxed import BoxedOriginals
from pba.data.copying.originals import Originals
from pba.data.copying.tabled import TabledOriginals
from pba.data.index import open_index
from pba.data.index.box_columns import find_box_columns
from pba.data.index.entries import Rules
from pba.data.index.folders import folder_described_by
from pba.data.index.layouts.boxes import coco, voc, yolo
from pba.data.index.layouts.folder import Folder
from pba.data.index.layouts.with_masks import meant_masks
from pba.data.index.leftovers import unread_labels
from pba.data.index.mask_folders import MaskPairs
from pba.data.index.tables import Table, is_table
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.system.console import warn
from pba.tasks.choice import wanted_by


def originals_of(config: DataConfig) -> Originals:
    """Nothing here needs to know the task, so labels of any kind, or none, are carried over."""
    path = Path(str(config.data)).expanduser()
    if not path.exists():
        raise PBAError(f"{config.data} does not exist. Give images, or a folder or CSV of them.")
    wanted = wanted_by(config.task)
    may_have_boxes = wanted.is_open or wanted.boxes
    as_boxes = replace(config, task="detection")
    tables: list[tuple[Table, int | None]]
    if path.is_dir():
        folder = Folder(path, config, Rules.LENIENT)
        masks = None if wanted.boxes else _masks_in(folder)
        tables = [(each.table, each.split) for each in folder.label_files]
        if may_have_boxes and not masks and _has_box_files(Folder(path, as_boxes)):
            return BoxedOriginals(open_index(as_boxes, Rules.LENIENT), config)
        unread = unread_labels(folder, sum(1 for _ in folder.tree.images()))
    elif folder_described_by(path, as_boxes):
        return BoxedOriginals(open_index(as_boxes), config)
    else:
        masks = None
        unread = []
        tables = [(Table(path, config.path_column), None)] if is_table(path) else []
    if may_have_boxes and not masks and any(find_box_columns(table, config) for table, _ in tables):
        return BoxedOriginals(open_index(as_boxes, Rules.LENIENT), config)
    if wanted.boxes:
        raise PBAError(f"--task is detection, but {path} has no boxes that can be read.")
    originals = TabledOriginals(path, config, masks, tables)
    if unread:
        warn(f"These may be labels, and the copies do not get them: {listing(unread)}.")
    return originals


def _masks_in(folder: Folder) -> MaskPairs | None:
    """Masks go along even where the folders are classes."""
    named = folder.mask_pairs
    if named.are_complete() and named.are_common() and not folder.config.masks:
        return named
    is_open = wanted_by(folder.config.task).is_open
    if named.are_common() and is_open:
        folder.config = replace(folder.config, task="segmentation")
    return meant_masks(folder) or (named if named.are_common() else None)


def _has_box_files(folder: Folder) -> bool:
    return coco.fits(folder) or yolo.fits(folder) or voc.fits(folder)
