"""`pba train` under the flags of the original PBA. See docs/original.md."""

from pba.cli.main import run
from pba.cli.original import main

if __name__ == "__main__":
    run(lambda: main("train"))
