"""pba train, and pba.train"""

from pba.cli.terminal import on_terminal, say
from pba.commands import train as command
from pba.core.log import warn
from pba.core.settings import TrainConfig
from pba.core.wording import shown_error
from pba.evolution.scores import METRICS, score_name
from pba.report.mistakes import figures_in_words
from pba.runs.results import TrainResult, TrainSummary
from pba.training.model_card import MODEL_FILE


@on_terminal()
def train(config: TrainConfig) -> TrainResult:
    """Train one model under a schedule. The same call again resumes, or returns the result."""
    out, summary = command.train(config)
    _say_errors(summary)
    for note in summary.notes:
        say(note)
    if summary.figures:
        say(figures_in_words(summary.figures))
    if summary.warning:
        warn(summary.warning)
    if not config.program:
        say(f"Model: {out / MODEL_FILE}")
    if (out / "report.html").exists():
        say(f"Report: {out / 'report.html'}")
    return TrainResult(out, summary.val_error, summary.test_error, summary.home_error)


def _say_errors(summary: TrainSummary) -> None:
    counts = {**summary.splits, "home": summary.home_images}
    name = score_name(summary.metric)
    titles = {"val": f"Validation {name}", "test": f"Test {name}", "home": f"{name} at home"}
    for split, title in titles.items():
        score = getattr(summary, f"{split}_{METRICS[summary.metric]}")
        if score is None:
            continue
        shown = shown_error(score, summary.error_is_share and summary.metric != "loss", decimals=2)
        line = f"{title.capitalize()}: {shown}"
        if counts[split]:
            line += f" of {counts[split]:,} images"
        if split in summary.away:
            line += " from another site"
        if summary.metric != "accuracy":
            error = getattr(summary, f"{split}_error")
            line += f" (the error is {shown_error(error, summary.error_is_share, decimals=2)})"
        say(line)
