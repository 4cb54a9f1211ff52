"""pba train, and pba.train"""

from pba.cli.terminal import on_terminal, say
from pba.commands import train as command
from pba.core.log import warn
from pba.core.settings import TrainConfig
from pba.core.wording import shown_error
from pba.report.mistakes import figures_in_words
from pba.runs.results import TrainResult, TrainSummary
from pba.training.predictor import MODEL_FILE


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
    say(f"Model: {out / MODEL_FILE}")
    if (out / "report.html").exists():
        say(f"Report: {out / 'report.html'}")
    return TrainResult(out, summary.val_error, summary.test_error, summary.home_error)


def _say_errors(summary: TrainSummary) -> None:
    counts = {**summary.splits, "home": summary.home_images}
    lines = [
        ("Validation error", "val", summary.val_error),
        ("Test error", "test", summary.test_error),
        ("Error at home", "home", summary.home_error),
    ]
    for title, split, error in lines:
        if error is None or not counts[split]:
            continue
        images = f"{counts[split]:,} images"
        if split in summary.away:
            images += " from another site"
        say(f"{title}: {shown_error(error, summary.error_is_share, decimals=2)} of {images}")
