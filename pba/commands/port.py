"""pba export SCHEDULE --to LIBRARY"""

import os
from pathlib import Path

from pba.augment.interop.export import WRITERS
from pba.augment.interop.export.python_file import MARK
from pba.cli.terminal import say
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.wording import suggest
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule, as_schedule


def port(schedule: Schedule | Policy | str | os.PathLike[str], path: Path, to: str) -> Path:
    if to not in WRITERS:
        raise PBAError(f"--to cannot be {to!r}. {suggest(to, WRITERS)}")
    suffixes = (".yaml", ".yml") if to == "ultralytics" else (".py",)
    if path.suffix.lower() not in suffixes:
        raise PBAError(f"With --to {to}, --out {path} must end in {suffixes[0]}.")
    if path.stem == to and to != "ultralytics":
        raise PBAError(f"{path.name} would import itself in the place of {to}. Give another --out.")
    text, differences = WRITERS[to](as_schedule(schedule))
    if os.path.lexists(path) and not (
        path.is_file() and path.read_bytes().startswith(MARK.encode())
    ):
        raise PBAError(f"{path} exists, and `pba export` did not write it. Give another --out.")
    write_atomically(path, text)
    say(f"Wrote {path}.")
    if differences:
        say("\n  ".join(["Where it differs from the schedule:", *differences]))
    return path
