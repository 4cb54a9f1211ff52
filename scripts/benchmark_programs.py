"""Does a search inside a program beat that program's own pipeline, and what does it cost?

    python scripts/benchmark_programs.py DATA_FOLDER --rows plain-eurosat lightning-polyps

Each row is one of examples/ on one image set, on one core. The schedule and the pipeline are
each trained with --seeds other seeds. Runs stay under --out, so the same command resumes.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import mean

from benchmark_quality import cell, line

import pba
from pba.analysis.arms import ArmTraining
from pba.evolution.learner import TrainingSpec
from pba.training.program.function import Program
from pba.training.program.learner import ProgramLearner, rehearse
from pba.training.rivals import Rival
from pba.tuning.alone import in_another_process

sys.path.append(str(Path(__file__).parents[1] / "examples"))

ROWS = {
    "plain-eurosat": ("plain_loop", "eurosat"),
    "plain-spots": ("plain_loop", "spots"),
    "plain-chars": ("plain_loop", "chars"),
    "lightning-polyps": ("lightning_masks", "polyps"),
    "trainer-spots": ("hugging_face_trainer", "spots"),
    "trainer-eurosat": ("hugging_face_trainer", "eurosat"),
}


def timed_once(path: Path, work: Callable[[], object]) -> float:
    if not path.exists():
        started = time.monotonic()
        work()
        path.write_text(json.dumps(time.monotonic() - started))
    return json.loads(path.read_text())


def measure(row: str, given: argparse.Namespace) -> tuple[list[float], list[float], float]:
    """The test errors of the pipeline and of the schedule, and the search's time in runs."""
    name, data = ROWS[row]
    example = import_module(name)
    function = partial(example.train, data=str((given.folder / data).resolve()))
    out = given.out.resolve() / row
    out.mkdir(parents=True, exist_ok=True)
    config = pba.SearchConfig(program=function, concurrency=1, out=out / "search")
    search = partial(in_another_process, partial(pba.search, config))
    search_seconds = timed_once(out / "search-seconds.json", search)

    program = Program(function, threads=1)
    traits, samples = in_another_process(partial(rehearse, program, 0, True, out / "logs"))
    learner = ProgramLearner(program, traits, samples, out / "logs")
    searched = TrainingSpec(pba.Schedule.load(out / "search"), traits.epochs, 0)
    arms = {"usual": searched._replace(rival=Rival(example.usual, "usual")), "searched": searched}
    errors = {arm: [] for arm in arms}
    seconds = []
    for seed in range(1, 1 + given.seeds):
        for arm, spec in arms.items():
            training = ArmTraining(arm, spec._replace(seed=seed), out)
            run = partial(in_another_process, partial(training.run, learner, len))
            spent = timed_once(out / f"{training.name}-seconds.json", run)
            if arm == "searched":  # a pipeline runs image by image, which would flatter the search
                seconds.append(spent)
            errors[arm].append(learner.profile.scoring.scores(training.result().test).error)
    return errors["usual"], errors["searched"], search_seconds / mean(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results/programs"))
    given = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    line("Test error x 100", "Its own pipeline", "Searched", "A search, in runs")
    line(*["---"] * 4)
    changes = []
    for row in given.rows:
        usual, searched, cost = measure(row, given)
        changes.append(mean(searched) / mean(usual) - 1)
        line(row, cell(usual), cell(searched, mean(usual)), f"{cost:.1f}")
    print(f"On average: {mean(changes):+.0%}")


if __name__ == "__main__":
    main()
