"""pba demo"""

from pba.cli.terminal import on_terminal
from pba.commands import demo as command

demo = on_terminal()(command.demo)
