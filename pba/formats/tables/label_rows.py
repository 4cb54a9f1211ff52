"""Tables with a row for each image: one that is given, or those that a folder holds."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.outputs import as_csv, mirrored
from pba.core.wording import listing
from pba.formats.doubts import Doubt, Topic
from pba.formats.given_splits import find_split_folders
from pba.formats.index import SPLITS, TRAIN, Copy, Entry, Index, Sample, Writer, collect
from pba.formats.labels import SEPARATOR
from pba.formats.matching import grouped
from pba.formats.options import ReadOptions
from pba.formats.sidecars import split_lists
from pba.formats.sources import Files
from pba.formats.split_names import split_in_name, split_in_path
from pba.formats.tables import box_rows
from pba.formats.tables.box_columns import find_box_columns
from pba.formats.tables.columns import find_columns
from pba.formats.tables.group_columns import find_group_columns
from pba.formats.tables.parsing import TABLE_SUFFIXES, Table
from pba.formats.tables.place_columns import place_columns, run_length_columns, run_length_error
from pba.formats.tables.rows import LabelTable, PathColumn, Row, checked_rows, rows_of
from pba.formats.tree import Tree


def read(tree: Tree, options: ReadOptions) -> Index | None:
    """Read the tables in a folder, one for each split, as Kaggle and Roboflow leave them."""
    tables = find_label_tables(tree, options)
    if not tables or not (options.to_copy or are_meant(tree, options)):
        return None
    doubts = list(find_split_folders(tree).doubts)
    for own in grouped(tables, lambda found: found.split).values():
        if len(own) > 1:
            text = f"Which file holds the labels: {_paths(own)}? Give that one as DATA."
            doubts.append(Doubt.question(text, Topic.LABELS))
    index = _index(tree.root, tables, options)
    doubts += [*index.doubts, Doubt.note(f"Labels are from {_paths(tables)}.")]
    explained = {tree.relative(found.table.path) for found in tables}
    return replace(index, doubts=doubts, explained=explained)


def read_file(path: Path, options: ReadOptions) -> Index:
    return _index(str(path.absolute().parent), [_opened(path, options)], options)


def list_images(path: Path, path_column: str | None) -> Files:
    """Each image that a row names, once, whatever the other cells hold."""
    rows = rows_of(_opened(path, ReadOptions(path_column=path_column)))
    return Files(str(path.absolute().parent), dict.fromkeys(row.image for row in rows if row.image))


def find_label_tables(tree: Tree, options: ReadOptions) -> list[LabelTable]:
    """The tables in the splits' folders and above them that label images which exist."""
    paths = tree.ending_in(*TABLE_SUFFIXES)
    if not paths:
        return []
    folders = [Path(folder) for folder in find_split_folders(tree).splits]
    found = []
    for path in sorted(map(Path, paths)):
        is_near = any(folder.is_relative_to(path.parent) for folder in folders)
        if not is_near or "submission" in path.name.lower():
            continue
        split = split_in_path(str(path.with_suffix(""))) or TRAIN
        try:
            table = _opened(Path(tree.root, path), options, split)
        except PBAError:
            continue  # some other table, such as a list of the classes
        if _labels_images(table):
            found.append(table)
    return found


def are_meant(tree: Tree, options: ReadOptions) -> bool:
    """Class folders are labels too. A table replaces them only where that was asked for."""
    if options.label_column or not (options.wanted.is_open or options.wanted.classes):
        return True
    folders = find_split_folders(tree).splits
    names = {Path(inner).name for folder in folders for inner in tree.filled_folders(folder)}
    # Folders such as images/ and train_images/ say nothing of what an image shows.
    classes = [name for name in names if not split_in_name(name) and "image" not in name.lower()]
    return len(classes) < 2


def _opened(path: Path, options: ReadOptions, split: int | None = None) -> LabelTable:
    table = Table(path, options.path_column)
    return LabelTable(table, find_columns(table, options), split)


def _labels_images(source: LabelTable) -> bool:
    table, columns, split = source
    images = PathColumn(table, columns.path)
    existing = sum(os.path.isfile(images.find(cells, split)) for cells in table.sample)
    has_labels = any(cells[column] for cells in table.sample for column in columns.labels)
    has_labels = has_labels or find_box_columns(table, None) is not None
    return (has_labels or columns.mask is not None) and 2 * existing > len(table.sample)


def _paths(tables: list[LabelTable]) -> str:
    return listing([str(found.table.path) for found in tables])


def _index(root: str, tables: list[LabelTable], options: ReadOptions) -> Index:
    index = box_rows.read(root, tables, options)
    if index:
        return index
    names = next(filter(None, map(_label_names, tables)), [])
    return collect(root, _entries(tables, names, options), writer=writer(tables), columns=names)


def _label_names(source: LabelTable) -> list[str]:
    return [source.table.header[column] for column in source.columns.labels]


def _entries(tables: list[LabelTable], names: list[str], options: ReadOptions) -> Iterator[Entry]:
    """`names` are the columns of labels, which the tables of all splits must have."""
    has_masks = any(found.columns.mask is not None for found in tables)
    for source in tables:
        table, columns, _ = source
        yield from box_rows.doubts_of_amounts(source, options)
        encoded = run_length_columns(table, [*columns.labels, *columns.unused])
        if (
            encoded
            and columns.mask is None
            and not options.label_column
            and not options.wanted.text
        ):
            yield Doubt.question(str(run_length_error(encoded[0])), Topic.LABELS)
        own = _label_names(source)
        labels = columns.labels
        if len(set(own)) < len(own):
            text = f"{table.path} has two columns of one name among {listing(own, 30)}. Rename one."
            yield Doubt.question(text, Topic.LABELS)
        elif set(own) == set(names):
            labels = [labels[own.index(name)] for name in dict.fromkeys(names)]
        elif not len(own) == len(names) == 1:
            yield Doubt.question(
                f"{table.path} has the labels {listing(own, 20)}, but another split has "
                f"{listing(names, 20)}. Give all the same columns.",
                Topic.LABELS,
            )
        groups = find_group_columns(table, columns.path, columns.labels, columns.unused, options)
        yield from groups.doubts
        unused = [column for column in columns.unused if column not in groups.columns]
        if unused:
            yield Doubt.warning(
                f"{table.path.name} has columns that go unused: {table.named(unused, 30)}. If one "
                "of them gives the split or the source, name it with --split-column or "
                "--group-column.",
                Topic.LABELS,
            )
        for row in checked_rows(source):
            if not isinstance(row, Row):
                yield row
                continue
            cells = [row.cells[column] for column in labels]
            label = SEPARATOR.join(cells) if any(cells) else None
            mask = row.mask if has_masks else None
            ties = groups.names(row.cells)
            yield Sample(row.image, row.split or TRAIN, label, row.group, mask, ties=ties)


def writer(tables: Sequence[LabelTable]) -> Writer:
    """Copies get one labels.csv, with their masks and with every row that their originals have."""
    places = []
    for source in tables:
        places += place_columns(source.table, _copied_columns(source), source.columns.path)
    return Writer(partial(_write, tables), place_columns=places)


def _copied_columns(source: LabelTable) -> list[int]:
    files = (source.columns.path, source.columns.mask)
    return [n for n, name in enumerate(source.table.header) if name and n not in files]


def _write(
    tables: Sequence[LabelTable], index: Index, copies: list[Copy]
) -> Iterator[tuple[Path, str]]:
    header: list[str] = []
    cells_of = defaultdict(list)
    for source in tables:
        names = {source.table.header[column]: column for column in _copied_columns(source)}
        implied = {}
        if source.split is not None and source.columns.split is None and names:
            implied["split"] = SPLITS[source.split]
        header = list(dict.fromkeys([*header, *names, *implied]))
        for row in rows_of(source):
            cells = {name: row.cells[column] for name, column in names.items()}
            cells_of[os.path.abspath(row.image)].append(implied | cells)
    if not header and not index.masks:
        return
    if not header:
        for name, text in split_lists(copies, lambda copy: copy.path.as_posix()):
            yield Path(f"{name}.txt"), text
    if "group" not in map(str.lower, header):
        header.append("group")  # so that an image's copies stay in one split

    rows = [["path", "mask", *header] if index.masks else ["path", *header]]
    for copy in copies:
        original = index.source.name(copy.row)
        files = [copy.path, copy.label_file] if index.masks else [copy.path]
        for given in cells_of.get(os.path.abspath(original), [{}]):
            cells = {"group": mirrored(original, index.source.root).as_posix(), **given}
            rows.append([*map(Path.as_posix, files), *(cells.get(name, "") for name in header)])
    yield Path("labels.csv"), as_csv(rows)
