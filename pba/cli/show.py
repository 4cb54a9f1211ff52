"""pba show"""

from typing import Any

from pba.cli.terminal import beside, say
from pba.commands import show as command
from pba.core.wording import counted, printable
from pba.report.describe import describe_stages


def show(**options: Any) -> None:
    schedule, pictures = command.show(**options)
    for path in pictures:
        say(f"Wrote {path}")
    if len(schedule.stages) > 1 or schedule.epochs > 1:
        print(f"{counted(schedule.epochs, 'epoch')} in {counted(len(schedule.stages), 'stage')}")
    if schedule.source:
        print(printable("Source: " + ", ".join(f"{k} {v}" for k, v in schedule.source.items())))
    for epochs, policy in describe_stages(schedule):
        print(beside(f"{epochs:16}", policy))
