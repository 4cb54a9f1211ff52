"""Whole images, with the labels that must go along with augmented copies of them."""

from pathlib import Path

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.data.copying.boxed import BoxedOriginals
from pba.data.copying.originals import Originals
from pba.data.copying.tabled import TabledOriginals
from pba.data.inputs import open_index
from pba.formats.box_columns import find_box_columns
from pba.formats.columns import find_columns
from pba.formats.folders import folder_described_by
from pba.formats.index import Rules
from pba.formats.layouts.boxes import coco, voc, yolo
from pba.formats.layouts.folder import Folder
from pba.formats.layouts.with_masks import meant_masks
from pba.formats.leftovers import unread_labels
from pba.formats.mask_folders import MaskPairs
from pba.formats.tables import Table, is_table
from pba.tasks.choice import wanted_by


def originals_of(config: DataConfig) -> Originals:
    """Nothing here needs to know the task, so labels of any kind, or none, are carried over."""
    path = Path(str(config.data)).expanduser()
    if not path.exists():
        raise PBAError(f"{config.data} does not exist. Give images, or a folder or CSV of them.")
    if path.is_dir():
        return _in_folder(path, config)
    if folder_described_by(path, _for_boxes(config)):
        return _boxed(config, [])
    tables = [Table(path, config.path_column)] if is_table(path) else []
    if _means_boxes(config, any(_lists_boxes(table, config) for table in tables)):
        return _boxed(config, tables)
    return TabledOriginals(path, config, None, [(table, None) for table in tables])


def _in_folder(path: Path, config: DataConfig) -> Originals:
    folder = Folder(path, config, Rules.LENIENT)
    masks = None if wanted_by(config.task).boxes else _masks_in(folder)
    tables = [table for table, _ in folder.label_files]
    if not masks:
        has_boxes = _has_box_files(Folder(path, _for_boxes(config)))
        if _means_boxes(config, has_boxes or any(_lists_boxes(table, config) for table in tables)):
            return _boxed(config, tables)
    originals = TabledOriginals(path, config, masks, folder.label_files)
    unread = unread_labels(folder, len(originals.files))
    if unread:
        warn(f"These may be labels, and the copies do not get them: {listing(unread)}.")
    return originals


def _for_boxes(config: DataConfig) -> DataConfig:
    """Boxes go along even where they may not be what is to be learned."""
    return config.updated(task="detection")


def _boxed(config: DataConfig, tables: list[Table]) -> Originals:
    return BoxedOriginals(open_index(_for_boxes(config), Rules.LENIENT), config, tables)


def _means_boxes(config: DataConfig, has_boxes: bool) -> bool:
    wanted = wanted_by(config.task)
    if wanted.boxes and not has_boxes:
        raise PBAError(f"--task is detection, but {config.data} has no boxes that can be read.")
    return has_boxes and (wanted.boxes or wanted.is_open)


def _lists_boxes(table: Table, config: DataConfig) -> bool:
    return bool(find_box_columns(table, config)) and find_columns(table, config).mask is None


def _masks_in(folder: Folder) -> MaskPairs | None:
    """Masks go along even where the folders are classes."""
    named = folder.mask_pairs
    if named.are_complete() and named.are_common() and not folder.config.masks:
        return named
    is_open = wanted_by(folder.config.task).is_open
    if named.are_common() and is_open:
        folder.config = folder.config.updated(task="segmentation")
    return meant_masks(folder) or (named if named.are_common() else None)


def _has_box_files(folder: Folder) -> bool:
    return coco.fits(folder) or yolo.fits(folder) or voc.fits(folder)
