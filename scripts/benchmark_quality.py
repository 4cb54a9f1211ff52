"""Does a searched schedule beat TrivialAugment? Prints the table of docs/benchmarks.md.

    python scripts/benchmark_quality.py DATA_FOLDER --budget gpu

DATA_FOLDER holds the image sets, each with train/, val/ and test/. Every figure comes from
pba.search, pba.compare or pba.train. Their runs stay under --out, so the same command resumes.
"""

import argparse
import json
import math
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pba

SETS = ("cifar10", "eurosat", "chars", "flowers")
SEARCH_SEEDS = (0, 1)
RETRAININGS = 3
TRIVIAL = ("trivial", "trivial-unflipped")
Errors = dict[str, list[float]]


def recipe(data: Path, budget: str) -> dict[str, Any]:
    """The same number of steps for every set; on a GPU, the larger cifar10 gets more."""
    images = len(pba.ImageDataset(data, "train", verify=False))
    if budget == "gpu":
        model, batch_size, steps = "compact", 128, 33 * (93 if data.name == "cifar10" else 50)
    else:
        model, batch_size, steps = "compact-narrow", 64, 600
    return {
        "data": data,
        "device": "cuda" if budget == "gpu" else "cpu",
        "model": model,
        "image_size": 32,
        "batch_size": batch_size,
        "epochs": round(steps / math.ceil(images / batch_size)),
        "lr": 0.05,
        "weight_decay": 0.005,
    }


def random_policy() -> pba.Policy:
    rng = random.Random(0)
    vector = [rng.randint(0, 10 - place % 2) for place in range(60)]
    return pba.Policy.named("standard").with_slots_of(pba.Policy.from_vector(vector))


def measure(settings: dict[str, Any], out: Path, workers: int) -> tuple[Errors, str]:
    def search(name: str, **options: Any) -> Path:
        return pba.search(pba.SearchConfig(**settings, **options, out=out / name)).out

    first, *others = (search(f"wide-{seed}", seed=seed) for seed in SEARCH_SEEDS)
    comparison = pba.compare(
        pba.CompareConfig(**settings, schedule=first, seeds=RETRAININGS, out=out / "compare")
    )
    schedules = [
        *(("searched", other) for other in others),
        ("random policy", random_policy()),
        ("paper's search", search("paper", preset="paper")),
        # With a single round nobody copies, and the best starter wins.
        ("best start, no evolution", search("no-evolution", interval=settings["epochs"])),
    ]
    # Seeds from 1 are those of the comparison. A second schedule takes the same three.
    trainings = [
        (
            name,
            pba.TrainConfig(
                **settings,
                schedule=schedule,
                seed=seed,
                threads=1,
                out=out / f"train-{number}-{seed}",
            ),
        )
        for number, (name, schedule) in enumerate(schedules)
        for seed in range(1, RETRAININGS + 1)
    ]
    errors = {name: list(arm.test_errors) for name, arm in comparison.arms.items()}
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        results = pool.map(pba.train, [config for _, config in trainings])
        for (name, _), result in zip(trainings, results, strict=True):
            errors.setdefault(name, []).append(result.test_error)
    return errors, f"{comparison.verdict} (`{comparison.rival}`)"


def print_table(errors: dict[str, Errors], verdicts: dict[str, str]) -> None:
    def gain(name: str, arm: str) -> float:
        rival = min(statistics.mean(errors[name][trivial]) for trivial in TRIVIAL)
        return statistics.mean(errors[name][arm]) / rival - 1

    def row(*cells: str) -> None:
        print("| " + " | ".join(cells) + " |")

    row("Test error, %", *errors, "Against the better TrivialAugment")
    row(*["---"] * (len(errors) + 2))
    arms = [arm for arm in next(iter(errors.values())) if arm != "searched"] + ["searched"]
    for arm in arms:
        runs = [errors[name][arm] for name in errors]
        cells = [f"{100 * statistics.mean(r):.1f} ± {100 * statistics.stdev(r):.1f}" for r in runs]
        row(arm, *cells, f"{statistics.mean(gain(name, arm) for name in errors):+.1%}")
    row(
        "searched, against the better TrivialAugment",
        *(f"{gain(n, 'searched'):+.1%}" for n in errors),
        "",
    )
    row("`pba compare` on search seed 0 (its rival)", *verdicts.values(), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", choices=("gpu", "cpu"), required=True)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--workers", type=int, default=2, help="retrainings at a time")
    parser.add_argument("--out", type=Path, default=Path("results/quality"))
    given = parser.parse_args()
    errors, verdicts = {}, {}
    for name in given.sets:
        settings = recipe(given.folder / name, given.budget)
        errors[name], verdicts[name] = measure(
            settings, given.out / given.budget / name, given.workers
        )
        (given.out / given.budget / "errors.json").write_text(json.dumps(errors, indent=2))
    print_table(errors, verdicts)


if __name__ == "__main__":
    main()
