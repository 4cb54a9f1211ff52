"""The screen: the first part of a training, called the scout, shows which knobs keep the label.

train the scout, with next to no augmentation
if it is not clearly better than guessing: try a brief, whole training in its place
if that is not either: say so, and judge nothing
for each knob:
    score it on validation images that the knob has changed                     (judge.py)
for each flip that it fails on, and that swaps no labels:
    train on a little with that flip, since it may only be unfamiliar

The scout is also the trunk that a search's members branch from.
"""

import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pba.evolution.history import Outcome
from pba.evolution.judge import LOOKING, Judge
from pba.evolution.learner import Diverged, Flip, Learner, Profile, Result, Span, Trained
from pba.evolution.member import RoundSpec, measure, seal
from pba.evolution.phases import TRUNK, trunk_epochs
from pba.evolution.screen_changes import probes_for
from pba.evolution.screening import Screening
from pba.policy.forbid import forbidden_knobs, without
from pba.policy.knobs import SITE_KNOBS

AVERAGED_SHARE = 1 / 3  # of a span, over which the weights that are scored are averaged
# Shares of one training.
_PRACTICE = 0.03
_BRIEF = 0.2
COST = TRUNK + LOOKING + _PRACTICE


class Scouting(NamedTuple):
    screening: Screening
    trunk: Outcome | None  # None if it diverged


@dataclass(frozen=True)
class Screen:
    seed: int
    metric: str
    forbidden: Sequence[str]
    folder: Path  # for the scout's checkpoint

    @property
    def _before_averaging(self) -> Path:
        return self.folder.with_name("scout-start")

    @property
    def _scratch(self) -> Path:
        return self.folder.with_name("scout-copy")

    def run(
        self, learner: Learner, on_progress: Callable[[float], None] = lambda share: None
    ) -> Scouting:
        """Trains the scout, and judges each knob. `on_progress` gets the share that is done."""
        profile = learner.profile
        spec = self._trunk(profile)
        screening = Screening(
            scout_epochs=spec.stop,
            forbidden=forbidden_knobs(self.forbidden),
            is_for_a_site="val" in profile.away,
            operations=list(profile.operations),
        )

        def on_epoch(epochs_done: int) -> None:
            on_progress(epochs_done / spec.stop * TRUNK / COST)

        def look(scout: Trained) -> Judge:
            judge = Judge(scout, profile, self.metric, self.forbidden)
            judge.note_competence(screening)
            untried = [*screening.forbidden, *(SITE_KNOBS if screening.is_for_a_site else ())]
            probes = [probe for probe in probes_for(profile) if probe.knob not in untried]
            for done, probe in enumerate(probes if screening.can_judge else [], 1):
                screening.findings += judge.findings(scout, probe)
                on_progress((TRUNK + LOOKING * done / len(probes)) / COST)
            return judge

        def examine(scout: Trained) -> tuple[Outcome, Judge]:
            trunk = Outcome(**vars(measure(profile, spec, scout)), parent=0, policy=spec.policy)
            return trunk, look(scout)

        try:
            trunk, judge = self._train(learner, spec.span(self.folder), examine, on_epoch)
        except Diverged:
            return Scouting(screening, None)
        trunk.lineage = seal(spec, self.folder)
        if not screening.can_judge and not profile.has_fixed_length:
            # Some networks learn nothing until their learning rate falls, as the trunk's has not.
            brief = spec.training(spec.policy)._replace(epochs=math.ceil(_BRIEF * spec.epochs))
            with suppress(Diverged):
                judge = learner.train(Span(brief, range(brief.epochs), None, self._scratch), look)
        for knob in ("mirror", "turn"):
            if knob in profile.starters.medium.knobs() and screening.may_be_unfamiliar(knob):
                self._practise(learner, knob, judge, screening)
        for folder in (self._before_averaging, self._scratch):
            shutil.rmtree(folder, ignore_errors=True)
        return Scouting(screening, trunk)

    def _trunk(self, profile: Profile) -> RoundSpec:
        return RoundSpec(
            member=0,
            policy=without(profile.starters.scout, self.forbidden),
            start=0,
            stop=trunk_epochs(profile.epochs),
            epochs=profile.epochs,
            seed=self.seed,
            metric=self.metric,
            averaged_share=AVERAGED_SHARE,
            is_smooth=True,
        )

    def _train(
        self,
        learner: Learner,
        span: Span,
        examine: Callable[[Trained], Result],
        on_epoch: Callable[[int], None],
    ) -> Result:
        """An average cannot be resumed, so the epochs before it are a span of their own."""
        averaged_epochs = span.averaged_share * len(span.epochs)
        start = len(span.epochs) - max(1, math.ceil(averaged_epochs))
        folder = self._before_averaging
        if start:
            first = Span(span.training, range(start), None, folder, resumes=True)
            learner.train(first, lambda trained: None, lambda curve: on_epoch(len(curve)))
            epochs = span.epochs[start:]
            span = Span(span.training, epochs, folder, span.target, averaged_epochs / len(epochs))
        return learner.train(span, examine, lambda curve: on_epoch(start + len(curve)))

    def _practise(self, learner: Learner, knob: str, judge: Judge, screening: Screening) -> None:
        """Trains a copy of the scout on with the flip, and judges that again."""
        trunk = self._trunk(learner.profile)
        stop = min(trunk.epochs, trunk.stop + math.ceil(_PRACTICE * trunk.epochs))
        if stop == trunk.stop:
            return
        training = trunk.training(trunk.policy.with_level(knob, True))
        span = Span(training, range(trunk.stop, stop), self.folder, self._scratch, AVERAGED_SHARE)

        def examine(practised: Trained) -> None:
            for finding in screening.findings:
                if finding.knob == knob and finding.verdict == "changes":
                    judge.reconsider(practised, Flip(finding.words), finding)

        with suppress(Diverged):
            learner.train(span, examine)
