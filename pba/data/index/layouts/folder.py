"""What a layout is, and the folder that it is given to read."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pba.config.settings import DataConfig
from pba.data.index.entries import TRAIN, IndexBuilder, source_of_copy
from pba.data.index.label_files import LabelFile, find_label_files
from pba.data.index.mask_folders import MaskPairs
from pba.data.index.sources import Files
from pba.data.index.split_folders import find_split_folders, unwrap
from pba.data.index.tree import Tree


class Folder:
    """A folder that is being indexed: what it holds, and the entries collected so far."""

    def __init__(self, root: Path, config: DataConfig) -> None:
        self.config = config
        self.tree = Tree(root)
        self.builder = IndexBuilder()
        self.files = Files(self.tree.root)
        self.mask_pairs = MaskPairs(self.tree)
        self.top = unwrap(self.tree)

    @cached_property
    def split_folders(self) -> dict[str, int]:
        """Each folder with its split. Without split folders, the top one is for training."""
        found = find_split_folders(self.tree, self.top, self.builder)
        return found or {self.top: TRAIN}

    @cached_property
    def label_files(self) -> list[LabelFile]:
        return find_label_files(self.tree, [self.top, *self.split_folders], self.config)

    def add_image(self, path: str, label: str | None, split: int = TRAIN) -> None:
        """`path` is relative to the root. The mask of another image is left out."""
        if not self.mask_pairs.is_mask(path):
            self.files.append(path)
            self.builder.add(label, split, source_of_copy(path))


class Layout(NamedTuple):
    fits: Callable[[Folder], bool]  # may warn, or raise if the folder could mean two things
    add_entries: Callable[[Folder], None]
