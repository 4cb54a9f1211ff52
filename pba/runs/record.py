"""run.json: what a run is recognised by when the same command comes again."""

from typing import Any

from pydantic import field_validator

from pba.core.records import Record
from pba.core.settings import SETTINGS

RECORD_FILE = "run.json"
SUMMARY_FILE = "summary.json"  # it is written last, and so marks a finished run
NOUNS = {"screen": "screen", "search": "search", "train": "training", "compare": "comparison"}
# Like DATA, these are compared by content. They are recorded for later runs to inherit.
SITE_DATA = ("val_data", "test_data", "site_images")
A_DATASET = "(a Dataset)"


class RunRecord(Record):
    FORMAT = "pba-run"
    VERSION = 2
    command: str
    asked: dict[str, Any]  # the settings that shape the result
    planned: dict[str, Any]  # those that were left open, as the first attempt filled them in
    inherited: list[str]  # the settings that may come from the run folder that is its schedule
    inputs: dict[str, str]  # fingerprints, under descriptions such as "train images"
    is_comparable: bool = True  # the same images, read today, have the same fingerprints

    @field_validator("planned")
    @classmethod
    def _holds_only_settings(cls, planned: dict[str, Any]) -> dict[str, Any]:
        unknown = planned.keys() - SETTINGS.keys()
        if unknown:
            raise ValueError(f"unknown setting {min(unknown)!r}")
        return planned
