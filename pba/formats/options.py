"""What the user has said about their files, which is all that a reader knows of the settings."""

from dataclasses import dataclass
from typing import NamedTuple


class Wanted(NamedTuple):
    """The kind of labels that a task learns from, and so where readers look for them."""

    masks: bool = False
    boxes: bool = False
    tags: bool = False
    amounts: bool = False
    text: bool = False  # and so a cell is never taken apart
    classes: bool = False  # and so folders will do
    columns: tuple[str, ...] = ()  # of a table, which are preferred to the others
    is_open: bool = False  # no built-in task was named


ANY_LABELS = Wanted(is_open=True)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    wanted: Wanted = ANY_LABELS
    has_own_task: bool = False
    # The labels are to go along with copies of the images, whether or not they would be learned.
    to_copy: bool = False
    # The flags of these names:
    class_level: int | None = None
    masks: str | None = None
    path_column: str | None = None
    label_column: tuple[str, ...] = ()
    split_column: str | None = None
    group_column: str | None = None
    box_format: str | None = None
    tag_separator: str | None = None
    assume: tuple[str, ...] = ()

    @property
    def names_task(self) -> bool:
        return self.has_own_task or not self.wanted.is_open

    @property
    def names_labels(self) -> bool:
        """Whether a flag points to a table's columns or to class folders."""
        return bool(self.label_column or self.class_level)

    def accepts_boxes(self, may_be_classes: bool = False) -> bool:
        """Whether files of boxes are the labels that are meant, or go along with copies."""
        if not self.wanted.is_open:
            return self.wanted.boxes
        return self.to_copy or not (self.names_labels or may_be_classes)
