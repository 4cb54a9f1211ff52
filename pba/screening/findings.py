"""What a screen found, as it is stored, and what that allows a policy to do."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from pba.policy.knobs import SEARCHED_KNOBS, SITE_KNOBS
from pba.policy.policy import Policy
from pba.storage.records import Record

Verdict = Literal["keeps", "unclear", "changes"]
_BEST_TO_WORST: tuple[Verdict, ...] = ("keeps", "unclear", "changes")


class ClassFit(Record):
    """Of one flip. A class in neither list has too few images, or was not learned well enough."""

    fits: list[str]
    misfits: list[str]
    turns_into: dict[str, str]
    is_ruinous: bool  # for some class, beyond any doubt


class Finding(Record):
    """What one change to the images did to the scout.

    Its skill is the distance from its own error to that of guessing. `skill_lost` is the share of
    that which the change cost. `rise` is the relative change in the score that a search ranks by.
    """

    knob: str
    words: str
    level: float
    verdict: Verdict
    error: float
    skill_lost: float
    skill_lost_interval: tuple[float, float]
    rise: float
    rise_interval: tuple[float, float]
    classes: ClassFit | None = None


class Screening(Record):
    """Without `findings`, the scout learned too little to judge."""

    FORMAT = "pba-screen"
    scout_epochs: int
    images: int = 0
    error: float | None = None  # None if the scout diverged
    guessing_error: float | None = None
    can_judge: bool = False
    findings: list[Finding] = []
    forbidden: list[str] = []  # knobs that were not tried
    # Validation is at another site. The scout judged at home, and left SITE_KNOBS to the search.
    is_for_a_site: bool = Field(default=False, exclude_if=lambda flag: not flag)

    def finding(self, knob: str) -> Finding | None:
        """The one that decides: a flip's worst, or another knob's gentlest."""
        tried = [finding for finding in self.findings if finding.knob == knob]
        if not tried:
            return None
        if SEARCHED_KNOBS[knob].is_flip:
            return max(tried, key=lambda each: (_BEST_TO_WORST.index(each.verdict), each.rise))
        return tried[-1]

    def verdict(self, knob: str) -> Verdict:
        finding = self.finding(knob)
        return finding.verdict if finding else "unclear"

    def limit(self, knob: str) -> float | None:
        """The level that still fits, if a stronger one changed the label."""
        tried = [finding for finding in self.findings if finding.knob == knob]
        if len(tried) < 2 or SEARCHED_KNOBS[knob].is_flip:
            return None
        return tried[-1].level

    def allows(self, knob: str) -> bool:
        if knob in self.forbidden:
            return False
        if self.is_for_a_site and knob in SITE_KNOBS:
            return True
        if SEARCHED_KNOBS[knob].is_all_or_nothing:
            return self.verdict(knob) == "keeps"
        return self.verdict(knob) != "changes"

    def fitted(self, policy: Policy) -> Policy:
        """The policy without what the screen does not allow, and within its limits."""
        values: dict[str, Any] = {}
        for name, knob in SEARCHED_KNOBS.items():
            limit = self.limit(name)
            if not self.allows(name):
                values[name] = knob.off
            elif limit is not None:
                values[name] = min(getattr(policy, name), limit, key=knob.strength)
        return replace(policy, **values)

    def without_doubts(self, policy: Policy) -> Policy:
        """Also without the knobs that cost the scout something, yet too little to rule them out."""
        values: dict[str, Any] = {}
        for name, knob in SEARCHED_KNOBS.items():
            if self.can_judge and self.verdict(name) == "unclear":
                values[name] = knob.off
        return replace(self.fitted(policy), **values)
