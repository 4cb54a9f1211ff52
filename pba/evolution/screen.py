"""The screen: the first part of a training, called the scout, shows which knobs keep the label.

train the scout, with next to no augmentation
if it is not clearly better than guessing: try a brief, whole training in its place
if that is not either: say so, and judge nothing
for each knob:
    score it on validation images that the knob has changed                     (judge.py)
for each flip that it fails on, and that swaps no labels:
    train on a little with that flip, since it may only be unfamiliar
for each knob that another site calls for, and that it fails on at that level:
    do the same, and halve the level for as long as it still fails

The scout is also the trunk that a search's members branch from.
"""

import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pba.evolution.diagnosis import Diagnosis
from pba.evolution.history import Outcome
from pba.evolution.judge import LOOKING, Judge
from pba.evolution.learner import Diverged, Flip, Learner, Profile, Result, Span, Trained
from pba.evolution.member import RoundSpec, measure, seal
from pba.evolution.phases import TRUNK, trunk_epochs
from pba.evolution.screen_changes import probes_for
from pba.evolution.screening import Screening
from pba.evolution.site_space import SHARE, wanted_levels, with_levels
from pba.policy.forbid import forbidden_knobs, without
from pba.policy.knobs import knob_named
from pba.policy.policy import Policy
from pba.policy.strength import scaled_value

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
    site: Diagnosis | None = None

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
            site=self.site,
            operations=list(profile.operations),
        )
        if self.site or "val" in profile.away:
            wanted = wanted_levels(self.site, profile.starters)
            screening.site_levels = {k: wanted[k] for k in wanted if k not in screening.forbidden}
        suspects: list[str] = []

        def on_epoch(epochs_done: int) -> None:
            on_progress(epochs_done / spec.stop * TRUNK / COST)

        def look(scout: Trained) -> Judge:
            judge = Judge(scout, profile, self.metric, self.forbidden)
            judge.note_competence(screening)
            probes = [each for each in probes_for(profile) if each.knob not in screening.forbidden]
            for done, probe in enumerate(probes if screening.can_judge else [], 1):
                screening.findings += judge.findings(scout, probe)
                on_progress((TRUNK + LOOKING * done / len(probes)) / COST)
            for knob, level in screening.site_levels.items() if screening.can_judge else ():
                is_ruinous = judge.ruins(scout, partial(self._on_every_image, knob, level))
                if is_ruinous or screening.verdict(knob) == "changes":
                    suspects.append(knob)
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
                self._reconsider_flip(learner, knob, judge, screening)
        for knob in suspects:
            self._reconsider_level(learner, knob, judge, screening)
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

    def _reconsider_flip(
        self, learner: Learner, knob: str, judge: Judge, screening: Screening
    ) -> None:
        def examine(practised: Trained) -> None:
            for finding in screening.findings:
                if finding.knob == knob and finding.verdict == "changes":
                    judge.reconsider(practised, Flip(finding.words), finding)

        self._practised(learner, lambda policy: policy.with_level(knob, True), examine)

    def _reconsider_level(
        self, learner: Learner, knob: str, judge: Judge, screening: Screening
    ) -> None:
        """Leaves one of the site's knobs at a level that the scout can get used to, or off."""
        levels = [screening.site_levels.pop(knob)]
        if not knob_named(knob).is_all_or_nothing:
            levels.append(scaled_value(knob, levels[0], 0.5))
        for level in levels:
            if self._gets_used_to(learner, judge, knob, level):
                screening.allow_for_the_site(knob, level)
                return

    def _gets_used_to(self, learner: Learner, judge: Judge, knob: str, level: float) -> bool:
        """A scout that saw only swapped colours would learn them as well as it had the real ones,
        so it also practises on images as they are.
        """

        def practice(policy: Policy) -> Policy:
            own = 0.5 if knob_named(knob).is_share else level
            return with_levels(replace(policy, share=SHARE), {knob: own}, self.site)

        def examine(practised: Trained) -> bool:
            return not judge.ruins(practised, partial(self._on_every_image, knob, level))

        return bool(self._practised(learner, practice, examine))

    def _on_every_image(self, knob: str, level: float, policy: Policy) -> Policy:
        return with_levels(policy, {knob: 1 if knob_named(knob).is_share else level}, self.site)

    def _practised(
        self,
        learner: Learner,
        change: Callable[[Policy], Policy],
        examine: Callable[[Trained], Result],
    ) -> Result | None:
        """Trains a copy of the scout on a little, with a change to its policy."""
        trunk = self._trunk(learner.profile)
        stop = min(trunk.epochs, trunk.stop + math.ceil(_PRACTICE * trunk.epochs))
        if stop == trunk.stop:
            return None
        training = trunk.training(change(trunk.policy))
        span = Span(training, range(trunk.stop, stop), self.folder, self._scratch, AVERAGED_SHARE)
        with suppress(Diverged):
            return learner.train(span, examine)
        return None
