"""pba predict"""

from pba.cli.terminal import on_terminal
from pba.commands import predict as command

predict = on_terminal()(command.predict)
