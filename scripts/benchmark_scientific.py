"""What bands, patches and augmented volumes gain. Prints the table of docs/benchmarks.md.

    python scripts/benchmark_scientific.py DATA_FOLDER --cases bands vessels hippocampus memory

Each case has one search with no flags, whose schedule is trained from other seeds. Runs stay under
--out, so the same command resumes.
"""

import argparse
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from benchmark_quality import cell, line
from PIL import Image, ImageDraw

import pba

sys.path.append(str(Path(__file__).parents[1] / "examples"))

WIDE = pba.Policy(
    mirror=True, turn=True, rotate=30, scale=0.4, brightness=0.25, gamma=0.5, noise=0.03
)


def errors(given: argparse.Namespace, name: str, **settings: object) -> str:
    """Test errors, from each seed."""
    config = pba.TrainConfig(**settings, threads=1)
    seeds = range(1, 1 + given.seeds)
    runs = (pba.train(config.updated(seed=n, out=given.out / f"{name}-{n}")) for n in seeds)
    return cell([run.test_error for run in runs])


def searched(given: argparse.Namespace, name: str, **settings: object) -> Path:
    started = time.monotonic()
    found = pba.search(pba.SearchConfig(**settings, out=given.out / f"{name}-search"))
    line(name, "the search, in seconds", f"{time.monotonic() - started:.0f}")
    return found.out


def images(name: str, otherwise: dict[str, str], given: argparse.Namespace) -> None:
    """`otherwise` is what makes 8-bit RGB of them, or shrinks them."""
    data = given.folder / name
    rows = {
        "searched": {"schedule": searched(given, name, data=data)},
        "mild": {"schedule": "mild"},
        "mild, otherwise": {"schedule": "mild", **otherwise},
    }
    for number, (row, settings) in enumerate(rows.items()):
        line(name, row, errors(given, f"{name}-{number}", data=data, **settings))


def hippocampus(given: argparse.Namespace) -> None:
    import volumes

    program = partial(volumes.train, data=str((given.folder / "hippocampus").resolve()))
    rows = {
        "searched": searched(given, "hippocampus", program=program),
        "none": "none",
        "wide": WIDE,
    }
    for row, schedule in rows.items():
        line(
            "hippocampus",
            row,
            errors(given, f"hippocampus-{row}", program=program, schedule=schedule),
        )


def memory(given: argparse.Namespace) -> None:
    """The peak of `pba train` on 200 images of 4,000 x 3,000, with masks of thin lines."""
    data = given.out / "large"
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (data / part).mkdir(parents=True, exist_ok=True)
    for number in range(len(list(data.glob("masks/*"))), 200):
        image = Image.fromarray(rng.integers(150, size=(30, 40, 3), dtype=np.uint8)).resize(
            (4000, 3000)
        )
        mask = Image.new("L", image.size)
        for ends in rng.integers(image.size, size=(5, 2, 2)).reshape(5, 4).tolist():
            ImageDraw.Draw(image).line(ends, "white", 4)
            ImageDraw.Draw(mask).line(ends, 255, 4)
        image.save(data / f"images/{number}.jpg")
        mask.save(data / f"masks/{number}.png", compress_level=1)
    flags = ["--schedule", "mild", "--epochs", "10", "--val-size", "2", "--test-size", "2"]
    out = given.out / f"large-{time.time():.0f}"
    subprocess.run([sys.executable, "-m", "pba", "train", data, *flags, "--out", out], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    line("200 large images", "peak memory in GB", f"{peak / 1e9:.2f}")


CASES = {
    "memory": memory,  # first, since a search's workers would count too
    "bands": partial(images, "bands", {"bands": "8-bit"}),
    "vessels": partial(images, "vessels", {"patch_size": "none"}),
    "hippocampus": hippocampus,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results/scientific"))
    given = parser.parse_args()
    given.out = given.out.resolve()
    for name, case in CASES.items():
        if name in given.cases:
            case(given)


if __name__ == "__main__":
    main()
