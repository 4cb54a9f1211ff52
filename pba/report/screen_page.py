"""What a report shows of a screen."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from pba.evolution.screening import Finding, Screening
from pba.policy.policy import Policy
from pba.report.describe import describe_stages
from pba.report.html import write_page
from pba.report.page import Page, example_rows
from pba.report.screen_words import HEADINGS, change_name, class_lines, headline, practice_lines
from pba.report.site_words import restraint_lines

_CLASSES_NAMED = 200
_FLIPS = {
    "mirror": Image.Transpose.FLIP_LEFT_RIGHT,
    "upside down": Image.Transpose.FLIP_TOP_BOTTOM,
    "quarter turns": Image.Transpose.ROTATE_90,
}


class Row(NamedTuple):
    name: str
    finding: Finding
    pictures: Sequence[Image.Image]


class ScreenSection(NamedTuple):
    screening: Screening
    headline: str
    originals: Sequence[Image.Image]
    rows: dict[str, list[Row]]  # under each heading
    class_lines: list[str]


def screen_section(page: Page, screening: Screening) -> ScreenSection:
    originals = page.samples(Policy(), 0)
    reflect = page.schedule.at(0).reflect
    rows: dict[str, list[Row]] = {heading: [] for heading in HEADINGS.values()}
    for finding in sorted(screening.findings, key=lambda finding: -finding.error):
        if finding.words in _FLIPS:
            pictures = [image.transpose(_FLIPS[finding.words]) for image in originals]
        elif finding.knob == "turn":  # back to front, which leaves the middle slice as it is
            pictures = list(originals)
        else:
            policy = Policy(share=1, reflect=reflect).with_level(
                finding.knob, finding.level, share=1
            )
            pictures = list(page.samples(policy, 0))
        rows[HEADINGS[finding.verdict]].append(Row(change_name(finding), finding, pictures))
    return ScreenSection(
        screening,
        headline(screening, page.frame.shown),
        originals,
        {heading: found for heading, found in rows.items() if found},
        [
            *restraint_lines(screening),
            *class_lines(screening, _CLASSES_NAMED),
            *practice_lines(screening, page.frame.shown),
        ],
    )


def write_screen_report(page: Page, screening: Screening) -> None:
    write_page(
        "screen.html",
        page.frame,
        page=page,
        screen=screen_section(page, screening),
        stages=describe_stages(page.schedule),
        examples=example_rows(page.schedule, page.samples),
    )
