"""The `pba` command."""

import os
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import pba
from pba.cli.flags import Parser, add_settings, checked, config_from
from pba.config import values
from pba.config.settings import CompareConfig, DataConfig, SearchConfig, TrainConfig
from pba.console import say, warn
from pba.errors import PBAError, with_advice
from pba.signals import raise_on_signals

INTERRUPTED = 130
_SCHEDULE = "a schedule file, a run folder, an original PBA log or a policy name"


def build_parser() -> Parser:
    parser = Parser(
        prog="pba", description="Find the augmentation schedule that suits your images."
    )
    parser.add_argument("--version", action="version", version=f"pba-augment {pba.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=Parser)

    def command(name: str, about: str, kind: type[DataConfig] | None = None) -> Any:
        added = commands.add_parser(name, help=about, description=about.capitalize() + ".")
        if kind:
            add_settings(added, kind)
        return added

    demo = command("demo", "search, retrain and compare on a small generated folder")
    demo.add_argument("--out", default="results/demo", help="where all of it goes")
    check = command("check", "read every file and report on the data", DataConfig)
    check.add_argument("--json", action="store_true", help="report as JSON")
    command("search", "evolve a schedule; the same command again resumes", SearchConfig)
    command("train", "train one model with a schedule", TrainConfig)
    command(
        "compare", "train a schedule and the free policies alike; give a verdict", CompareConfig
    )

    show = command("show", "print and plot a schedule")
    show.add_argument("schedule", metavar="SCHEDULE", help=_SCHEDULE)
    show.add_argument("--data", help="also draw a sheet of examples from these images")
    show.add_argument("--out", help="a PNG file or a folder (default: results)")

    apply = command("apply", "write augmented copies of images; needs no labels")
    apply.add_argument("images", metavar="IMAGES", help="a folder, a CSV or one image")
    apply.add_argument("--schedule", required=True, help=_SCHEDULE)
    apply.add_argument("--out", required=True, help="the folder for the copies")
    apply.add_argument("--copies", type=checked(values.integer(1)), default=1, help="of each image")
    apply.add_argument(
        "--epoch",
        type=checked(values.integer(0)),
        help="use this epoch's policy, not a random epoch's",
    )
    apply.add_argument(
        "--seed", type=checked(values.integer(0, 2**32 - 1)), default=0, help="fixes the draws"
    )

    predict = command("predict", "classify images with a trained run; print CSV")
    predict.add_argument("run", metavar="RUN", help="the folder of a train or search")
    predict.add_argument("images", metavar="IMAGES", nargs="+", help="images, folders or CSVs")
    for each in (show, apply):
        each.add_argument(
            "--schedule-epochs",
            type=checked(values.integer(1)),
            help="the length of an original PBA log, if not 200",
        )
    for each in (apply, predict):
        each.add_argument(
            "--device",
            type=checked(values.device),
            default="auto",
            help="auto, cpu, cuda, cuda:N or mps",
        )
    return parser


def dispatch(given: Namespace) -> None:
    started = time.monotonic()

    def module() -> Any:
        return import_module(f"pba.commands.{given.command}")

    # Settings are checked before the slow import, so that a typo fails at once.
    match given.command:
        case "demo":
            module().demo(Path(given.out).expanduser())
        case "check":
            data = config_from(given, DataConfig)
            module().check(data, given.json)
        case "search":
            search = config_from(given, SearchConfig)
            module().search_since(started, search)
        case "train":
            train = config_from(given, TrainConfig)
            module().train(train)
        case "compare":
            compare = config_from(given, CompareConfig)
            module().compare(compare)
        case "show":
            module().show(given.schedule, given.data, given.out, given.schedule_epochs)
        case "apply":
            schedule = pba.Schedule.load(given.schedule, given.schedule_epochs)
            out = Path(given.out).expanduser()
            module().apply(
                given.images, schedule, out, given.copies, given.epoch, given.seed, given.device
            )
        case "predict":
            module().predict(given.run, given.images, given.device)
        case _:
            build_parser().print_help()


def exit_status(action: Callable[[], None]) -> int:
    """Run `action`, turning what the user can act on into one message."""
    try:
        with with_advice(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            action()
    except PBAError as error:
        say(f"Error: {error}")
        return error.exit_status
    except BrokenPipeError:  # as in `pba predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        say(f"Error: Cannot use {error.filename}: {error.strerror}. Give another path.")
        return PBAError.exit_status
    except KeyboardInterrupt:
        say("Interrupted. The same command resumes.")
        return INTERRUPTED
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: dispatch(build_parser().parse_args(argv)))


def run(entry: Callable[[], int] = main) -> NoReturn:
    raise_on_signals()
    sys.exit(entry())
