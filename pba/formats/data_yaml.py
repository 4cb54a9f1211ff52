"""YOLO's data.yaml: the names of the classes, and where the splits' images are."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.formats.index import canonical
from pba.formats.split_names import split_in_path, split_named

YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class DataYaml:
    path: Path
    names: dict[int, str]
    entries: list[tuple[int, str]]  # a split, and a folder or a list of its images, as written
    base: str  # its `path`
    has_keypoints: bool

    def _located(self, entry: str) -> Path | None:
        """The paths in a download lead to where its maker had it. So folders are dropped from
        the front until what is left lies beside this file.
        """
        folder = self.path.absolute().parent
        entry = entry.replace("\\", "/")
        steps = [step for step in entry.split("/") if step not in ("", ".", "..")]
        beside = [folder.joinpath(*steps[first:]) for first in range(len(steps))]
        as_written = folder / self.base / entry
        # What is left must still name the split, if the entry did.
        names_split = split_in_path(entry) is not None
        shortened = [
            path
            for path in beside[1:]
            if not names_split or split_in_path(str(path.relative_to(folder))) is not None
        ]
        candidates = [*beside[:1], as_written, *shortened]
        if ".." not in entry:
            candidates.insert(0, as_written)
        return next(
            (Path(os.path.abspath(path)) for path in candidates if os.path.exists(path)), None
        )

    def places(self) -> list[tuple[int, str, Path | None]]:
        """Each entry with its place, or with None if only a folder around another's was found."""
        found = [(split, entry, self._located(entry)) for split, entry in self.entries]
        places = []
        for split, entry, place in found:
            others = [other for own, _, other in found if other and own != split]
            is_around = any(place in other.parents for other in others)
            places.append((split, entry, None if is_around else place))
        return places

    def root(self) -> Path:
        """The folder that holds all of its images and their labels."""
        folder = self.path.absolute().parent
        places = [place for _, _, place in self.places() if place]
        if all(place.is_relative_to(folder) for place in places):
            return folder
        tops = []
        for place in places:
            images = [step for step in (place, *place.parents) if step.name == "images"]
            tops.append(images[0].parent if images else place.parent)
        return Path(os.path.commonpath(tops))


def read_data_yaml(path: Path) -> DataYaml | None:
    """Parse a data.yaml, or return None if it is some other YAML file."""
    text = read_text(path, "data.yaml", MEGABYTE)
    if not re.search(r"(?i)\b(names|nc)\b", text):
        return None
    try:
        # Every scalar stays text: YAML 1.1 takes a class called no for false.
        document = next(yaml.load_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split())[:200]
        raise PBAError(f"{path} is not valid YAML: {problem}. Mend it.") from None
    if not isinstance(document, dict):
        return None
    document = {key.lower(): value for key, value in document.items()}
    if "names" not in document and "nc" not in document:
        return None
    entries = []
    for key, value in document.items():
        split = split_named(key)
        for entry in value if isinstance(value, list) else [value]:
            if split is not None and isinstance(entry, str) and entry not in ("", "null", "~"):
                entries.append((split, entry))
    base = document.get("path")
    base = base if isinstance(base, str) else ""
    names = _names(document.get("names") or [], path)
    return DataYaml(path, names, sorted(entries), base, "kpt_shape" in document)


def _names(given: Any, path: Path) -> dict[int, str]:
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    names = {}
    for number, name in pairs:
        if isinstance(given, str) or not isinstance(name, str) or not str(number).isdecimal():
            raise PBAError(f"In {path}, names must be a list, or lines such as '0: cat'. Mend it.")
        names[int(number)] = canonical(name.strip())
    return names
