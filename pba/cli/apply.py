"""pba apply"""

from typing import Any

from pba.cli.terminal import on_terminal, say
from pba.commands import apply as command
from pba.core.wording import counted


@on_terminal()
def apply(**settings: Any) -> None:
    result = command.apply(**settings)
    noun = "images and masks" if result.has_masks else "images"
    say(f"Wrote {result.written:,} {noun} to {result.out}.")
    if result.unchanged:
        say(
            f"Only train is augmented: {counted(result.unchanged, 'other image')} stayed unchanged."
        )
    if result.kept:
        say(f"Kept {counted(result.kept, 'file')} that already existed, with the same content.")
    if result.label_files:
        *others, last = result.label_files
        more = f" and {counted(len(others), 'other file')}" if others else ""
        say(f"Their labels are in {last}{more}.")
