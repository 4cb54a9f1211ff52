"""What a screen found, as it is stored, and what that allows a policy to do."""

from typing import Literal

from pydantic import Field

from pba.core.records import Record
from pba.evolution.diagnosis import Diagnosis
from pba.policy.knobs import SEARCHED_KNOBS, knob_named
from pba.policy.policy import Policy

Verdict = Literal["keeps", "unclear", "changes"]
_BEST_TO_WORST: tuple[Verdict, ...] = ("keeps", "unclear", "changes")
# Shares of its skill that a scout may lose. One that never saw a change minds even a harmless one.
KEEPS = 0.15
CHANGES = 0.4
_CHANCE_MISFITS = 0.1  # of the classes
_TURNS_IN_A_CIRCLE = 4


class ClassFit(Record):
    """The classes that a flip fits. One in neither list has few images, or was hardly learned."""

    fits: list[str]
    misfits: list[str]
    turns_into: dict[str, str]
    is_ruinous: bool  # for some class, beyond any doubt

    @property
    def is_doubtful(self) -> bool:
        """Among many classes, a few seem not to fit by chance."""
        judged = len(self.fits) + len(self.misfits)
        return len(self.misfits) > _CHANCE_MISFITS * judged

    @property
    def swaps_labels(self) -> bool:
        """Some class comes back to itself by way of others, as b does by way of d.

        Images that are merely unfamiliar all fall into a few classes, and stay there.
        """
        for name in self.turns_into:
            reached: str | None = name
            for _ in range(_TURNS_IN_A_CIRCLE):
                reached = self.turns_into.get(reached or "")
                if reached == name:
                    return self.is_ruinous
        return False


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
    # Under a flip that the scout failed on, after a little training with it.
    error_after_practice: float | None = Field(default=None, exclude_if=lambda error: error is None)


class Screening(Record):
    """What a screen found. It has no `findings` if the scout learned too little to judge."""

    FORMAT = "pba-screen"
    scout_epochs: int
    images: int = 0
    error: float | None = None  # None if the scout diverged
    guessing_error: float | None = None
    can_judge: bool = False
    is_backwards: bool = Field(default=False, exclude=True)  # it is clearly worse than guessing
    findings: list[Finding] = []
    forbidden: list[str] = []  # knobs that were not tried
    site: Diagnosis | None = Field(default=None, exclude_if=lambda site: site is None)
    # Of the knobs that another site calls for, as far as they keep the label.
    site_levels: dict[str, float] = Field(default={}, exclude_if=lambda levels: not levels)
    operations: list[str] = Field(default=[], exclude_if=lambda names: not names)  # the user's

    @property
    def searched(self) -> list[str]:
        only_for_the_site = [name for name in self.site_levels if name not in SEARCHED_KNOBS]
        return [*only_for_the_site, *SEARCHED_KNOBS, *self.operations]

    def finding(self, knob: str) -> Finding | None:
        """The one that decides: a flip's worst, or another knob's gentlest."""
        tried = [finding for finding in self.findings if finding.knob == knob]
        if not tried:
            return None
        if knob_named(knob).is_flip:
            return max(tried, key=lambda each: (_BEST_TO_WORST.index(each.verdict), each.rise))
        return tried[-1]

    def verdict(self, knob: str) -> Verdict:
        finding = self.finding(knob)
        return finding.verdict if finding else "unclear"

    def nearly_keeps(self, knob: str) -> bool:
        """What it cost the scout is nearer to keeping the label than to changing it."""
        tried = [finding for finding in self.findings if finding.knob == knob]
        return bool(tried) and all(each.skill_lost < (KEEPS + CHANGES) / 2 for each in tried)

    def may_be_unfamiliar(self, flip: str) -> bool:
        """The scout failed on it, but it turns no label into another."""
        fits = [each.classes for each in self.findings if each.knob == flip and each.classes]
        return self.verdict(flip) == "changes" and not any(fit.swaps_labels for fit in fits)

    def allow_for_the_site(self, knob: str, level: float) -> None:
        """The scout got used to the knob, so up to this level it was only unfamiliar."""
        self.site_levels[knob] = level
        for finding in self.findings:
            is_covered = finding.level <= level or knob_named(knob).is_share
            if finding.knob == knob and finding.verdict == "changes" and is_covered:
                finding.verdict = "unclear"

    def limit(self, knob: str) -> float | None:
        """The level that still fits, if a stronger one changed the label."""
        tried = [finding for finding in self.findings if finding.knob == knob]
        if len(tried) < 2 or knob_named(knob).is_flip:
            return None
        return tried[-1].level

    def allows(self, knob: str) -> bool:
        if knob in self.forbidden:
            return False

        # An operation that changed the label in full must clearly keep it at half its strength.
        is_suspect = knob in self.operations and self.limit(knob)
        if knob_named(knob).is_all_or_nothing or is_suspect:
            return self.verdict(knob) == "keeps"
        return self.verdict(knob) != "changes"

    def fitted(self, policy: Policy) -> Policy:
        """The policy without what the screen does not allow, and within its limits."""
        for name in self.searched:
            knob = knob_named(name)
            limit = self.limit(name)
            if not self.allows(name):
                policy = policy.with_level(name, knob.off)
            elif limit is not None:
                policy = policy.with_level(name, min(policy.level(name), limit, key=knob.strength))
        return policy

    def without_doubts(self, policy: Policy) -> Policy:
        """Also without the knobs that cost the scout something, yet too little to rule them out."""
        for name in self.searched:
            if self.can_judge and self.verdict(name) == "unclear":
                policy = policy.with_level(name, knob_named(name).off)
        return self.fitted(policy)

    def with_operations(self, policy: Policy) -> Policy:
        """Also with each of the user's, as far as the screen allows."""
        for name in self.operations:
            policy = policy.with_level(name, knob_named(name).usual)
        return self.fitted(policy)
