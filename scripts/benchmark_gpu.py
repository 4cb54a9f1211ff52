"""Everything that needs a GPU, the most important first.

    python scripts/benchmark_gpu.py DATA_FOLDER

Each line also goes to results/gpu.md at once, so a run that is cut short keeps what it found. A
step that fails does not stop the others.
"""

import subprocess
import sys
import time
from pathlib import Path

LOG = Path("results/gpu.md")


def steps(data: Path) -> list[list[object]]:
    on_cuda = ["--device", "cuda"]
    return [
        ["scripts/benchmark_augment.py", *on_cuda, "--data", data / "photos", "--repeats", 3],
        ["-m", "pba", "doctor"],
        ["-m", "pba", "search", data / "eurosat", *on_cuda, "--out", "results/gpu-search"],
        ["scripts/benchmark_knobs.py", data / "photos", *on_cuda, "--repeats", 3],
        ["scripts/benchmark_floats.py", *on_cuda],
        ["-m", "pytest", "-q", "tests/augment", "tests/training"],
        ["scripts/benchmark_search.py", data / "cifar10", "--cases", "gpu"],
        ["scripts/benchmark_scientific.py", data, "--cases", "bands", "vessels", "hippocampus"],
        ["scripts/benchmark_programs.py", data, "--rows", "plain-eurosat"],
        ["scripts/benchmark_quality.py", data],
        ["scripts/benchmark_search.py", data / "cifar10", "--cases", "paper"],
    ]


def record(line: str) -> None:
    print(line, end="", flush=True)
    with LOG.open("a") as file:
        file.write(line)


def main() -> int:
    (data,) = sys.argv[1:]
    LOG.parent.mkdir(exist_ok=True)
    started = time.monotonic()
    failures = 0
    for step in steps(Path(data)):
        words = list(map(str, step))
        record(f"\n## {' '.join(words)}, after {time.monotonic() - started:.0f} s\n\n")
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([sys.executable, "-u", *words], **output) as process:
            for line in process.stdout:
                record(line)
        if process.returncode:
            record(f"FAILED with status {process.returncode}\n")
            failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main())
