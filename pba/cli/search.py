"""pba search"""

from pba.cli.terminal import on_terminal
from pba.commands import search as command

search = on_terminal()(command.search)
search_since = command.search_since
