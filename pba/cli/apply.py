"""pba apply"""

from pba.cli.terminal import on_terminal
from pba.commands import apply as command

apply = on_terminal()(command.apply)
