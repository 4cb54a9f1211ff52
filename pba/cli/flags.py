"""Flags generated from the settings' dataclasses."""

import argparse
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pba.core import values
from pba.core.errors import PBAError
from pba.core.settings import DataConfig, flag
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


def checked(parse: values.Parser) -> values.Parser:
    """Adapt a setting's parser for argparse."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"cannot be {text!r}. {error}".rstrip(".")) from None

    return convert


def add_settings(parser: argparse.ArgumentParser, kind: type[DataConfig]) -> None:
    for entry in fields(kind):
        add_setting(parser.add_argument, entry)


def add_setting(add: Callable[..., Any], entry: Field[Any]) -> None:
    parse = entry.metadata["parse"]
    about = entry.metadata["about"]
    default = entry.metadata["default"]
    if default not in (None, False, ()) or entry.name == "seed":
        about += f" (default: {default})"
    if entry.name == "data":
        add("data", nargs="?", metavar="DATA", help=about)
        add("--config", metavar="FILE", help="YAML settings; flags beat them")
    elif parse is values.switch:
        add(flag(entry.name), action=argparse.BooleanOptionalAction, help=about)
    elif parse is values.codes:
        add(flag(entry.name), action="append", metavar="MODULE:NAME", help=about)
    elif parse in (values.names, values.texts):
        add(flag(entry.name), nargs="+", action="extend", metavar="NAME", help=about)
    else:
        add(flag(entry.name), metavar=entry.name.split("_")[-1].upper(), help=about)


def config_from(arguments: argparse.Namespace, kind: type[Config]) -> Config:
    from pba.core.config_file import read_config

    settings = read_config(Path(arguments.config).expanduser(), kind) if arguments.config else {}
    for entry in fields(kind):
        value = getattr(arguments, entry.name)
        if value is not None:
            settings[entry.name] = value
    return kind(**settings)
