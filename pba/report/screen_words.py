"""A screen's findings in words."""

from collections.abc import Callable
from functools import partial

from pba.core.log import note
from pba.core.wording import listing, shown_error
from pba.evolution.screening import Finding, Screening
from pba.policy.knobs import knob_named
from pba.report.site_words import diagnosis_lines, restraint_lines

HEADINGS = {"changes": "Changes the label", "unclear": "Unclear", "keeps": "Keeps the label"}
_FLIPPING = {
    "mirror": "Mirroring",
    "upside down": "Turning upside down",
    "back to front": "Turning back to front",
    "quarter turns": "A quarter turn",
}
_CLASSES_LOGGED = 12
_FEW_IMAGES = 200

Shown = Callable[[float], str]  # an error, as its task writes it


def log_screening(screening: Screening, is_share: bool) -> None:
    shown = partial(shown_error, is_share=is_share)
    note(headline(screening, shown))
    if screening.findings:
        note("Here is its error under each change to the images:")
    for heading, line in verdict_lines(screening, shown).items():
        note(line, heading=f"{heading}:".ljust(19))
    for line in class_lines(screening, _CLASSES_LOGGED) + practice_lines(screening, shown):
        note(line)
    for line in diagnosis_lines(screening.site) if screening.site else ():
        note(line)
    for line in restraint_lines(screening):
        note(line)


def log_main_findings(screening: Screening, is_share: bool) -> None:
    """Only what a search leaves out, and the flips that it still has to try."""
    shown = partial(shown_error, is_share=is_share)
    note(headline(screening, shown))
    ruled_out = verdict_lines(screening, shown).get(HEADINGS["changes"])
    if ruled_out:
        note(ruled_out, heading=f"{HEADINGS['changes']}:".ljust(19))
    for line in practice_lines(screening, shown) + restraint_lines(screening):
        note(line)


def practice_lines(screening: Screening, shown: Shown) -> list[str]:
    """A line for each flip that the scout only had to get used to."""
    return [
        f"{_FLIPPING[each.words]} may only be unfamiliar: a little training with it took the "
        f"error from {shown(each.error)} to {shown(each.error_after_practice)}."
        for each in screening.findings
        if each.error_after_practice is not None and screening.verdict(each.knob) != "changes"
    ]


def headline(screening: Screening, shown: Shown) -> str:
    if screening.error is None or screening.guessing_error is None:
        return "The scout's training diverged, so it judges nothing. Lower the learning rate."
    errors = (
        f"{shown(screening.error)} on {screening.images:,} validation images, where guessing has "
        f"{shown(screening.guessing_error)}"
    )
    if screening.can_judge:
        return f"The scout's error is {errors}."
    more = "More images, more epochs" if screening.images < _FEW_IMAGES else "More epochs"
    return (
        f"The scout learned too little to judge: its error is {errors}. {more} or a pretrained "
        "model would help it."
    )


def change_name(finding: Finding) -> str:
    if knob_named(finding.knob).is_all_or_nothing:
        return finding.words
    return f"{finding.words} {finding.level:.3g}"


def verdict_lines(screening: Screening, shown: Shown) -> dict[str, str]:
    """Under each heading, the changes with the scout's error, the costliest first."""
    lines = {}
    for verdict, heading in HEADINGS.items():
        findings = [each for each in screening.findings if each.verdict == verdict]
        findings.sort(key=lambda each: -each.error)
        if findings:
            parts = [f"{change_name(each)} ({shown(each.error)})" for each in findings]
            lines[heading] = ", ".join(parts)
    return lines


def class_lines(screening: Screening, most: int) -> list[str]:
    """A line for each flip that does not fit some class, naming at `most` so many."""
    lines = []
    for finding in screening.findings:
        classes = finding.classes
        if not classes or not classes.misfits:
            continue
        line = _FLIPPING[finding.words]
        if classes.fits:
            line += f" fits {listing(classes.fits, most)}; it"
        line += f" does not fit {listing(classes.misfits, most)}"
        if classes.turns_into:
            swaps = [f"{before} into {after}" for before, after in classes.turns_into.items()]
            line += f"; it turns {listing(swaps, most)}"
        lines.append(line + ".")
    return lines
