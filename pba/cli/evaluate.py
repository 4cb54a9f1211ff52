"""pba evaluate"""

from pba.cli.terminal import on_terminal
from pba.commands import evaluate as command

evaluate = on_terminal()(command.evaluate)
print_evaluation = command.print_evaluation
