"""Config files: flat YAML whose keys are the flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, check_version, read_text, write_atomically
from pba.core.settings import SETTINGS, BadSetting, DataConfig, check_setting
from pba.core.wording import brief, suggest

FORMAT = "pba-config"
VERSION = 1
_MAX_EVENTS = 10_000
_NULLS = ("", "~", "null", "Null", "NULL")


def read_config(path: Path, kind: type[DataConfig]) -> dict[str, Any]:
    """The file's settings that `kind` has, so that one file can serve every command."""
    document = _flat_mapping(read_text(path, "config", MEGABYTE), path)
    version = document.pop("version", VERSION)
    header = {"format": document.pop("format", FORMAT), "version": _as_number(version)}
    check_version(header, FORMAT, VERSION, path)
    for key, value in document.items():
        if key not in SETTINGS:
            raise PBAError(f"{path}: unknown setting {brief(key)}. {suggest(key, SETTINGS)}")
        try:
            check_setting(key, value)
        except BadSetting as error:
            raise PBAError(f"{path}: {key} {error.complaint}") from None
    return {key: value for key, value in document.items() if key in kind.model_fields}


def write_config(path: Path, settings: Mapping[str, Any]) -> None:
    document = {"format": FORMAT, "version": VERSION, **settings}
    write_atomically(path, yaml.safe_dump(document, sort_keys=False, allow_unicode=True))


def _as_number(value: Any) -> Any:
    try:
        return float(value) if "." in str(value) else int(value)
    except (TypeError, ValueError):
        return value


def _flat_mapping(text: str, path: Path) -> dict[str, Any]:
    """Leaves every scalar as text for the setting's own type: YAML 1.1 misreads 5e-4 and 010."""
    try:
        _check_shape(text, path)
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", error)
        where = f", line {mark.line + 1}" if mark else ""
        raise PBAError(f"{path}{where} is not valid YAML: {problem}.") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise PBAError(f"{path} must hold lines such as 'epochs: 100'.")
    document: dict[str, Any] = {}
    for key_node, node in root.value:
        key = str(key_node.value).strip().lower().replace("-", "_")
        if key in document:
            raise PBAError(f"{path} sets {key} twice. Remove one.")
        if isinstance(node, yaml.ScalarNode):
            document[key] = None if node.value in _NULLS and not node.style else node.value
        elif all(isinstance(item, yaml.ScalarNode) for item in node.value):
            document[key] = [item.value for item in node.value]
        else:
            raise PBAError(f"{path}: {brief(key)} is nested. Write each setting at the top level.")
    return document


def _check_shape(text: str, path: Path) -> None:
    """Refuse deep nesting and alias blow-ups while reading, before anything is built of them."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > 2 or count > _MAX_EVENTS or (depth > 1 and isinstance(event, yaml.AliasEvent)):
            raise PBAError(
                f"{path} is nested, aliased or long beyond what a config needs. "
                "Write one 'setting: value' a line."
            )
