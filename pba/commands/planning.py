"""Plans what a run trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pba.commands.built_in_trainee import BuiltInTrainee, shared_paths
from pba.commands.program_trainee import ProgramTrainee
from pba.commands.run import Run
from pba.commands.trainee import Trainee
from pba.runs.folder import LOCK_FILE
from pba.tuning.placement import Placement, placed


def trainee_alone(run: Run[Any]) -> Trainee:
    """For one training that has this machine to itself."""
    return ProgramTrainee.alone(run) if run.config.program else BuiltInTrainee.alone(run)


@contextmanager
def trainee_on_workers(run: Run[Any]) -> Iterator[tuple[Trainee, Placement]]:
    paths = [] if run.config.program else shared_paths(run.catalog)
    kind = ProgramTrainee if run.config.program else BuiltInTrainee
    with placed(run.config, [*paths, str(run.folder.path / LOCK_FILE)]) as placement:
        yield kind.on_workers(run, placement), placement
