"""The names that people give to their splits."""

import re
from functools import lru_cache
from pathlib import Path

from pba.formats.index import TEST, TRAIN, VAL

_ALIASES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
_FILLERS = "(?:sets?|data|dataset|splits?|files?|folder|images?|imgs?|samples?|dir)"
_GLUED = re.compile(f"(?<![a-z])({'|'.join(_ALIASES)})({_FILLERS}|annot|masks?|labels?)(?![a-z])")


def split_named(name: str) -> int | None:
    """The split of a name that says nothing else, such as Valid or training_set."""
    found = split_in_name(name)
    return found[0] if found and not found[1] else None


@lru_cache(maxsize=4096)
def split_in_name(name: str) -> tuple[int, str] | None:
    """The split that a name mentions, and what else it says: seg_train gives (TRAIN, "seg")."""
    splits = [_ALIASES[word] for word in words_of(name) if word in _ALIASES]
    return (splits[0], " ".join(other_words(name))) if len(splits) == 1 else None


@lru_cache(maxsize=4096)
def split_in_path(path: str) -> int | None:
    """The split that the innermost part of a relative path names.

    Give an image's folder, since its own name never counts, or a label file without its suffix.
    """
    for name in reversed(Path(path).parts):
        found = split_in_name(name)
        if found:
            return found[0]
    return None


def other_words(name: str) -> list[str]:
    """The words of a name but for those of a split, and fillers such as "images"."""
    return [w for w in words_of(name) if w not in _ALIASES and not re.fullmatch(_FILLERS, w)]


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+|\d+", _GLUED.sub(r"\1 \2", spaced))
