"""Does a searched schedule beat the free policies? Prints the tables of docs/benchmarks.md.

    python scripts/benchmark_quality.py DATA_FOLDER --sets eurosat spots --rows searched trivial

DATA_FOLDER holds the image sets. Every figure comes from pba.search and pba.train with their
default settings. Their runs stay under --out, so the same command resumes, and a later one reuses
what it shares with this one.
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


class Benchmark:
    def __init__(self, data: Path, out: Path, retraining: dict[str, Any]) -> None:
        self.data = data if not (data / "labels.csv").exists() else data / "labels.csv"
        self.out, self.retraining = out, retraining

    def search(self, preset: str) -> pba.SearchResult:
        out = self.out / f"search-{preset}"
        return pba.search(pba.SearchConfig(data=self.data, preset=preset, out=out))

    def retrain(self, row: str) -> list[pba.TrainResult]:
        schedule = ROWS[row](self) if row in ROWS else row
        name = "-".join(map(str, [row, *self.retraining.values()])).replace(":", "-")
        settings = {"data": self.data, "schedule": schedule, "threads": 1, **self.retraining}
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

    rows = list(next(iter(errors.values())))
    rivals = [row for row in rows if row not in ROWS]
    best = {name: min(mean(errors[name][row]) for row in rivals) for name in errors}
    line("Test error x 100", *errors, "Against the best free policy")
    line(*["---"] * (len(errors) + 2))
    for row in rows:
        runs = [errors[name][row] for name in errors]
        gains = [mean(errors[name][row]) / best[name] - 1 for name in errors]
        cells = [
            f"{100 * mean(run):.1f} ± {100 * stdev(run):.1f} ({gain:+.0%})"
            for run, gain in zip(runs, gains, strict=True)
        ]
        line(row, *cells, f"{mean(gains):+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--rows", nargs="+", default=[*TRIVIAL, *ROWS])
    parser.add_argument("--model", help="retrain this network, not the one that was searched on")
    parser.add_argument("--epochs", type=int, help="retrain for this long")
    parser.add_argument("--out", type=Path, default=Path("results/quality"))
    given = parser.parse_args()
    retraining = {name: value for name in ("model", "epochs") if (value := getattr(given, name))}
    errors = {}
    for name in given.sets:
        benchmark = Benchmark(given.folder / name, given.out / name, retraining)
        errors[name] = {row: [r.test_error for r in benchmark.retrain(row)] for row in given.rows}
    print_table(errors)


if __name__ == "__main__":
    main()
