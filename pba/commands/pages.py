"""What a run's report says of the run itself."""

from collections.abc import Mapping
from typing import Any

from pba.commands.run import Run
from pba.policy.schedule import Schedule
from pba.report.html import Frame
from pba.report.page import Page
from pba.report.previews import Previews
from pba.report.site_samples import sites_of
from pba.runs.command_lines import written_settings
from pba.runs.data_checks import counts_in_words
from pba.runs.naming import short_name
from pba.runs.record import NOUNS
from pba.training.job import Job


def frame_of(run: Run[Any], job: Job) -> Frame:
    catalog = run.catalog
    scoring = catalog.task.scoring
    command = run.folder.command
    settings = {"images": counts_in_words(catalog), "task": catalog.task, "error": scoring.ERROR}
    for name, value in written_settings(run.config, job.recipe.settings()).items():
        if value not in (None, []) and name != "task":
            settings[name] = value
    title = f"{NOUNS[command].title()}: {short_name(run.config.data)}"
    path = run.folder.path / "report.html"
    sites = sites_of(catalog, shows_test=bool(run.schedule))
    return Frame(
        path,
        command,
        title,
        settings,
        catalog.warnings,
        scoring.IS_SHARE,
        run.config.metric,
        catalog.source.root,
        sites,
    )


def page_of(run: Run[Any], job: Job, schedule: Schedule, commands: Mapping[str, str]) -> Page:
    previews = Previews.of_job(job)
    legend = previews.kind.legend()
    return Page(frame_of(run, job), schedule, previews.under, previews.labels, commands, legend)
