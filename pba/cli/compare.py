"""pba compare"""

from pba.cli.terminal import on_terminal
from pba.commands import compare as command

compare = on_terminal()(command.compare)
