"""The `pba` command."""

import atexit
import gc
import os
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

import pba
from pba.cli.flags import Parser, add_setting, add_settings, checked, config_from
from pba.cli.terminal import on_terminal, say
from pba.core.advice import with_advice
from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.setting_types import Device, Positive, Seed, Share, Whole
from pba.core.settings import (
    CompareConfig,
    DataConfig,
    Role,
    ScreenConfig,
    SearchConfig,
    SiteConfig,
    TrainConfig,
    settings_for,
)
from pba.core.signals import raise_on_signals

INTERRUPTED = 130
_CONFIGS: dict[str, type[DataConfig]] = {
    "check": SiteConfig,
    "screen": ScreenConfig,
    "search": SearchConfig,
    "train": TrainConfig,
    "compare": CompareConfig,
}
_RESUMABLE = ("demo", "screen", "search", "train", "compare", "apply")
_READING_FOR_APPLY = (
    "task",
    "path_column",
    "label_column",
    "unlabelled",
    "masks",
    "mask_values",
    "box_format",
    "split_column",
    "group_column",
    "bands",
    "assume",
)
_RUN = "the folder of a train or search"
_SCHEDULE = "a schedule file, a run folder, an original PBA log or a policy name"


def build_parser() -> Parser:
    parser = Parser(
        prog="pba", description="Find the augmentation schedule that suits your images."
    )
    parser.add_argument("--version", action="version", version=f"pba-augment {pba.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=Parser)

    def command(name: str, about: str) -> Callable[..., Any]:
        added = commands.add_parser(
            name, help=about, description=about[0].upper() + about[1:] + "."
        )
        if name in _CONFIGS:
            add_settings(added, _CONFIGS[name])
        return added.add_argument

    demo = command("demo", "search, retrain and compare on a small generated folder")
    demo("--out", default="results/demo", help="where all of it goes")
    command("doctor", "print versions and devices, and try each fast path")
    check = command("check", "read every file and report on the data")
    check("--json", action="store_true", help="report as JSON")
    check("--out", metavar="PNG", help="draw a sheet of samples with their labels")
    command("screen", "find which knobs keep the label, and write a first schedule")
    command("search", "evolve a schedule; the same command again resumes")
    command("train", "train one model with a schedule")
    command("compare", "train a schedule and the free policies alike; give a verdict")

    show = command("show", "print and plot a schedule")
    show("name", metavar="SCHEDULE", help=_SCHEDULE)
    show("--data", help="also draw a sheet of examples from these images")
    show("--out", help="a PNG file or a folder (default: results)")

    apply = command("apply", "write augmented copies of images; needs no labels")
    apply("images", metavar="IMAGES", help="a folder, a CSV or one image")
    apply("--schedule", required=True, help=_SCHEDULE)
    apply("--out", required=True, help="the folder for the copies")
    apply("--copies", type=checked(Positive), default=1, help="of each image")
    apply("--epoch", type=checked(Whole), help="use this epoch's policy, not a random epoch's")
    apply("--seed", type=checked(Seed), default=0, help="fixes the draws")
    apply(
        "--forbid", nargs="+", action="extend", default=[], metavar="NAME", help="never apply these"
    )
    apply("--keep-columns", action="store_true", help="copy coordinates although pixels move")
    for name in _READING_FOR_APPLY:
        add_setting(apply, name)

    evaluate = command("evaluate", "score a trained model on labelled images; write a report")
    evaluate("run", metavar="RUN", help=_RUN)
    evaluate("data", metavar="DATA", help="the run's own data, for its test split, or any other")
    evaluate("--split", choices=("train", "val", "test", "all"), help="score only these images")
    evaluate("--out", help="the folder for the report; by default one under results/")
    evaluate("--stress", action="store_true", help="also score it under changes of light and more")
    evaluate("--json", action="store_true", help="print the scores as JSON")
    for name in settings_for(Role.READING):
        add_setting(evaluate, name)

    export = command("export", "write a trained model, or a schedule, for use without pba")
    export("run", metavar="RUN", help=f"{_RUN}; with --to, {_SCHEDULE}")
    export(
        "--out", required=True, help="a file that ends in .onnx or .pt2; with --to, .py or .yaml"
    )
    export("--to", metavar="LIBRARY", help="torchvision, albumentations or ultralytics")

    predict = command("predict", "apply a trained model to images; print CSV")
    predict("run", metavar="RUN", help=_RUN)
    predict("inputs", metavar="IMAGES", nargs="+", help="images, folders or CSVs")
    predict("--out", help="the folder for masks (default: results/masks), or for drawn boxes")
    predict("--path-column", metavar="COLUMN", help="a table's column of images")
    predict(
        "--format", choices=("csv", "coco"), default="csv", dest="form", help="coco is for boxes"
    )
    predict("--threshold", type=checked(Share), help="a box's least score (default: 0.25)")
    predict(
        "--top", type=checked(Positive), default=1, metavar="N", help="give the N likeliest classes"
    )
    for add in (evaluate, export, predict):
        add("--model", metavar="MODULE:NAME", help="the run's network, if it is your own")
    for add in (evaluate, export):
        add("--task", metavar="MODULE:CLASS", help="the run's task, if it is your own")
    for add in (show, apply):
        add(
            "--schedule-epochs",
            type=checked(Positive),
            help="the length of an original PBA log, if not 200",
        )
        add_setting(add, "operation")
    for add in (apply, predict, evaluate):
        add(
            "--device",
            type=checked(Device),
            default="auto",
            help="auto, cpu, cuda[:N] or mps",
        )
    return parser


def dispatch(given: Namespace) -> None:
    """Settings are checked before the command's slow import, so that a typo fails at once."""
    started = time.monotonic()
    options = vars(given).copy()
    name = options.pop("command")
    if not name:
        build_parser().print_help()
        return
    function = name
    if name in _CONFIGS:
        options = {"config": config_from(given, _CONFIGS[name])}
    if name == "check":
        options["as_json"] = given.json
        options["out"] = given.out
    if name == "evaluate":
        function = "print_evaluation"
        options["as_json"] = options.pop("json")
    if name == "search":
        function = "search_since"
        options["started"] = started
    try:
        module = import_module(f"pba.cli.{name}")
        getattr(module, function)(**options)
    except KeyboardInterrupt as stop:
        if name in _RESUMABLE:
            stop.add_note("The same command resumes.")
        raise


def exit_status(action: Callable[[], None]) -> int:
    """Run `action`, turning what the user can act on into one message."""
    try:
        with on_terminal(), with_advice(""), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            action()
    except PBAError as error:
        say(f"Error: {error}")
        return error.exit_status
    except BrokenPipeError:  # as in `pba predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        say(f"Error: {error}.")
        return 1
    except KeyboardInterrupt as stop:
        notes = getattr(stop, "__notes__", [])
        say(" ".join(["Interrupted.", *notes]))
        return INTERRUPTED
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: dispatch(build_parser().parse_args(argv)))


def run(entry: Callable[[], int] = main) -> NoReturn:
    # Threads that spin while they wait can stall a training for minutes on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Python's last search for garbage would add seconds once torch is loaded.
    atexit.register(gc.freeze)
    raise_on_signals()
    sys.exit(entry())
