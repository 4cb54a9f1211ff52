"""Images beside their masks: images/ and masks/, or NAME and NAME_mask."""

from pba.data.index.layouts.folder import Folder


def fits(folder: Folder) -> bool:
    return folder.mask_pairs.are_meant(folder.config.task, folder.builder)


def add_entries(folder: Folder) -> None:
    folder.mask_pairs.add_to(folder.builder, folder.files)
