"""What reports and TensorBoard show of a learner, beside its scores."""

from collections.abc import Callable
from typing import NamedTuple, Self

from pba.data.kinds.cell_labels import Cells
from pba.evolution.scores import Scores
from pba.images.pictures import as_picture
from pba.report.previews import COUNT, Previews
from pba.training.built_in_learner import BuiltInLearner
from pba.training.job import Job
from pba.training.program.learner import ProgramLearner

_CLASSES_LOGGED = 100


class Portrait(NamedTuple):
    previews: Previews
    curves: Callable[[Scores], dict[str, float]]  # some scores, by the names that its field uses
    operations: list[str]  # the user's
    description: str

    @classmethod
    def of(cls, learner: BuiltInLearner | ProgramLearner) -> Self:
        if isinstance(learner, BuiltInLearner):
            return cls.of_job(learner.job)
        pictures = [as_picture(image) for image in learner.samples[:COUNT]]
        previews = Previews(
            [picture.expand(3, -1, -1) for picture in pictures],
            Cells(),
            shapes=[None] * len(pictures),
            labels=[""] * len(pictures),
            operations=learner.program.operations,
            bands=max(map(len, pictures), default=1),
        )
        names = list(learner.profile.operations)
        return cls(previews, _only_the_error, names, f"The program {learner.program}")

    @classmethod
    def of_job(cls, job: Job) -> Self:
        classes = ", ".join(job.task.names[:_CLASSES_LOGGED])
        description = f"{job}\n{job.task}: {classes}"
        return cls(Previews.of_job(job), job.task.scoring.curves, list(job.operations), description)


def _only_the_error(scores: Scores) -> dict[str, float]:
    return {"error": scores.error}
