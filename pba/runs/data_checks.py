"""The data that a run reads: checked, and fingerprinted."""

from pba.core.errors import PBAError
from pba.core.log import note, warn
from pba.core.questions import Question
from pba.core.settings import RunConfig
from pba.core.wording import listing
from pba.data.catalog import Catalog
from pba.images.conversion import PICTURE_CHANNELS
from pba.policy.forbid import NEED_RGB, lack_of_rgb, schedule_without
from pba.policy.schedule import Schedule

_SKIPPED_SHOWN = 5


def check_catalog(catalog: Catalog, config: RunConfig) -> None:
    """Runs the checks of `pba check`, and logs a summary."""
    catalog.check_failures(config.strict)
    obstacle = catalog.task.labels.obstacle()
    if obstacle:
        raise PBAError(obstacle)
    catalog.task.scoring.check_metric(config.metric)
    note(f"Data: {catalog.task}; {counts_in_words(catalog)} images.")
    log_findings(catalog)


def check_places(catalog: Catalog, schedule: Schedule) -> None:
    """Stops before a schedule moves images away from their labels. A search has judged its own."""
    is_judged = schedule.source.get("data") == catalog.fingerprint("train", "val")
    if catalog.places and not is_judged and any(p.moves_pixels for _, p in schedule.stages):
        question = Question(
            f"These labels seem to mark places or a box: {listing(list(catalog.places))}. The "
            "schedule moves the images, and not those numbers.",
            "Give a schedule that moves no pixel, such as colour. For a box, give --task "
            'detection, or in a Dataset {"boxes": tensor of shape (1, 4)}.',
            "fixed-labels",
        )
        note(question.ask(catalog.assumed))


def fitted_to_bands(schedule: Schedule, channels: int, policy_name: str | None) -> Schedule:
    if channels in PICTURE_CHANNELS or not schedule.rgb_needs:
        return schedule
    note(lack_of_rgb(schedule, f"images of {channels} bands", policy_name))
    return schedule_without(schedule, NEED_RGB)


def log_findings(catalog: Catalog) -> None:
    for each in catalog.notes:
        note(f"      {each}")
    for path, reason, _ in catalog.skipped[:_SKIPPED_SHOWN]:
        warn(f"Skipped {path}: {reason}.")
    if len(catalog.skipped) > _SKIPPED_SHOWN:
        warn(f"Skipped {len(catalog.skipped):,} files in all; `pba check` lists them.")
    for warning in catalog.warnings:
        warn(warning)


def counts_in_words(catalog: Catalog) -> str:
    return ", ".join(f"{count:,} {split}" for split, count in catalog.counts.items())


def image_fingerprints(catalog: Catalog, uses_test: bool) -> dict[str, str]:
    splits = ("train", "val", "test") if uses_test else ("train", "val")
    return {f"{split} images": catalog.fingerprint(split) for split in splits}
