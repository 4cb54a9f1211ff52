"""Runs in TensorBoard. A board is given the record so far, and writes what it has not yet."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from pba.evolution.history import Round, ancestry
from pba.evolution.learner import Epoch, TrainingSpec
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.report.describe import describe_stages
from pba.report.events import EventFile, tags_in_use
from pba.report.lineage_words import story_of
from pba.report.paths import without_folders
from pba.report.portrait import Portrait


def _events(folder: Path, portrait: Portrait) -> EventFile:
    return EventFile(folder, portrait.curves, portrait.operations)


def _longest(stretches: Iterable[tuple[Policy, int]]) -> Policy:
    """The policy that held for most epochs, and of equals the latest."""
    epochs = Counter[Policy]()
    for policy, count in stretches:
        epochs[policy] += count
    return max(reversed(epochs), key=epochs.__getitem__)


def _stages(schedule: Schedule) -> str:
    return "\n".join(f"{epochs}: {policy}" for epochs, policy in describe_stages(schedule))


class TrainingBoard:
    def __init__(self, folder: Path, portrait: Portrait, spec: TrainingSpec) -> None:
        self._events = _events(folder, portrait)
        self._spec = spec
        self._written = 0
        self._previews = portrait.previews
        spans = spec.schedule.spans()
        self._events.hyperparameters(_longest((p, stop - start) for start, stop, p in spans))
        self._tags = tags_in_use((policy for *_, policy in spans), portrait.operations)
        if not spec.rival:
            self._events.text(0, "schedule", _stages(spec.schedule))

    def update(self, curve: list[Epoch]) -> None:
        schedule = self._spec.schedule
        epochs = self._spec.epochs
        flatten = self._spec.flatten
        for epoch, point in enumerate(curve[self._written :], self._written):
            policy = schedule.at(epoch, epochs)
            self._events.progress(epoch + 1, point.train_loss, point.val)
            if not flatten:
                self._events.policy(epoch + 1, policy, self._tags)
            self._events.at_home(epoch + 1, point.home)
            if epoch == 0 or (policy != schedule.at(epoch - 1, epochs) and not flatten):
                self._events.samples(epoch + 1, self._previews.under(policy, epoch))
        self._written = len(curve)


class SearchBoard:
    """One TensorBoard run for each member, and one for the winner's lineage."""

    def __init__(
        self, folder: Path, portrait: Portrait, population: int, score: str, metric: str
    ) -> None:
        """`score` names what the members are ranked by."""
        self._folder = folder
        self._portrait = portrait
        self._score = score
        self._metric = metric
        self._written = 0
        self._tags: set[str] = set()
        self._previews = portrait.previews
        self._members = [_events(folder / f"member-{n:02}", portrait) for n in range(population)]

    def update(self, rounds: list[Round]) -> None:
        policies = (each.policy for finished in rounds for each in finished.active.values())
        tags = tags_in_use(policies, self._portrait.operations)
        for member, events in enumerate(self._members):
            line = _own_line(rounds, member)
            # A knob that is only now in use gets its earlier points too.
            for finished, who in zip(rounds[: self._written], line, strict=False):
                if who in finished.active:
                    events.policy(finished.stop, finished.members[who].policy, tags - self._tags)
            for number in range(self._written, len(rounds)):
                self._add(events, rounds[: number + 1], line, tags)
        self._tags = tags
        self._written = len(rounds)

    def finish(
        self,
        rounds: list[Round],
        winner: int,
        schedule: Schedule,
        findings: Mapping[str, str],
        description: str,
    ) -> None:
        for member, file in enumerate(self._members):
            file.hyperparameters(_main_policy(rounds, _own_line(rounds, member)))
        events = _events(self._folder / "winner", self._portrait)
        line = ancestry(rounds, winner)
        events.hyperparameters(_main_policy(rounds, line))
        events.text(0, "run", description)
        events.text(0, "schedule", _stages(schedule))
        if findings:
            events.text(0, "effects", "\n".join(f"{key}: {text}" for key, text in findings.items()))
        for number, (finished, member) in enumerate(zip(rounds, line, strict=True)):
            self._add(events, rounds[: number + 1], line, self._tags)
            events.scalars(finished.stop, {"lineage/member": member})

    def _add(self, events: EventFile, rounds: list[Round], line: list[int], tags: set[str]) -> None:
        """Writes the last of the rounds. `line` names the member to show in each."""
        finished = rounds[-1]
        member = line[len(rounds) - 1]
        outcome = finished.members[member]
        step = finished.stop
        story = story_of(rounds, member, self._score, self._metric)
        if story:
            events.text(step, "lineage/stops" if outcome.is_idle else "lineage/copies", story)
        if outcome.is_idle:
            return
        events.progress(step, outcome.train_loss, outcome.scores)
        events.policy(step, outcome.policy, tags)
        events.at_home(step, outcome.home)
        if outcome.estimate:
            scores = vars(outcome.estimate)
            events.scalars(step, {f"site_estimate/{name}": scores[name] for name in scores})
        events.scalars(step, {"lineage/parent": outcome.parent})
        before = rounds[-2].members[line[len(rounds) - 2]] if len(rounds) > 1 else None
        if not before or before.policy != outcome.policy:
            events.samples(step, self._previews.under(outcome.policy, step))
        if outcome.failure:
            events.text(step, "failures", without_folders(outcome.failure))


def _own_line(rounds: list[Round], member: int) -> list[int]:
    """The member in each round, but for the trunk, which all share."""
    return [0 if finished.is_trunk else member for finished in rounds]


def _main_policy(rounds: list[Round], line: list[int]) -> Policy:
    """The longest-held policy of a lineage, apart from the trunk's."""
    steps = [(r, member) for r, member in zip(rounds, line, strict=True) if not r.is_trunk]
    return _longest((r.active[n].policy, r.stop - r.start) for r, n in steps if n in r.active)
