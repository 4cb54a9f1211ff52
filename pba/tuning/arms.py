"""The trainings of a comparison as Ray tasks."""

from collections.abc import Iterator

import ray

from pba.errors import RunError, explain
from pba.training.arms import ArmTraining
from pba.training.hardware import Slots
from pba.tuning.worker import warm_trainer


def _train(job_path: str, training: ArmTraining) -> None:
    if not training.is_done():
        training.run(warm_trainer(job_path))


def train_arms(
    job_path: str, trainings: list[ArmTraining], slots: Slots, threads: int, shared_ray: bool
) -> Iterator[None]:
    """Yield as each one ends. Ray retries a killed one, which resumes from its checkpoint."""
    # max_calls=0 keeps a GPU worker, and so its trainer, from one task to the next.
    task = ray.remote(num_cpus=threads, num_gpus=slots.gpu_share, max_calls=0, max_retries=3)(
        _train
    )
    waiting = list(trainings)
    running: list[ray.ObjectRef] = []
    try:
        while waiting or running:
            while waiting and len(running) < slots.number:
                running.append(task.remote(job_path, waiting.pop(0)))
            # A wait without a timeout would not notice Ctrl-C on every platform.
            ended, running = ray.wait(running, timeout=1)
            yield from ray.get(ended)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise explain(cause) or RunError(f"A training failed: {cause!r}") from None
    finally:
        for reference in running if shared_ray else ():  # a private Ray ends with all its tasks
            ray.cancel(reference)
