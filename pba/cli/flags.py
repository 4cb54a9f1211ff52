"""Flags generated from the settings."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import TypeAdapter, ValidationError

from pba.core.errors import PBAError
from pba.core.settings import SETTINGS, DataConfig, Role, flag, has_role, remedy_in
from pba.core.wording import suggest

Config = TypeVar("Config", bound=DataConfig)


class Parser(argparse.ArgumentParser):
    """Fails with one line, and suggests the flag that was meant."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise PBAError(f"{message}. See `{self.prog} --help`.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            word = unknown[0].partition("=")[0]
            hint = suggest(word, self._option_string_actions) if word.startswith("-") else ""
            if not hint.startswith("Did"):
                hint = f"See `{self.prog} --help`."
            raise PBAError(f"`{self.prog}` does not take {word}. {hint}")
        return parsed, unknown


def checked(kind: Any) -> Callable[[str], Any]:
    """One of the settings' types, for a flag that is no setting."""

    def convert(text: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(text)
        except ValidationError as error:
            complaint = f"cannot be {text!r}. {remedy_in(error)}"
            raise argparse.ArgumentTypeError(complaint.rstrip(".")) from None

    return convert


def add_settings(parser: argparse.ArgumentParser, kind: type[DataConfig]) -> None:
    for name in kind.model_fields:
        add_setting(parser.add_argument, name)


def add_setting(add: Callable[..., Any], name: str) -> None:
    about = str(SETTINGS[name].description)
    default = SETTINGS[name].default
    if name == "data":
        add("data", nargs="?", metavar="DATA", help=about)
        add("--config", metavar="FILE", help="YAML settings; flags beat them")
    elif default is False:
        add(flag(name), action=argparse.BooleanOptionalAction, help=about)
    elif has_role(name, Role.CODE):
        add(flag(name), action="append", metavar="MODULE:NAME", help=about)
    elif default == ():
        add(flag(name), nargs="+", action="extend", metavar="NAME", help=about)
    else:
        if default is not None:
            about += f" (default: {default})"
        add(flag(name), metavar=name.split("_")[-1].upper(), help=about)


def config_from(arguments: argparse.Namespace, kind: type[Config]) -> Config:
    from pba.core.config_file import read_config

    settings = read_config(Path(arguments.config).expanduser(), kind) if arguments.config else {}
    for name in kind.model_fields:
        value = getattr(arguments, name)
        if value is not None:
            settings[name] = value
    return kind(**settings)
