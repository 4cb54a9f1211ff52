"""Augmented copies, which are known by their names and must stay in one split."""

import os
import re
from dataclasses import replace

from pba.formats.index import NO_GROUP, Index, source_of_copy
from pba.formats.sources import Files

_ENDING = re.compile(r"(_aug\d+)+(\.\w+)*$")  # as `pba apply` writes it


def with_copies_grouped(index: Index) -> Index:
    """With their original, if that is there too. Groups that a table gives stay as they are."""
    files = index.source
    if not isinstance(files, Files) or not (files.mention("_aug") or files.mention(".rf.")):
        return index
    groups = index.groups.copy()
    first_free = groups.max() + 1
    firsts: dict[str, int] = {}
    apart = []
    for row in range(len(files)):
        path = files.name(row)
        source, endings = _ENDING.subn("", path)
        if not endings:
            source = source_of_copy(path) or os.path.splitext(path)[0]
        first = firsts.setdefault(source, row)
        if first == row:
            continue
        is_copy = endings or source_of_copy(path) or _ENDING.search(files.name(first))
        if is_copy and index.splits[first] != index.splits[row]:
            apart.append((first, row))
        elif is_copy and groups[row] == NO_GROUP:
            if groups[first] == NO_GROUP:
                groups[first] = first_free + first
            groups[row] = groups[first]
    warnings = list(index.warnings)
    if apart:
        one, other = map(files.name, apart[0])
        warnings.append(
            "By their names, copies of one image lie in different splits, which flatters the "
            f"scores ({len(apart):,} in all): {one} and {other}."
        )
    return replace(index, groups=groups, warnings=warnings)
