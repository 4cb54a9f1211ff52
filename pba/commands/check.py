"""pba check"""

import json

import numpy as np

from pba.config.settings import DataConfig
from pba.data.catalog import Catalog, build_catalog
from pba.system.console import printable

_ROWS_SHOWN = 50


def check(config: DataConfig, as_json: bool) -> None:
    """Print the whole report, and only then fail if a run would refuse these files."""
    catalog = build_catalog(config)
    if as_json:
        report = {
            "format": "pba-check",
            "version": 1,
            "task": catalog.task.NAME,
            "notes": catalog.notes,
            "classes": catalog.task.names,
            "splits": catalog.counts,
            "skipped": [skipped._asdict() for skipped in catalog.skipped],
            "warnings": catalog.warnings,
        }
        print(json.dumps(report, indent=2))
    else:
        print(printable("\n".join(_lines(catalog))))
    catalog.check_failures(config.strict)


def _lines(catalog: Catalog) -> list[str]:
    lines = [f"{len(catalog.rows):,} images. Task: {catalog.task}.", *catalog.notes]
    if len(catalog.rows):
        low, middle, high = np.quantile(catalog.sizes, [0, 0.5, 1], axis=0).astype(int)
        lines.append(
            f"Height {low[0]} to {high[0]} (median {middle[0]}), width {low[1]} to {high[1]} "
            f"(median {middle[1]}); {len(np.unique(catalog.sizes, axis=0)):,} different sizes."
        )
    lines += ["", "".join(f"{split:>9}" for split in catalog.spans)]
    tallies = [catalog.task.tally(catalog.targets_of(split)) for split in catalog.spans]
    for name in list(tallies[0])[:_ROWS_SHOWN]:
        lines.append("".join(f"{tally[name]:>9}" for tally in tallies) + f"  {name}")
    lines += ["".join(f"{count:9,}" for count in catalog.counts.values()) + "  in all", ""]
    lines += [f"Skipped {path}: {reason}." for path, reason in catalog.skipped]
    lines += [f"Warning: {warning}" for warning in catalog.warnings]
    if not catalog.skipped and not catalog.warnings:
        lines.append("No problems found.")
    return lines
