"""pba doctor"""

from pba.cli.terminal import say
from pba.commands import doctor as command
from pba.core.errors import RunError
from pba.core.wording import printable


def doctor() -> None:
    lines, failed = command.doctor()
    say("\nFor a bug report, paste this:")
    print(printable("\n".join(["```", *lines, "```"])))
    if failed:
        raise RunError(f"{failed} of the checks failed.")
