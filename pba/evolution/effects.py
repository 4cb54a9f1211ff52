"""What a search learned about each knob, as summary.json holds it and in words."""

import math
from collections.abc import Mapping
from typing import Literal, Self

from pba.evolution.design import Estimate
from pba.records import Record

CLEAN_FINISH = "clean_finish"


class Effect(Record):
    """The relative change in the smooth score when a knob is on, with its 90% interval."""

    words: str  # knobs that went on and off together share these, and their figures
    change: float
    interval: tuple[float, float]
    verdict: Literal["helps", "harms", "unclear"]

    @classmethod
    def of(cls, words: str, found: Estimate) -> Self:
        low, change, high = (
            round(math.expm1(min(found.value + side * found.margin, 10)), 4) for side in (-1, 0, 1)
        )
        verdict: Literal["helps", "harms", "unclear"]
        verdict = "harms" if low > 0 else "helps" if high < 0 else "unclear"
        return cls(words=words, change=change, interval=(low, high), verdict=verdict)


def distinct(effects: Mapping[str, Effect]) -> list[Effect]:
    """One for each group of knobs, from the most harmful to the most helpful."""
    return sorted({e.words: e for e in effects.values()}.values(), key=lambda e: -e.change)


def findings(effects: Mapping[str, Effect], score: str = "loss") -> dict[str, str]:
    """The lines Harms, Helps and Unclear; those with nothing to say are left out."""
    lines: dict[str, list[str]] = {"harms": [], "helps": [], "unclear": []}
    ordered = sorted(distinct(effects), key=lambda e: (e.verdict != "harms", -abs(e.change)))
    unit = f" validation {score}"
    for effect in ordered:
        if effect.verdict == "unclear":
            lines["unclear"].append(effect.words)
        else:
            lines[effect.verdict].append(f"{effect.words} ({_percent(effect.change)}{unit})")
            unit = ""
    return {verdict.title(): ", ".join(parts) for verdict, parts in lines.items() if parts}


def _percent(change: float) -> str:
    """Twins can differ clearly by less than 1%, which must not read as 0%."""
    return f"{change:+.0%}" if abs(change) >= 0.01 else f"{100 * change:+.1g}%"
