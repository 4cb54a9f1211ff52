"""The frame of a Python file, and the order of a policy's steps, which both libraries share.

Nothing from a schedule reaches the file but numbers, and names that have been checked.
"""

import textwrap
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from pba.policy.chances import pair_chances
from pba.policy.operations import OPERATIONS
from pba.policy.palette import colour_maps
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule

MARK = "# Written by `pba export`."
_FRAME = '''{mark}
"""An augmentation schedule of {epochs} epochs. Call transform(epoch, epochs) before each epoch.

{usage}
{differences}"""

{imports}

EPOCHS = {epochs}
FILL = (125, 122, 113)  # of uncovered pixels; best is your images' mean colour
MASK_FILL = 0  # of a mask's uncovered pixels; best is the value that your loss ignores
{helpers}

def transform(epoch, epochs=EPOCHS):
    """The pipeline for `epoch`, counted from 0, in a run of `epochs`."""
    own_epoch = epoch * EPOCHS // epochs
{stages}
'''


class Ported(NamedTuple):
    text: str
    differences: list[str]  # what the library cannot express, or does otherwise


class Library(ABC):
    """Each method gives the source text of transforms, and notes where those differ from ours."""

    IMPORTS: ClassVar[str]
    USAGE: ClassVar[str]
    COMPOSE: ClassVar[str]
    HELPERS: ClassVar[dict[str, str]]  # by the text that calls them, callers first

    def __init__(self) -> None:
        self.differences: dict[str, None] = {}

    def differs(self, text: str) -> None:
        self.differences[text] = None

    def lacks(self, name: str) -> None:
        self.differs(f"{name} is left out.")

    @abstractmethod
    def before_slots(self, policy: Policy) -> Iterator[str]:
        """Source effects, colour, geometry and detail."""

    @abstractmethod
    def operation(self, name: str, level: int, chance: float) -> str | None: ...

    @abstractmethod
    def trivial(self, names: list[str], chance: float) -> str:
        """TrivialAugment over those operations."""

    @abstractmethod
    def after_slots(self, policy: Policy) -> Iterator[str]:
        """Shift, flips and cutout."""


def number(value: float) -> str:
    return f"{value:.4g}"


def colour_rows(policy: Policy) -> str:
    """The matrices of `borrow`. Each row has a channel's three weights, and its offset."""
    return str(colour_maps(policy.palette)[:, :3, :4].round(3).tolist())


def either_way(amount: float, centre: float = 0) -> str:
    return f"({number(centre - amount)}, {number(centre + amount)})"


def python_file(schedule: Schedule, library: Library) -> Ported:
    for name in schedule.operations:
        library.lacks(f"Your operation {name}")
    stages = []
    for _, stop, policy in schedule.spans():
        steps = "".join(textwrap.indent(step, " " * 4) + ",\n" for step in _steps(policy, library))
        stage = f"return {library.COMPOSE}([\n{steps}])"
        if stop < schedule.epochs:
            stage = f"if own_epoch < {stop}:\n{textwrap.indent(stage, ' ' * 4)}"
        stages.append(textwrap.indent(stage, " " * 4))
    if any(policy.moves_pixels for _, policy in schedule.stages):
        library.differs("What is uncovered of a mask gets MASK_FILL: 0, until you change it.")
    body = "\n".join(stages)
    helpers = ""
    for name, code in library.HELPERS.items():
        if name in body + helpers:
            helpers += f"\n\n{code}"
    differences = list(library.differences)
    listed = "".join(f"- {line}\n" for line in differences)
    text = _FRAME.format(
        mark=MARK,
        epochs=schedule.epochs,
        usage=library.USAGE,
        differences=f"\nWhere this differs from the schedule:\n{listed}" if listed else "",
        imports=library.IMPORTS,
        helpers=helpers,
        stages=body,
    )
    return Ported(text, differences)


def _steps(policy: Policy, library: Library) -> Iterator[str]:
    for name in ("band_gain", "elastic", "mosaic"):
        if policy.level(name):
            library.lacks(name)
    yield from library.before_slots(policy)
    for (name, level), chance in _slot_chances(policy).items():
        library.differs("Slots fire each on its own, as often as ours, so more than two may act.")
        step = library.operation(name, level, chance)
        if step:
            yield step
    if policy.trivial:
        offered = [name for name, operation in OPERATIONS.items() if operation.trivial]
        names = [name for name in offered if name not in policy.trivial_excludes]
        yield library.trivial(names, policy.trivial)
    yield from library.after_slots(policy)


def _slot_chances(policy: Policy) -> dict[tuple[str, int], float]:
    """The share of images that get each operation at each level."""
    pairs = pair_chances(policy.slots)
    chances: dict[tuple[str, int], float] = defaultdict(float)
    for place, (name, _, level) in enumerate(policy.slots, 1):
        chance = (1 - policy.trivial) * (pairs[place].sum() + pairs[:, place].sum())
        if chance > 1e-9:
            chances[name, level if OPERATIONS[name].has_level else 0] += chance
    return chances
