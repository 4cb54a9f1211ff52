"""With SOCKET_LOG set, each Python process notes every host that it binds, contacts or looks up.

With SLOW_START set, every Ray worker but the first starts late.
"""

import os
import sys
import time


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


def delay(event, arguments):
    if event == "import" and arguments[0] == "pba.tuning.worker":
        try:
            os.mkdir(os.environ["SLOW_START"])
        except FileExistsError:
            time.sleep(15)


if os.environ.get("SOCKET_LOG"):
    sys.addaudithook(note)
if os.environ.get("SLOW_START") and any("default_worker" in word for word in sys.orig_argv):
    sys.addaudithook(delay)
