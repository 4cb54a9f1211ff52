"""The workers of a running Ray, and what they can be asked to do with their learners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from pba.core.advice import explain
from pba.core.errors import RunError
from pba.core.log import warn
from pba.evolution.learner import Result
from pba.evolution.population import Population
from pba.training.resources import Workers
from pba.tuning.worker import with_warnings


@dataclass
class Pool:
    learner_file: str
    workers: Workers
    threads: int
    shared: bool  # the Ray is someone else's
    _warned: set[str] = field(default_factory=set)

    def evolve(self, population: Population) -> None:
        """Runs its rounds, as trials of Ray Tune, until the search is over."""
        from pba.tuning.experiment import evolve  # Tune takes seconds to import

        evolve(population, self)

    def run_all(
        self, works: Sequence[Callable[[Any], None]], meanwhile: Callable[[], None]
    ) -> None:
        """Gives each work a learner, and calls `meanwhile` every second."""
        self._run(works, keeps_workers=True, meanwhile=meanwhile)

    def run_one(
        self, work: Callable[[Any], Result], meanwhile: Callable[[], None] = lambda: None
    ) -> Result:
        """Gives the work a learner. A worker on a GPU then ends, which frees its share."""
        (result,) = self._run([work], not (self.workers.gpu_share or self.shared), meanwhile)
        return result

    def _run(
        self,
        works: Sequence[Callable[[Any], Result]],
        keeps_workers: bool,
        meanwhile: Callable[[], None],
    ) -> list[Result]:
        """The results, as they end. Ray retries a work that was killed, which then resumes."""
        task = ray.remote(
            num_cpus=self.threads,
            num_gpus=self.workers.gpu_share,
            max_calls=0 if keeps_workers else 1,
            max_retries=3,
        )(with_warnings)
        waiting = list(works)
        running: list[ray.ObjectRef] = []
        results = []
        try:
            while waiting or running:
                while waiting and len(running) < self.workers.count:
                    running.append(task.remote(self.learner_file, waiting.pop(0)))
                # A wait without a timeout would not notice Ctrl-C on every platform.
                ended, running = ray.wait(running, timeout=1)
                for result, messages in ray.get(ended):
                    for message in sorted(set(messages) - self._warned):
                        self._warned.add(message)
                        warn(message)
                    results.append(result)
                meanwhile()
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise explain(cause) or RunError(f"A training failed: {cause!r}") from None
        finally:
            if self.shared:  # a private Ray ends with all its tasks
                for reference in running:
                    ray.cancel(reference)
        return results
