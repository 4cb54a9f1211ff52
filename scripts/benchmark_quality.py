"""Does a searched schedule beat the free policies? Prints the tables of docs/benchmarks.md.

    python scripts/benchmark_quality.py DATA_FOLDER --sets eurosat spots --searches 2
    python scripts/benchmark_quality.py DATA_FOLDER --regimes

DATA_FOLDER holds the image sets. Every figure comes from pba.screen, pba.search and pba.train.
Where a row is the best of several, each is trained once and the choice is made on validation
images. Runs stay under --out, so the same command resumes, and rows share equal trainings.
"""

import argparse
import hashlib
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import pba
from pba.evolution.history import History, after_the_trunk
from pba.evolution.knob_space import finished_cleanly
from pba.policy.strength import scaled

SETS = ("eurosat", "spots", "chars", "flowers", "cifar10")
FREE = ("none", "standard", "trivial", "trivial-unflipped", "colour", "mild", "mild-unflipped")
ROWS = ("screen", "best-starter", "searched")
BEST_FREE = "best-free"
STRENGTHS = ("flips", "half", "screen", "heavy")  # the screen's schedule is the medium one
_FINE_TUNED = {"pretrained": True, "image_size": 64}
REGIMES: dict[str, tuple[str, dict[str, Any]]] = {
    "eurosat-20": ("eurosat", {"epochs": 20}),
    "chars-20": ("chars", {"epochs": 20}),
    "flowers-256-images-300": ("flowers", {"train_size": 256, "epochs": 300}),
    "spots-pretrained-64px-8": ("spots", {**_FINE_TUNED, "epochs": 8}),
    "spots-pretrained-64px-30": ("spots", {**_FINE_TUNED, "epochs": 30}),
    "groceries-pretrained-64px-12": ("groceries", {**_FINE_TUNED, "epochs": 12}),
}

Candidate = pba.Schedule | str


@dataclass
class Benchmark:
    settings: dict[str, Any]  # of every run
    retraining: dict[str, Any]  # of the retrainings alone
    out: Path
    given: argparse.Namespace

    def test_errors(self, row: str) -> list[float]:
        seeds = range(1, 1 + self.given.seeds)
        schedules = self.schedules(row)
        return [self.train(schedule, seed).test_error for schedule in schedules for seed in seeds]

    def schedules(self, row: str) -> list[Candidate]:
        if row == BEST_FREE:
            name = self.best_of(self.given.free)
            print(f"The best free policy on {self.out.name} is {name}.")
            return [name]
        if row in STRENGTHS:
            return [self.fixed_strengths()[row]]
        if row == "best-starter":
            return [self.best_of(list(self.starters()))]
        if row in ("searched", "wide"):
            preset = "knobs" if row == "searched" else row
            return [self.search(preset, number).schedule for number in range(self.given.searches)]
        return [row]  # a named policy or a file

    def starters(self) -> list[pba.Schedule]:
        """Each from the first epoch, and with the usual clean finish."""
        found = self.search("knobs", 0)
        first = after_the_trunk(History.read(found.out / "history.json").rounds)[0]
        return [finished_cleanly(each.policy, found.schedule.epochs) for each in first.members]

    def fixed_strengths(self) -> dict[str, pba.Schedule]:
        medium, flips, heavy, *_ = self.starters()
        half = finished_cleanly(scaled(medium.at(0), 0.5), medium.epochs)
        return dict(zip(STRENGTHS, (flips, half, medium, heavy), strict=True))

    def best_of(self, candidates: list[Candidate]) -> Candidate:
        return min(candidates, key=lambda candidate: self.train(candidate, 1).val_error)

    def search(self, preset: str, number: int) -> pba.SearchResult:
        config = pba.SearchConfig(
            **self.settings,
            preset=preset,
            seed=100 * number,  # never that of a retraining
            concurrency=self.given.concurrency,
            out=self.out / f"search-{preset}-{number}",
        )
        return pba.search(config)

    def train(self, schedule: Candidate, seed: int) -> pba.TrainResult:
        if isinstance(schedule, str):
            name = Path(schedule).stem
        else:
            name = hashlib.sha256(repr(schedule.stages).encode()).hexdigest()[:8]
        name = "-".join(map(str, [name, *self.retraining.values(), seed])).replace(":", "-")
        settings = self.settings | self.retraining
        config = pba.TrainConfig(**settings, schedule=schedule, seed=seed, out=self.out / name)
        return pba.train(config)


def line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def cell(errors: list[float], against: float | None = None) -> str:
    text = f"{100 * mean(errors):.1f}"
    if len(errors) > 1:
        text += f" ± {100 * stdev(errors):.1f}"
    if against:
        text += f" ({mean(errors) / against - 1:+.0%})"
    return text


def print_against_free_policies(errors: dict[str, dict[str, list[float]]], rows: list[str]) -> None:
    line("Test error x 100", *errors, "Against the best free policy")
    line(*["---"] * (len(errors) + 2))
    for row in rows:
        cells = [cell(found[row], mean(found[BEST_FREE])) for found in errors.values()]
        changes = [mean(found[row]) / mean(found[BEST_FREE]) - 1 for found in errors.values()]
        line(row, *cells, f"{mean(changes):+.1%}")


def print_regimes(given: argparse.Namespace) -> None:
    """In brackets is the change against the best fixed strength in hindsight."""
    rows = []
    for name in given.regimes or REGIMES:
        data, settings = REGIMES[name]
        settings = settings | {"data": given.folder / data, "threads": 1}
        benchmark = Benchmark(settings, {}, given.out / name, given)
        fixed = [benchmark.test_errors(row) for row in STRENGTHS]
        best = min(map(mean, fixed))
        found = [benchmark.test_errors(row) for row in ("best-starter", "searched")]
        rows.append([name, *map(cell, fixed), *(cell(errors, best) for errors in found)])
    line("Test error in %", *STRENGTHS, "best starter", "searched")
    line(*["---"] * (len(STRENGTHS) + 3))
    for row in rows:
        line(*row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--rows", nargs="*", default=ROWS, help="or wide, policy names and files")
    parser.add_argument("--free", nargs="+", default=FREE, help="the free policies to choose from")
    parser.add_argument(
        "--regimes", nargs="*", choices=REGIMES, help="that table, in place of --sets"
    )
    parser.add_argument("--searches", type=int, default=1, help="of each set")
    parser.add_argument("--seeds", type=int, default=3, help="retrainings of each schedule")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--retrain-model", help="another network than the one that was searched on")
    parser.add_argument("--retrain-epochs", type=int)
    parser.add_argument("--concurrency", type=int, help="of a search")
    parser.add_argument("--out", type=Path, default=Path("results/quality"))
    given = parser.parse_args()
    if given.regimes is not None:
        print_regimes(given)
        return

    retraining = {"model": given.retrain_model, "epochs": given.retrain_epochs}
    retraining = {name: value for name, value in retraining.items() if value}
    rows = [BEST_FREE, *given.rows]
    errors = {}
    for name in given.sets:
        settings = {"data": given.folder / name, "threads": 1, "epochs": given.epochs}
        out = given.out / name
        if given.pretrained:
            settings["pretrained"] = True
            out = out.with_name(f"{out.name}-pretrained")
        if given.epochs:
            out = out.with_name(f"{out.name}-{given.epochs}")
        benchmark = Benchmark(settings, retraining, out, given)
        errors[name] = {row: benchmark.test_errors(row) for row in rows}
    print_against_free_policies(errors, rows)


if __name__ == "__main__":
    main()
