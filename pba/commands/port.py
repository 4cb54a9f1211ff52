"""pba export SCHEDULE --to LIBRARY"""

import os
from pathlib import Path

from pba.augment.interop.exporters import WRITERS
from pba.augment.interop.python_file import MARK
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.outputs import refuse_to_overwrite
from pba.core.wording import suggest
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule, as_schedule


def port(schedule: Schedule | Policy | str | os.PathLike[str], path: Path, to: str) -> list[str]:
    """Writes the schedule for another library, and returns where that differs from it."""
    if to not in WRITERS:
        raise PBAError(f"--to cannot be {to!r}. {suggest(to, WRITERS)}")
    suffixes = (".yaml", ".yml") if to == "ultralytics" else (".py",)
    if path.suffix.lower() not in suffixes:
        raise PBAError(f"With --to {to}, --out {path} must end in {suffixes[0]}.")
    if path.stem == to and to != "ultralytics":
        raise PBAError(f"{path.name} would import itself in the place of {to}. Give another --out.")
    text, differences = WRITERS[to](as_schedule(schedule))
    refuse_to_overwrite(
        path, "pba export", lambda file: file.read_bytes().startswith(MARK.encode())
    )
    write_atomically(path, text)
    return differences
