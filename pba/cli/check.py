"""pba check"""

import json
from typing import Any

import numpy as np

from pba.cli.terminal import on_terminal, say, table
from pba.commands import check as command
from pba.core.settings import SiteConfig
from pba.core.wording import printable
from pba.data.catalog import Catalog
from pba.report.site_words import diagnosis_lines

_ROWS_SHOWN = 50


@on_terminal()
def check(config: SiteConfig, as_json: bool, out: str | None = None) -> None:
    """Prints the whole report, and only then fails if a run would refuse these files."""
    catalog, sheet, site = command.check(config, out)
    if as_json:
        of_the_site = {"site": site.model_dump()} if site else {}
        print(json.dumps(_document(catalog) | of_the_site, indent=2))
    else:
        lines = ["", *diagnosis_lines(site)] if site else []
        print(printable("\n".join([*_lines(catalog), *lines])))
    if site and site.differs and not sheet and not as_json:
        say("To see that in pictures, add --out site.png.")
    if sheet:
        say(f"Wrote {sheet}")
    catalog.check_failures(config.strict)


def _document(catalog: Catalog) -> dict[str, Any]:
    return {
        "format": "pba-check",
        "version": 1,
        "task": catalog.task.NAME,
        "notes": catalog.notes,
        "classes": catalog.task.names,
        "splits": catalog.counts,
        **catalog.task.labels.totals(catalog.targets),
        "skipped": [{"path": path, "reason": reason} for path, reason, _ in catalog.skipped],
        "warnings": catalog.warnings,
    }


def _lines(catalog: Catalog) -> list[str]:
    lines = [f"{len(catalog.rows):,} images. Task: {catalog.task}.", *catalog.notes]
    if len(catalog.rows):
        lines.append(_sizes_in_words(catalog.sizes))
    lines += ["", _labels_by_split(catalog), ""]
    lines += [f"Skipped {path}: {reason}." for path, reason, _ in catalog.skipped]
    lines += [f"Warning: {warning}" for warning in catalog.warnings]
    if not catalog.skipped and not catalog.warnings:
        lines.append("No problems found.")
    return lines


def _sizes_in_words(sizes: np.ndarray) -> str:
    low, middle, high = np.quantile(sizes, [0, 0.5, 1], axis=0).astype(int)
    count = len(np.unique(sizes, axis=0))
    if count == 1:
        return f"All images are {low[0]} high and {low[1]} wide."
    return (
        f"Height {low[0]} to {high[0]} (median {middle[0]}), width {low[1]} to {high[1]} "
        f"(median {middle[1]}); {count:,} different sizes."
    )


def _labels_by_split(catalog: Catalog) -> str:
    columns = [catalog.task.labels.summary(catalog.targets_of(split)) for split in catalog.spans]
    names = list(columns[0])[:_ROWS_SHOWN]
    rows = [[name, *(column[name] for column in columns)] for name in names]
    rows.append(["in all", *(f"{len(span):,}" for span in catalog.spans.values())])
    return table(["", *catalog.spans], rows)
