"""pba train"""

from pba.cli.terminal import on_terminal
from pba.commands import train as command

train = on_terminal()(command.train)
