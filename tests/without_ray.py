"""Runs a search's members one after the other in this process, where the product uses Ray Tune."""

from contextlib import contextmanager
from tempfile import mkdtemp
from types import SimpleNamespace

from pba.evolution.member import run_round
from pba.tuning.placement import Placement


def evolve(population, learner):
    while not population.is_over():
        folders = {}
        for _, spec in population.begin_round():
            parent = population.journal.tune_folder / "here" / f"member-{spec.member}"
            parent.mkdir(parents=True, exist_ok=True)
            folders[spec.member] = mkdtemp(prefix="checkpoint_", dir=parent)
            result = run_round(lambda: learner, spec, parent / folders[spec.member])
            population.receive(spec.member, result)
        population.end_round(folders)


@contextmanager
def _started(placement, open_learner, workers, work):
    with open_learner() as learner:
        yield SimpleNamespace(
            workers=workers,
            shared=False,
            evolve=lambda population: evolve(population, learner),
            run_one=lambda task, meanwhile=None: task(learner),
            run_all=lambda tasks, meanwhile: [task(learner) for task in tasks],
        )


@contextmanager
def without_ray():
    """Within it, `pba.search` and `pba.compare` start no other process."""
    usual = Placement.started
    Placement.started = _started
    try:
        yield
    finally:
        Placement.started = usual
