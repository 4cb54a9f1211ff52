"""The share of training that goes to augmenting images and moving their labels, for each task.

    python scripts/benchmark_steps.py FOLDER_OF_THE_SETS

Each set has its default network for one core of a CPU, and the strongest of its task's starters.
"""

import argparse
import os
from pathlib import Path

import pba
from pba.data.catalog import build_catalog
from pba.evolution.learner import TrainingSpec
from pba.training.job import plan_job
from pba.training.trainer import Trainer, torch_settings

SETS = ("eurosat", "leaves", "dials", "polyps", "words", "cards")
EPOCHS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    given = parser.parse_args()
    os.environ["PBA_BACKEND"] = "cpu"
    print("| Set | Task | Share |")
    for name in given.sets:
        config = pba.TrainConfig(data=given.folder / name)
        job = plan_job(config, build_catalog(config), "cpu", threads=1)
        schedule = pba.Schedule.constant(job.learning.DEFAULTS.starters.heavy)
        spec = TrainingSpec(schedule, EPOCHS, seed=0)
        with torch_settings(job):
            trainer = Trainer(job)
            trainer.reset(0)
            trainer.train_epoch(spec, 0)  # which fills the cache and loads the kernel
            trainer.seconds.clear()
            for epoch in range(1, EPOCHS):
                trainer.train_epoch(spec, epoch)
        share = trainer.seconds["augmentation"] / trainer.seconds["training"]
        print(f"| {name} | {job.catalog.task.NAME} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
