"""Runs a population as a Tune experiment, starting another from the journal if a worker is lost."""

import logging
import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from pyarrow.fs import LocalFileSystem
from ray import tune

from pba.core.advice import explain
from pba.evolution.population import Population
from pba.tuning.pool import Pool
from pba.tuning.ray_internals import environment, on_started_workers
from pba.tuning.scheduler import BarrierPBT, WorkerLost
from pba.tuning.trainable import Member

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # they drop points; we write the events ourselves
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, fit() returns from Ctrl-C as if it had finished
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the journal replaces Tune's snapshots
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def evolve(population: Population, pool: Pool) -> None:
    while not population.is_over():
        scheduler = BarrierPBT(population, pool)
        try:
            workers = nullcontext() if pool.shared or pool.workers.gpus else on_started_workers()
            with environment(_TUNE_SETTINGS), _quiet_tune(), workers:
                _tuner(scheduler, {"CPU": pool.threads, "GPU": pool.workers.gpu_share}).fit()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, tune.TuneError) and cause.__context__:
                cause = cause.__context__  # Tune wraps whatever the scheduler raises
            advice = explain(cause)
            if advice:
                raise advice from None
            if population.is_over():  # Tune cannot list the results of trials that never began
                return
            if not isinstance(cause, WorkerLost):
                raise
            population.note_crash(*cause.args)
        except BaseException:  # Tune cleans up after errors, but not after Ctrl-C
            if pool.shared and scheduler.controller:
                scheduler.controller.cleanup()  # or our actors would outlive the search
            raise
        else:
            if not population.is_over():  # Tune stops quietly on SIGUSR1
                raise KeyboardInterrupt


def _tuner(scheduler: BarrierPBT, resources: dict[str, float]) -> tune.Tuner:
    population = scheduler.population
    return tune.Tuner(
        tune.with_resources(Member, resources),
        param_space={"member": tune.grid_search(list(range(population.pbt.population)))},
        tune_config=tune.TuneConfig(
            scheduler=scheduler,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: f"member-{trial.config['member']}",
        ),
        run_config=tune.RunConfig(
            # A name of its own, so that a straggler from a killed attempt overwrites nothing.
            name=secrets.token_hex(4),
            storage_path=str(population.journal.tune_folder),
            storage_filesystem=LocalFileSystem(),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


@contextmanager
def _quiet_tune() -> Iterator[None]:
    """What matters of Tune's log reaches the user as our own errors and warnings."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
