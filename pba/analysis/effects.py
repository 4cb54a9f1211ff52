"""What a search learned about each knob, as summary.json holds it and in words."""

from collections.abc import Mapping
from typing import Literal, Self

from pba.core.records import Record

CLEAN_FINISH = "clean_finish"
Basis = Literal["training", "screen"]


class Effect(Record):
    """The relative change in the smooth score when a knob is on, with its 90% interval."""

    words: str  # knobs that went on and off together share these, and their figures
    change: float
    interval: tuple[float, float]
    verdict: Literal["helps", "harms", "unclear"]
    basis: Basis = "training"

    @classmethod
    def of(cls, words: str, change: float, low: float, high: float, basis: Basis) -> Self:
        verdict: Literal["helps", "harms", "unclear"] = "unclear"
        if low > 0:
            verdict = "harms"
        elif high < 0:
            verdict = "helps"
        return cls(words=words, change=change, interval=(low, high), verdict=verdict, basis=basis)

    def without_verdict(self) -> Self:
        low, high = self.interval
        return self.of(self.words, self.change, min(low, 0), max(high, 0), self.basis)

    @property
    def is_only_a_bound(self) -> bool:
        """The screen let the knob pass, and no training measured it."""
        return self.basis == "screen" and self.verdict == "unclear"


def distinct(effects: Mapping[str, Effect]) -> list[Effect]:
    """One effect for each group of knobs, from the most harmful to the most helpful."""
    by_words = {effect.words: effect for effect in effects.values()}
    return sorted(by_words.values(), key=lambda effect: -effect.change)


def measured_on(is_imitated: bool) -> str:
    """What follows a score's name if images from home stood in for another site's."""
    return " on imitated images" if is_imitated else ""


def findings(
    effects: Mapping[str, Effect], score: str = "loss", is_imitated: bool = False
) -> dict[str, str]:
    """The lines Harms, Helps and Unclear; those with nothing to say are left out."""
    lines: dict[str, list[str]] = {"harms": [], "helps": [], "unclear": []}
    for effect in sorted(distinct(effects), key=lambda effect: -abs(effect.change)):
        parts = lines[effect.verdict]
        if effect.verdict == "unclear":
            parts.append(effect.words)
            continue
        unit = "" if parts else f" validation {score}"
        where = " in the screen" if effect.basis == "screen" else measured_on(is_imitated)
        parts.append(f"{effect.words} ({_percent(effect.change)}{unit}{where})")
    return {verdict.title(): "; ".join(parts) for verdict, parts in lines.items() if parts}


def _percent(change: float) -> str:
    """Twins can differ clearly by less than 1%, which must not read as 0%."""
    if abs(change) >= 0.01:
        return f"{change:+.0%}"
    return f"{100 * change:+.1g}%"
