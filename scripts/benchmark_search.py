"""Wall time of whole `pba search` processes, against stock Tune PBT (baseline_search.py).

    python scripts/benchmark_search.py CIFAR10_FOLDER --cases cpu overhead scaling start-up busy
    python scripts/benchmark_search.py ANY_SET --cases cost
    python scripts/benchmark_search.py CIFAR10_FOLDER --cases gpu paper

CIFAR10_FOLDER holds train/ and val/ of 4,000 and 2,000 images at 32 px.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from pba.core.threads import usable_cores

CASES = {
    "cpu": {
        "device": "cpu",
        "model": "compact-narrow",
        "epochs": 4,
        "interval": 1,
        "batch_size": 64,
        "preset": "wide",
    },
    "gpu": {
        "device": "cuda",
        "model": "compact",
        "epochs": 100,
        "interval": 5,
        "batch_size": 128,
        "preset": "wide",
    },
    "paper": {
        "device": "cuda",
        "model": "wrn-40-2",
        "epochs": 200,
        "preset": "paper",
        "batch_size": 128,
    },
}


def wall_time(*command: Any, **settings: Any) -> float:
    flags = [
        word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    backend = "triton" if settings.get("device") == "cuda" else "cpu"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, [*command, *flags])],
        env={**os.environ, "PBA_BACKEND": backend}, capture_output=True, text=True,
    )  # fmt: skip
    if done.returncode or "Running it eagerly" in done.stderr:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def search(data: Path, **settings: Any) -> dict[str, float]:
    """Wall seconds by part, with a cold cache. The members' time is divided among the slots."""
    with tempfile.TemporaryDirectory() as temp:
        os.environ["PBA_CACHE_DIR"] = f"{temp}/cache"
        total = wall_time("-m", "pba", "search", data, out=f"{temp}/run", **settings)
        summary, history = (
            json.loads(Path(temp, "run", f"{name}.json").read_text())
            for name in ("summary", "history")
        )
    slots, rounds = summary["concurrency"], history["rounds"]
    spent = {name: seconds / slots for name, seconds in summary["seconds"].items()}

    def busy(finished: dict[str, Any], *parts: str) -> float:
        return (
            sum(member["seconds"][part] for member in finished["members"] for part in parts) / slots
        )

    # The first round also waits for the workers to start. Waiting at the barrier counts here.
    per_round = statistics.median(
        r["seconds"] - busy(r, "training", "validation") for r in rounds[1:]
    )
    parts = {
        "steps": spent["training"] - spent["augmentation"],
        **{name: spent[name] for name in ("augmentation", "validation", "checkpoints")},
        "scheduler": per_round * len(rounds) - spent["checkpoints"],
    }
    return {
        "total": total,
        "start-up and report": total - sum(parts.values()),
        **parts,
        "a round": per_round,
    }


def show(name: str, parts: dict[str, float]) -> None:
    listed = ", ".join(
        f"{part} {seconds:.1f}" for part, seconds in parts.items() if part != "a round"
    )
    print(
        f"{name}, seconds: {listed}; scheduler and checkpoints {parts['a round']:.2f} a round",
        flush=True,
    )


def scaling(data: Path) -> None:
    base = {"population": 4, "epochs": 6, "train_size": 384}
    for grown in (None, *base):
        sizes = {name: value * (10 if name == grown else 1) for name, value in base.items()}
        parts = search(data, device="cpu", preset="wide", interval=2, val_size=200, **sizes)
        work = parts["total"] - parts["start-up and report"]
        print(f"{sizes}: {parts['total']:.1f} s in all, {work:.1f} s without start-up", flush=True)


def cost(data: Path) -> None:
    """The default screen and search beside one training, all on one core.

    The training runs first and last, since a shared machine's speed drifts.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    wall_time("-m", "pba", "check", data)  # so that no command is first to read the files
    seconds = defaultdict(list)
    for command in ("train", "screen", "search", "train"):
        settings = {"schedule": "mild"} if command == "train" else {}
        with tempfile.TemporaryDirectory() as out:
            spent = wall_time("-m", "pba", command, data, out=out, device="cpu", **settings)
        seconds[command].append(spent)
    os.sched_setaffinity(0, cores)
    training = statistics.mean(seconds["train"])
    for command, times in seconds.items():
        listed = " and ".join(f"{spent:.0f} s" for spent in times)
        print(f"{command}: {listed}, {statistics.mean(times) / training:.2f} trainings", flush=True)


def busy_machine(data: Path) -> None:
    """Beside a spinning process on every core, a fair share would be twice the idle time."""
    sizes = {"device": "cpu", "train_size": 1000, "val_size": 200, "test_size": 200}
    commands = {
        "train": {"schedule": "trivial", "epochs": 20},
        "search": {"population": 4, "epochs": 6},
    }
    for command, settings in commands.items():
        seconds = []
        for count in (0, usable_cores()):
            spin = [sys.executable, "-c", "while True: pass"]
            spinners = [subprocess.Popen(spin) for _ in range(count)]
            try:
                with tempfile.TemporaryDirectory() as out:
                    seconds.append(
                        wall_time("-m", "pba", command, data, out=out, **sizes, **settings)
                    )
            finally:
                for spinner in spinners:
                    spinner.kill()
                    spinner.wait()
        idle, busy = seconds
        print(f"{command}: {idle:.0f} s idle, {busy:.0f} s busy, {busy / idle:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=[*CASES, "overhead", "scaling", "start-up", "busy", "cost"],
        required=True,
    )
    given = parser.parse_args()
    for case in given.cases:
        if case == "start-up":
            for command in (("-m", "pba", "--help"), ("-c", "import pba")):
                seconds = statistics.median(wall_time(*command) for _ in range(9))
                print(f"python {' '.join(command)}: {seconds:.2f} s")
        elif case == "overhead":  # turns of one step, so that nobody waits at the barrier
            tiny = {
                "preset": "wide",
                "train_size": 16,
                "val_size": 16,
                "batch_size": 16,
                "epochs": 12,
            }
            show(case, search(given.data, device="cpu", interval=1, **tiny))
        elif case == "cost":
            cost(given.data)
        elif case == "busy":
            busy_machine(given.data)
        elif case == "scaling":
            scaling(given.data)
        else:
            settings = {**CASES[case], "population": 16}
            show(case, parts := search(given.data, image_size=32, **settings))
            if case != "paper":
                del settings["preset"]
                baseline = wall_time(
                    Path(__file__).with_name("baseline_search.py"), given.data, **settings
                )
                print(
                    f"baseline: {baseline:.1f} s, {baseline / parts['total']:.2f}x ours", flush=True
                )


if __name__ == "__main__":
    main()
