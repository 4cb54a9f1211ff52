"""pba check"""

from pba.cli.terminal import on_terminal
from pba.commands import check as command

check = on_terminal()(command.check)
