"""A diagnosis of another site, in words and pictures."""

from typing import NamedTuple

from PIL import Image

from pba.analysis.site.study import SiteStudy
from pba.core.wording import in_a_row
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.screening import Screening
from pba.images.conversion import to_pil
from pba.policy.knobs import knob_named


class SiteSection(NamedTuple):
    lines: list[str]
    rows: dict[str, list[Image.Image]]


def site_section(study: SiteStudy) -> SiteSection:
    return SiteSection(diagnosis_lines(study.diagnosis), site_rows(study))


def diagnosis_lines(found: Diagnosis) -> list[str]:
    height, width = found.size
    measured = f"Measured on {found.images:,} of them, at {height}x{width}."
    if not found.differs:
        return [
            "The site's images look no more different from your training images than others from "
            f"home do, so they call for no further augmentation. {measured}"
        ]
    how = f"are {in_a_row(found.looks)} than" if found.looks else "differ from"
    lines = [f"The site's images {how} your training images. {measured}"]
    if found.levels:
        knobs = in_a_row([_named(knob, level) for knob, level in found.levels.items()])
        lines.append(f"The knobs account for {found.explained:.0%} of the difference: {knobs}.")
    else:
        lines.append("The knobs account for 0% of the difference.")
    if found.leaves_much:
        lines.append(
            "What is left is large, and augmentation will not mend it. Labelled images from the "
            "site among the training images would."
        )
    return lines


def restraint_lines(screening: Screening) -> list[str]:
    """What the site calls for, and the labels do not allow."""
    if not screening.site:
        return []
    lines = []
    for knob, wanted in screening.site.levels.items():
        level = screening.site_levels.get(knob, 0)
        if level < wanted:
            instead = f"has {level:.3g}" if level else "goes without"
            lines.append(f"{_named(knob, wanted)} changes the label, so the schedule {instead}.")
    return [line[0].upper() + line[1:] for line in lines]


def site_rows(study: SiteStudy) -> dict[str, list[Image.Image]]:
    rows = {"at the site": study.real}
    if study.diagnosis.levels:
        rows["training images, changed to match"] = study.changed
        rows["the same, unchanged"] = study.unchanged
    else:
        rows["the nearest training images"] = study.unchanged
    return {title: [to_pil(each, layout="CHW") for each in row] for title, row in rows.items()}


def _named(knob: str, level: float) -> str:
    words = knob_named(knob).words
    if knob == "borrow":
        return f"borrowing {words}"
    if knob_named(knob).is_share:
        return words
    return f"{'rotation' if knob == 'rotate' else words} {level:.3g}"
