"""With SOCKET_LOG set, each Python process notes every host that it binds, contacts or looks up."""

import os
import sys


def note(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None  # else a Unix socket
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host is not None:
        with open(os.environ["SOCKET_LOG"], "a") as log:
            print(host or "every-interface", file=log)


if os.environ.get("SOCKET_LOG"):
    sys.addaudithook(note)
