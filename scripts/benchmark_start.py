"""Seconds from the command to the first training step of a search, with a warm cache.

    python scripts/benchmark_start.py DATA [FOLDER_OF_ANOTHER_VERSION]

The network is a linear layer, which ends the search as soon as it is trained on a whole batch.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

NETWORK = """
import os, time, torch

class Net(torch.nn.Linear):
    def forward(self, images):
        if self.training and len(images) > 8:
            with open("first-step", "a") as file:
                file.write(f"{time.time()}\\n")
        return super().forward(images.mean((2, 3)))

def net(num_classes):
    return Net(3, num_classes)
"""


def seconds(data: Path, source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "linear.py").write_text(NETWORK)
        mark = Path(folder, "first-step")
        command = [sys.executable, "-m", "pba", "search", data, "--model", "linear:net"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(source), folder])}
        started = time.time()
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
        ) as search:
            while not mark.exists() and search.poll() is None:
                time.sleep(0.1)
            search.send_signal(signal.SIGINT)
        return float(mark.read_text().split()[0]) - started


def main() -> None:
    data, *others = (Path(each).resolve() for each in sys.argv[1:])
    sources = [Path(__file__).resolve().parents[1], *others]
    rounds = [[seconds(data, source) for source in sources] for _ in range(4)][1:]
    for source, times in zip(sources, zip(*rounds, strict=True), strict=True):
        print(f"{source.name}: {median(times):.1f} s")


if __name__ == "__main__":
    main()
