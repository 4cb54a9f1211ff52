"""pba export"""

from pba.cli.terminal import on_terminal
from pba.commands import export as command

export = on_terminal()(command.export)
