"""Measures each knob's effect: the winner against the best lineage that chose otherwise.

Because every contrast has the winner on one side, what helps is always in the exported schedule,
and what harms never is.
"""

import math
from collections import defaultdict
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from pba.analysis.effects import CLEAN_FINISH, Effect
from pba.core.wording import in_a_row
from pba.evolution.blocks import as_change
from pba.evolution.history import Outcome, Round, ancestry
from pba.evolution.phases import USUAL_FINISH
from pba.evolution.screening import Finding, Screening
from pba.evolution.standings import training_noise
from pba.policy.knobs import SEARCHED_KNOBS, knob_named
from pba.policy.policy import Policy
from pba.policy.strength import is_clean

_SHORT_SIGHT = 0.2  # by how much a knob may look worse before the end than it would at the end


class Lineage(NamedTuple):
    """The member that held some weights in each round, up to the last that they took part in."""

    rounds: list[Round]
    members: list[int]

    @property
    def outcomes(self) -> list[Outcome]:
        steps = zip(self.rounds, self.members, strict=True)
        return [finished.members[member] for finished, member in steps]

    def shares(self) -> dict[str, float]:
        """For each knob, the share of the epochs before any clean finish in which it was on.

        A clean finish counts as whole if it is as long as usual.
        """
        stages = [
            (outcome.policy, finished.stop - finished.start)
            for finished, outcome in zip(self.rounds, self.outcomes, strict=True)
        ]
        unclean = [(policy, epochs) for policy, epochs in stages if not is_clean(policy)]
        total = sum(epochs for _, epochs in unclean or stages)
        shares: dict[str, float] = defaultdict(float)
        for policy, epochs in unclean or stages:
            for knob in policy.in_use():
                shares[knob] += epochs / total
        if unclean:
            finish = takewhile(lambda stage: is_clean(stage[0]), reversed(stages))
            usual_epochs = (1 - USUAL_FINISH) * self.rounds[-1].stop
            shares[CLEAN_FINISH] = min(1, sum(epochs for _, epochs in finish) / usual_epochs)
        return shares

    @property
    def starter(self) -> Policy:
        return self.outcomes[1 if self.rounds[0].is_trunk else 0].policy

    def ever_uses(self, knob: str) -> bool:
        return any(knob in outcome.policy.in_use() for outcome in self.outcomes)


def measure_effects(rounds: list[Round], winner: int, screening: Screening) -> dict[str, Effect]:
    best = Lineage(rounds, ancestry(rounds, winner))
    rivals = [each for each in _all_lineages(rounds) if each.members != best.members]
    effects = _from_trainings(best, rivals, screening.searched)
    for knob in screening.searched:
        finding = screening.finding(knob)
        if finding and knob not in effects:
            effects[knob] = _from_the_screen(finding, best)
    return effects


def _all_lineages(rounds: list[Round]) -> list[Lineage]:
    """The lineages that lasted longest come first, and of these the best."""
    lineages = []
    continued: set[int] = set()
    for count in range(len(rounds), 0, -1):
        members = rounds[count - 1].members
        ended = [n for n, outcome in enumerate(members) if outcome.blocks and n not in continued]
        for member in sorted(ended, key=lambda n: fmean(members[n].blocks)):
            lineages.append(Lineage(rounds[:count], ancestry(rounds[:count], member)))
        continued = {outcome.parent for outcome in rounds[count - 1].active.values()}
    return lineages


def _from_trainings(best: Lineage, rivals: list[Lineage], searched: list[str]) -> dict[str, Effect]:
    ours = best.shares()
    all_theirs = [rival.shares() for rival in rivals]
    groups = defaultdict(list)  # the knobs that one contrast measures
    for knob in (*searched, CLEAN_FINISH):
        for number, (rival, theirs) in enumerate(zip(rivals, all_theirs, strict=True)):
            if knob == CLEAN_FINISH and len(rival.rounds) < len(best.rounds):
                break
            if knob == CLEAN_FINISH and (is_clean(best.starter) or is_clean(rival.starter)):
                continue
            is_ours = ours[knob] >= 0.5 and not theirs[knob]
            is_theirs = theirs[knob] >= 0.5 and not ours[knob]
            if is_ours or is_theirs:
                groups[number, is_ours].append(knob)
                break
    effects: dict[str, Effect] = {}
    for (number, is_ours), knobs in groups.items():
        words = _words(knobs, best.starter, rivals[number].starter)
        effects |= dict.fromkeys(knobs, _contrast(words, best, rivals[number], is_ours))
    return effects


def _contrast(words: str, best: Lineage, rival: Lineage, is_ours: bool) -> Effect:
    """The effect in the rival's last round. `is_ours` says that the winner has the knobs on."""
    count = len(rival.rounds)
    ours = best.outcomes[count - 1]
    theirs = rival.outcomes[-1]
    gap = ours.gap_to(theirs) if is_ours else theirs.gap_to(ours)

    noise = training_noise(rival.rounds, rival.members, best.members)
    gap = gap._replace(error=math.hypot(gap.error, noise))
    # The winner was picked for its lead, so the interval must hold for every pair at once.
    pairs = math.comb(len(best.rounds[-1].members), 2)
    low, high = gap.interval(tail=0.05 / pairs)
    if count < len(best.rounds):
        low -= _SHORT_SIGHT
    # An earlier round cannot overrule the last.
    if is_ours:
        low = min(low, 0)
    else:
        high = max(high, 0)
    return Effect.of(words, as_change(gap.value), as_change(low), as_change(high), "training")


def _from_the_screen(finding: Finding, best: Lineage) -> Effect:
    words = knob_named(finding.knob).words
    low, high = finding.rise_interval
    if finding.verdict != "changes" or best.ever_uses(finding.knob):
        low = -1  # training with it may turn what it cost the scout into any gain
    return Effect.of(words, finding.rise, low, max(high, 0), "screen")


def _words(knobs: list[str], ours: Policy, theirs: Policy) -> str:
    names = [knob_named(knob).words for knob in knobs if knob != CLEAN_FINISH]
    if CLEAN_FINISH in knobs:
        names.append("a clean finish")
    own_names = [use.name for use in (*ours.operations, *theirs.operations)]
    others = [name for name in (*SEARCHED_KNOBS, *own_names) if name not in knobs]
    if any(ours.level(name) != theirs.level(name) for name in others):
        names.append("other changes")
    return in_a_row(names)
