"""Does a searched schedule beat the free policies? Prints the tables of docs/benchmarks.md.

    python scripts/benchmark_quality.py DATA_FOLDER --sets eurosat spots --rows searched wide

DATA_FOLDER holds the image sets. Every figure comes from pba.search and pba.train with their
default settings, but for the epochs in OTHER_TASKS. Their runs stay under --out, so the same
command resumes, and a later one reuses what it shares with this one.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import pba
from pba.evolution.history import History
from pba.evolution.knob_search import finished_cleanly

SETS = ("eurosat", "spots", "chars", "flowers", "cifar10")
TRIVIAL = ("trivial", "trivial-unflipped")
SEEDS = (1, 2, 3)  # the search has seed 0
# Epochs that keep a search short, and the baselines that suit the labels.
OTHER_TASKS = {
    "dials": (240, ("none", "colour", "mild-unflipped", "trivial-unflipped")),
    "leaves": (80, ("colour", "mild", "trivial")),
    "polyps": (55, ("colour", "mild", "trivial")),
    "streets": (30, ("colour", "mild", "trivial")),
    "words": (20, ("colour", "words", "mild-unflipped")),
}


class Benchmark:
    def __init__(self, data: Path, out: Path, retraining: dict[str, Any], cores: int | None):
        epochs, self.baselines = OTHER_TASKS.get(data.name, (None, TRIVIAL))
        self.settings = {"data": data, "epochs": epochs, "threads": 1}
        self.out, self.retraining, self.cores = out, retraining, cores

    def search(self, preset: str) -> pba.SearchResult:
        settings = {"preset": preset, "concurrency": self.cores, **self.settings}
        return pba.search(pba.SearchConfig(**settings, out=self.out / f"search-{preset}"))

    def retrain(self, row: str) -> list[pba.TrainResult]:
        schedule = ROWS[row](self) if row in ROWS else row
        name = "-".join(map(str, [row, *self.retraining.values()])).replace(":", "-")
        settings = {**self.settings, "schedule": schedule, **self.retraining}
        return [
            pba.train(pba.TrainConfig(**settings, seed=seed, out=self.out / f"{name}-{seed}"))
            for seed in SEEDS
        ]

    def best_starter(self) -> pba.Schedule:
        """The starting policy of the member that ended best, with its clean finish."""
        found = self.search("knobs")
        first = History.read(found.out / "history.json").rounds[0]
        return finished_cleanly(first.members[found.winner].policy, found.schedule.epochs)

    def trivial_finished(self) -> pba.Schedule:
        """The TrivialAugment that is better on validation, with a clean finish."""
        name = min(TRIVIAL, key=lambda row: mean(r.val_error for r in self.retrain(row)))
        return finished_cleanly(pba.Policy.named(name), self.search("knobs").schedule.epochs)


# Any other row is a named policy.
ROWS: dict[str, Callable[[Benchmark], pba.Schedule]] = {
    "searched": lambda benchmark: benchmark.search("knobs").schedule,
    "wide": lambda benchmark: benchmark.search("wide").schedule,
    "best-starter": Benchmark.best_starter,
    "trivial-clean-finish": Benchmark.trivial_finished,
}


def print_table(errors: dict[str, dict[str, list[float]]]) -> None:
    def line(*cells: str) -> None:
        print("| " + " | ".join(cells) + " |")

    best = {
        name: min(mean(runs) for row, runs in rows.items() if row not in ROWS)
        for name, rows in errors.items()
    }
    line("Test error x 100", *errors, "Against the best baseline")
    line(*["---"] * (len(errors) + 2))
    all_rows = dict.fromkeys(row for rows in errors.values() for row in rows)
    for row in sorted(all_rows, key=ROWS.__contains__):
        runs = {name: rows[row] for name, rows in errors.items() if row in rows}
        gains = {name: mean(run) / best[name] - 1 for name, run in runs.items()}
        cells = {
            name: f"{100 * mean(run):.1f} ± {100 * stdev(run):.1f} ({gains[name]:+.0%})"
            for name, run in runs.items()
        }
        line(row, *(cells.get(name, "") for name in errors), f"{mean(gains.values()):+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), help="beside the baselines")
    parser.add_argument("--model", help="retrain this network, not the one that was searched on")
    parser.add_argument("--epochs", type=int, help="retrain for this long")
    parser.add_argument("--concurrency", type=int, help="of a search")
    parser.add_argument("--out", type=Path, default=Path("results/quality"))
    given = parser.parse_args()
    retraining = {name: value for name in ("model", "epochs") if (value := getattr(given, name))}
    errors = {}
    for name in given.sets:
        benchmark = Benchmark(given.folder / name, given.out / name, retraining, given.concurrency)
        rows = [*given.rows, *benchmark.baselines]
        errors[name] = {row: [r.test_error for r in benchmark.retrain(row)] for row in rows}
    print_table(errors)


if __name__ == "__main__":
    main()
