"""What a layout is, and the folder that it is given to read."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pba.core.settings import DataConfig
from pba.core.wording import counted
from pba.formats.index import TRAIN, IndexBuilder, Rules, source_of_copy
from pba.formats.label_files import LabelFile, find_label_files
from pba.formats.mask_folders import named_pairs
from pba.formats.namesakes import files_by_image
from pba.formats.sources import Files
from pba.formats.split_folders import find_split_folders, unwrap
from pba.formats.tree import Tree
from pba.tasks.choice import wanted_by

Found = TypeVar("Found")
# What lies among images without labelling them: notes, checksums, and what cameras, editors and
# map programs add to each.
_CLUTTER = re.compile(
    r"^(readme|licen[cs]e|attribution|citation|credits|changelog|copying|notice|thumbs\.db"
    r"|desktop\.ini|(md5|sha\d*)sums?|checksums?)"
    r"|\.(md|pdf|html?|py|ipynb|sh|log|cache|md5|sha\d*|xmp|aae|pp3|dop|thm|aux\.xml|[tjp][fg]w|wld"
    r"|prj|ovr|mov|mp4|arw|cr[23]|dng|nef|raf|orf|rw2|psd)$",
    re.IGNORECASE,
)


class Folder:
    """A folder that is being indexed: what it holds, and the entries collected so far."""

    def __init__(
        self, root: Path, config: DataConfig, rules: Rules = Rules.USUAL, given: Path | None = None
    ) -> None:
        self.config = config
        self.given = given  # the label file that was named as DATA, if one was
        self.rules = rules
        self._remembered: dict[Any, Any] = {}
        self.tree = Tree(root)
        self.builder = IndexBuilder(rules)
        self.explained = self.builder.explained
        self.files = Files(self.tree.root)
        self.mask_pairs = named_pairs(self.tree)
        self.top = unwrap(self.tree)

    @cached_property
    def split_folders(self) -> dict[str, int]:
        """Each folder with its split. Without split folders, the top one is for training."""
        found = find_split_folders(self.tree, self.top, self.builder)
        return found or {self.top: TRAIN}

    @cached_property
    def label_files(self) -> list[LabelFile]:
        return find_label_files(self.tree, [self.top, *self.split_folders], self.config)

    def remembered(self, find: Callable[["Folder"], Found]) -> Found:
        """What a layout found out in `fits`, for it to use again in `add_entries`."""
        if find not in self._remembered:
            self._remembered[find] = find(self)
        return self._remembered[find]

    def files_by_image(self, suffix: str) -> dict[str, list[str]]:
        if suffix not in self._remembered:
            self._remembered[suffix] = files_by_image(self.tree, self.tree.ending_in(suffix))
        return self._remembered[suffix]

    def may_have_boxes(self, is_doubtful: bool = False) -> bool:
        """Whether boxes would be the labels that are meant. Doubtful ones must be asked for."""
        wanted = wanted_by(self.config.task)
        if wanted.boxes or self.given:
            return True
        is_settled = not wanted.is_open or self.config.label_column or self.config.class_level
        return not is_settled and not is_doubtful and self.rules is not Rules.RELEASE_2

    @staticmethod
    def is_clutter(path: str) -> bool:
        return bool(_CLUTTER.search(os.path.basename(path)))

    def warn_of_unlabelled_folders(self, labelled_images: Iterable[str]) -> None:
        labelled = {os.path.dirname(image) for image in labelled_images}
        for folder in self.tree.folders():
            paths = (os.path.join(folder, name) for name in self.tree.contents(folder).images)
            count = sum(not self.mask_pairs.is_mask(path) for path in paths)
            if count and folder not in labelled:
                self.builder.warnings.append(
                    f"Ignored {counted(count, 'image')} in {self.tree.whole(folder)}, which has "
                    "no label files."
                )

    def add_image(self, path: str, label: str | None, split: int = TRAIN) -> None:
        """`path` is relative to the root. The mask of another image is left out."""
        if not self.mask_pairs.is_mask(path):
            self.files.append(path)
            self.builder.add(label, split, source_of_copy(path))


class Layout(NamedTuple):
    fits: Callable[[Folder], bool]  # may warn, or raise if the folder could mean two things
    add_entries: Callable[[Folder], None]
