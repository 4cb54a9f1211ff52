"""What a screen might have found."""

from pba.evolution.screening import Finding, Screening
from pba.policy.knobs import SEARCHED_KNOBS


def finding(knob, verdict, level=1):
    rise = {"keeps": 0.05, "unclear": 0.4, "changes": 3}[verdict]
    lost = {"keeps": 0, "unclear": 0.35, "changes": 0.8}[verdict]
    return Finding(
        knob=knob, words=knob, level=level, verdict=verdict, error=0, skill_lost=lost,
        skill_lost_interval=(0, 0), rise=rise, rise_interval=(0.8 * rise, 1.2 * rise),
    )  # fmt: skip


def screening(**verdicts):
    found = [finding(knob, verdicts.get(knob, "keeps")) for knob in SEARCHED_KNOBS]
    return Screening(scout_epochs=1, images=1, can_judge=True, findings=found)
