"""Takes this machine's folders out of the text of a page, which is made to be passed on."""

import os
import re

_START = re.compile(r"(?:(?<![\w./\\:~)-])|(?<=local-dir:))(/|[A-Za-z]:[\\/])(?=\S)")
_SEPARATOR = re.compile(r"[\\/](?=[^\s'\",])")


def without_folders(text: str, root: str = "") -> str:
    """Paths within `root` start there, and other absolute ones at their last part.

    Only folders that exist are taken out, so a label such as /m/01g317 stays whole.
    """
    if os.path.isabs(root) and os.path.dirname(root) != root:
        text = text.replace(os.path.join(root, ""), "")
    place = 0
    while start := _START.search(text, place):
        place = end = start.start()
        for separator in _SEPARATOR.finditer(text, start.end()):
            if not os.path.isdir(text[place : separator.start()]):
                break
            end = separator.end()
        text = text[:place] + text[end:]
        place += 1
    return text
