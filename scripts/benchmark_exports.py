"""Does a schedule train as well from its exported Python files? Prints a table of the manual.

    NO_ALBUMENTATIONS_UPDATE=1 python scripts/benchmark_exports.py DATA_FOLDER --sets eurosat chars

Each set's shipped schedule is trained as `pba train` would, and as `pba compare --rival` would.
"""

import argparse
import runpy
import tempfile
from pathlib import Path

import pba
from pba.data.catalog import build_catalog
from pba.evolution.learner import Learner, Span, TrainingSpec
from pba.training.built_in_learner import open_learner
from pba.training.job import plan_job
from pba.training.rivals import Rival

SCHEDULES = Path(__file__).parents[1] / "schedules"
ARMS = ("pba", "torchvision", "albumentations")


def test_error(learner: Learner, schedule: pba.Schedule, arm: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        rival = None
        if arm != "pba":
            path = pba.export(schedule, Path(folder, "policy.py"), to=arm)
            rival = Rival(runpy.run_path(str(path))["transform"], arm)
        spec = TrainingSpec(schedule, schedule.epochs, seed, rival=rival)
        span = Span.whole(spec, Path(folder), validates=False)
        test = learner.train(span, lambda trained: trained.evaluate("test", exact=True))
    return learner.profile.scoring.scores(test).error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=["eurosat", "chars"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    given = parser.parse_args()
    print("| Test error in %, each seed | " + " | ".join(given.arms) + " |")
    for name in given.sets:
        schedule = pba.Schedule.load(SCHEDULES / f"{name}.json")
        config = pba.TrainConfig(data=given.folder / name, epochs=schedule.epochs)
        job = plan_job(config, build_catalog(config), "cpu", 1)
        cells = []
        with open_learner(job) as learner:
            for arm in given.arms:
                seeds = range(1, 1 + given.seeds)
                errors = [test_error(learner, schedule, arm, seed) for seed in seeds]
                cells.append(", ".join(f"{100 * error:.1f}" for error in errors))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
