"""pba check"""

import json
from pathlib import Path

import numpy as np

from pba.cli.terminal import say
from pba.core.outputs import save_png
from pba.core.settings import DataConfig
from pba.core.wording import printable
from pba.data.catalog import Catalog
from pba.data.sites import open_catalog
from pba.runs.folder import refuse_inside

_ROWS_SHOWN = 50


def check(config: DataConfig, as_json: bool, out: str | None = None) -> None:
    """Print the whole report, and only then fail if a run would refuse these files."""
    sheet = Path(out).expanduser() if out else None
    if sheet and sheet.suffix.lower() != ".png":
        sheet /= "samples.png"
    if sheet:
        refuse_inside(sheet, Path(str(config.data)).expanduser())
    catalog = open_catalog(config)
    if as_json:
        report = {
            "format": "pba-check",
            "version": 1,
            "task": catalog.task.NAME,
            "notes": catalog.notes,
            "classes": catalog.task.names,
            "splits": catalog.counts,
            **catalog.task.totals(catalog.targets),
            "skipped": [skipped._asdict() for skipped in catalog.skipped],
            "warnings": catalog.warnings,
        }
        print(json.dumps(report, indent=2))
    else:
        print(printable("\n".join(_lines(catalog))))
    if sheet:
        from pba.report.samples import sheet_of_samples  # slow to import

        save_png(sheet_of_samples(catalog), sheet, "pba check")
        say(f"Wrote {sheet}")
    catalog.check_failures(config.strict)


def _sizes_in_words(sizes: np.ndarray) -> str:
    low, middle, high = np.quantile(sizes, [0, 0.5, 1], axis=0).astype(int)
    count = len(np.unique(sizes, axis=0))
    if count == 1:
        return f"All images are {low[0]} high and {low[1]} wide."
    return (
        f"Height {low[0]} to {high[0]} (median {middle[0]}), width {low[1]} to {high[1]} "
        f"(median {middle[1]}); {count:,} different sizes."
    )


def _lines(catalog: Catalog) -> list[str]:
    lines = [f"{len(catalog.rows):,} images. Task: {catalog.task}.", *catalog.notes]
    if len(catalog.rows):
        lines.append(_sizes_in_words(catalog.sizes))
    lines += ["", "".join(f"{split:>9}" for split in catalog.spans)]
    tallies = [catalog.task.tally(catalog.targets_of(split)) for split in catalog.spans]
    for name in list(tallies[0])[:_ROWS_SHOWN]:
        lines.append("".join(f"{tally[name]:>9}" for tally in tallies) + f"  {name}")
    lines += ["".join(f"{len(span):9,}" for span in catalog.spans.values()) + "  in all", ""]
    lines += [f"Skipped {path}: {reason}." for path, reason in catalog.skipped]
    lines += [f"Warning: {warning}" for warning in catalog.warnings]
    if not catalog.skipped and not catalog.warnings:
        lines.append("No problems found.")
    return lines
