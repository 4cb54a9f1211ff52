"""pba screen"""

from pba.cli.terminal import on_terminal
from pba.commands import screen as command

screen = on_terminal()(command.screen)
