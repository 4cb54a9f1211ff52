"""pba show"""

from pba.cli.terminal import on_terminal
from pba.commands import show as command

show = on_terminal()(command.show)
