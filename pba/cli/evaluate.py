"""pba evaluate"""

import json
import os
from dataclasses import asdict
from typing import Any

from pba.analysis.stress import STRENGTHS
from pba.cli.terminal import on_terminal, say, table
from pba.commands import evaluate as command
from pba.evolution.scores import Scores, score_name
from pba.report.mistakes import figures_in_words
from pba.runs.results import EvaluateResult
from pba.tasks.task import Task


@on_terminal()
def evaluate(
    run: str | os.PathLike[str],
    data: Any,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    device: str = "auto",
    task: Task | str | None = None,
    model: str | None = None,
    stress: bool = False,
    **reading: Any,
) -> EvaluateResult:
    """Score a run's model on the test split of its own data, or on all of any other data.

    `reading` are settings such as `label_column`. `task` and `model` are as for `load_model`.
    `stress` also scores it under changes of light, colour, blur, noise, JPEG, scale and rotation.
    """
    result, scoring, weakest = command.evaluate(
        run,
        data,
        split=split,
        out=out,
        device=device,
        task=task,
        own_model=model,
        stress=stress,
        reading=reading,
    )
    scores = Scores(result.loss, result.error, result.balanced_error)
    images = f"{result.images:,} {command.IMAGES[result.split]}"
    for metric in dict.fromkeys([result.metric, "accuracy"]):
        shown = scores.shown(metric, scoring.IS_SHARE, decimals=2)
        say(f"The {score_name(metric)} on {images} is {shown}.")
    for line in scoring.explanation():
        say(line)
    if result.figures:
        say(figures_in_words(result.figures))
    if result.stress:
        rows = [[kind, *map(scoring.shown, errors)] for kind, errors in result.stress.items()]
        say("\n".join(["", table(["", *STRENGTHS], rows), "", *weakest]))
    say(f"Report: {result.out / command.REPORT}")
    return result


def print_evaluation(as_json: bool, **options: Any) -> None:
    result = evaluate(**options)
    if as_json:
        document = {"format": "pba-evaluation", "version": 1, **asdict(result)}
        print(json.dumps(document, indent=2, default=str))
