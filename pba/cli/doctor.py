"""pba doctor"""

from pba.cli.terminal import on_terminal
from pba.commands import doctor as command

doctor = on_terminal()(command.doctor)
