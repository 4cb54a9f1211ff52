"""A policy: the chances and strengths from which each image draws its own augmentation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.core.wording import brief, suggest
from pba.policy.knobs import KNOBS, Knobs
from pba.policy.operations import LEVELS, OPERATIONS, PAPER_OPERATIONS, Primitive
from pba.policy.palette import ROW_LENGTH, Palette

MAX_SLOTS = 200
_USUAL_SHARE = 0.5
_LONGEST_NAME = 60
_OF_VERSION_4 = ("borrow", "band_gain", "elastic", "vignetting")
_RESERVED = ("none", "share", "clean_finish")
VECTOR_LENGTH = 4 * len(PAPER_OPERATIONS)
_VERSION_1_FIELDS = (
    "zoom", "slots", "trivial", "trivial_excludes", "shift", "mirror", "turn", "cutout",
)  # fmt: skip


class Slot(NamedTuple):
    operation: str
    probability: float
    level: int


class Use(NamedTuple):
    """How a policy uses an operation of the user's."""

    name: str
    share: float
    strength: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Policy(Knobs):
    """What can happen to an image. The default changes nothing.

    Its fields are the knobs, such as `rotate` and `mirror` (see docs/operations.md), and:

    share: of images that the colour, the geometry and the detail knobs with a strength act on.
    slots: (operation, probability, level 0-9); at most two of them fire for an image.
    trivial_excludes: operations that the TrivialAugment draw never picks.
    operations: (name, share of the images, strength 0-1) for each operation of your own.
    palette: the colour statistics that `borrow` goes by. A screen for another site makes them.
    """

    share: float = 0.5
    slots: tuple[Slot, ...] = ()
    trivial_excludes: tuple[str, ...] = ()
    operations: tuple[Use, ...] = ()
    palette: Palette = ()

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {name: _knob(name, getattr(self, name)) for name in KNOBS}
        if self.zoom == 0:
            raise PBAError("zoom is the least share of the area to keep, above 0. Use 1 for off.")
        clean["share"] = _number("share", self.share)
        clean["slots"] = tuple(map(_slot, _items("slots", self.slots)))
        excluded = _items("trivial_excludes", self.trivial_excludes)
        clean["trivial_excludes"] = tuple(sorted(set(map(_operation, excluded))))
        uses = list(map(_use, _items("operations", self.operations)))
        if len({use.name for use in uses}) < len(uses):
            raise PBAError("operations names one operation twice. Keep one entry for each.")
        clean["operations"] = tuple(use for use in uses if use.share and use.strength)
        clean["palette"] = _palette(self.palette) if clean["borrow"] else ()
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @classmethod
    def named(cls, name: str) -> Policy:
        """The policy named none, mild, trivial or so. docs/operations.md lists them."""
        if name not in NAMED_POLICIES:
            raise PBAError(f"There is no policy named {name!r}. {suggest(name, NAMED_POLICIES)}")
        return NAMED_POLICIES[name]

    @classmethod
    def from_vector(cls, vector: Iterable[int]) -> Policy:
        """Read the paper's form: (probability in tenths, level) for each operation, twice over."""
        if hasattr(vector, "tolist"):
            vector = vector.tolist()
        values = _items("A policy vector", vector)
        if len(values) != VECTOR_LENGTH:
            raise PBAError(f"A policy vector has {VECTOR_LENGTH} integers, not {len(values)}.")
        names = PAPER_OPERATIONS * 2
        slots = []
        for name, tenths, level in zip(names, values[::2], values[1::2], strict=True):
            probability = whole_number(f"{name}'s probability", tenths, 0, 10) / 10
            slots.append(Slot(name, probability, level))
        return cls(slots=tuple(slots))

    def to_vector(self) -> list[int]:
        """The slots in the paper's form. The other fields have no place in it."""
        vector = [0] * VECTOR_LENGTH
        for (name, copy), slot in self.numbered_slots().items():
            tenths = round(slot.probability * 10)
            is_in_tenths = abs(tenths / 10 - slot.probability) <= 1e-9
            if name not in PAPER_OPERATIONS or copy > 1 or not is_in_tenths:
                raise PBAError(
                    f"{slot} does not fit the paper's vector, which holds each of its 15 "
                    "operations twice, with probabilities in tenths."
                )
            place = 2 * (copy * len(PAPER_OPERATIONS) + PAPER_OPERATIONS.index(name))
            vector[place : place + 2] = tenths, slot.level
        return vector

    def numbered_slots(self) -> dict[tuple[str, int], Slot]:
        """Each slot under its operation and how many slots of that operation precede it."""
        seen: Counter[str] = Counter()
        numbered = {}
        for slot in self.slots:
            numbered[slot.operation, seen[slot.operation]] = slot
            seen[slot.operation] += 1
        return numbered

    def levels(self, operation: str) -> list[int]:
        """The levels at which an operation's slots may fire; none if it ignores its level."""
        if self.trivial == 1 or not OPERATIONS[operation].has_level:
            return []
        own = [slot for slot in self.slots if slot.operation == operation]
        return sorted({slot.level for slot in own if slot.probability > 0})

    def with_slots_of(self, other: Policy) -> Policy:
        return replace(self, slots=other.slots)

    def knobs(self) -> dict[str, Any]:
        """The knobs that are on, in the order in which they apply."""
        values = ((name, getattr(self, name)) for name in KNOBS)
        return {name: value for name, value in values if value != KNOBS[name].off}

    def in_use(self) -> list[str]:
        """The names of the user's operations, and of the knobs that are on."""
        return [*(use.name for use in self.operations), *self.knobs()]

    def level(self, name: str) -> Any:
        """A knob's value, or the strength of a user's operation."""
        if name in KNOBS:
            return getattr(self, name)
        return next((use.strength for use in self.operations if use.name == name), 0.0)

    def share_of(self, name: str) -> float:
        """The share of the images that a user's operation, or a knob of a group, acts on."""
        usual = self.share if name in KNOBS else _USUAL_SHARE
        return next((use.share for use in self.operations if use.name == name), usual)

    def with_level(self, name: str, level: Any, share: float | None = None) -> Policy:
        """A copy with a knob or a user's operation at `level`. `share` is for an operation."""
        if name in KNOBS:
            return replace(self, **{name: level})
        uses = {use.name: use for use in self.operations}
        uses[name] = Use(name, share or self.share_of(name), level)
        return replace(self, operations=tuple(uses.values()))

    @property
    def changes_tones(self) -> bool:
        tonal = {name for name, knob in KNOBS.items() if knob.group in ("source", "colour")}
        has_others = self.operations or any(slot.probability for slot in self.slots)
        return bool(has_others or (tonal | {"noise", "trivial"}) & self.knobs().keys())

    @property
    def moves_pixels(self) -> bool:
        movers = {name for name, knob in KNOBS.items() if knob.group == "geometry"}
        movers |= {"zoom", "trivial", "shift", "mirror", "turn"}
        if movers & self.knobs().keys():
            return True
        for name, probability, level in self.slots:
            if probability and OPERATIONS[name].at_level(level, 1).primitive == Primitive.AFFINE:
                return True
        return False

    def _in_use(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        used = [entry.name for entry in fields(self) if getattr(self, entry.name) != entry.default]
        return {name: getattr(self, name) for name in used}

    @property
    def version(self) -> int:
        """The oldest schedule format that holds it."""
        if any(map(self.level, _OF_VERSION_4)):
            return 4
        knobs = [KNOBS[name] for name in self.knobs()]
        if self.operations or any(knob.is_for_boxes or knob.group == "source" for knob in knobs):
            return 3
        return 1 if self._in_use().keys() <= set(_VERSION_1_FIELDS) else 2

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._in_use().items())
        return f"Policy({arguments})"

    def to_dict(self) -> dict[str, Any]:
        """The record of a file: the fields of the format's version 1, and any other in use."""
        record = {name: getattr(self, name) for name in _VERSION_1_FIELDS} | self._in_use()
        record["slots"] = [list(slot) for slot in self.slots]
        record["trivial_excludes"] = list(self.trivial_excludes)
        if self.operations:
            record["operations"] = [list(use) for use in self.operations]
        if self.palette:
            record["palette"] = [list(row) for row in self.palette]
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Policy:
        check_keys("a policy", record, [field.name for field in fields(cls)])
        return cls(**record)


def check_keys(what: str, record: object, known: list[str]) -> None:
    if not isinstance(record, Mapping):
        raise PBAError(f"Expected {what} as an object with keys, not {brief(record)}.")
    for key in record:
        if key not in known:
            raise PBAError(f"Unknown key {brief(key)} in {what}. {suggest(key, known)}")


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not _within(value, low, high) or value != int(value):
        raise PBAError(f"{name} must be a whole number from {low} to {high}, not {brief(value)}.")
    return int(value)


def _within(value: Any, low: float, high: float) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and bool(low <= value <= high)


def _number(name: str, value: Any, most: float = 1) -> float:
    if not _within(value, 0, most):
        raise PBAError(f"{name} must be a number from 0 to {most:g}, not {brief(value)}.")
    return float(value)


def _knob(name: str, value: Any) -> float | bool:
    knob = KNOBS[name]
    if not isinstance(knob.off, bool):
        return _number(name, value, max(knob.off, knob.most))
    if value not in (True, False):
        raise PBAError(f"{name} must be true or false, not {brief(value)}.")
    return bool(value)


def _items(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise PBAError(f"{name} must be a list, not {brief(value)}.")
    items = list(value)
    if len(items) > MAX_SLOTS:
        raise PBAError(f"{name} has {len(items)} entries; the limit is {MAX_SLOTS}.")
    return items


def _operation(name: Any) -> str:
    if not isinstance(name, str) or name not in OPERATIONS:
        raise PBAError(f"Unknown operation {brief(name)}. {suggest(name, OPERATIONS)}")
    return name


def operation_name(name: Any) -> str:
    """Checks the name of a user's operation, which stands beside the knobs' in every output."""
    if not isinstance(name, str) or not name.isidentifier() or len(name) > _LONGEST_NAME:
        raise PBAError(
            f"An operation goes by its function's name, and {brief(name)} is none. Define it "
            "with def, or give `pba.as_operation` a name."
        )
    if name in _OF_VERSION_4:  # older schedules may have an operation of that name
        return f"my_{name}"
    if name in (*KNOBS, *OPERATIONS, *_RESERVED):
        raise PBAError(f"{name} is a name of pba's own. Call your operation my_{name}, say.")
    return name


def _use(use: Any) -> Use:
    if not isinstance(use, list | tuple) or len(use) != 3:
        raise PBAError(f"Each of operations is [name, share, strength]; found {brief(use)}.")
    name = operation_name(use[0])
    return Use(name, _number(f"{name}'s share", use[1]), _number(f"{name}'s strength", use[2]))


def _palette(palette: Any) -> Palette:
    rows = _items("palette", palette)
    if len(rows) < 2:
        raise PBAError(
            "borrow needs a palette, with a row for the training images and one or more for the "
            "other site. `pba screen --site-images` makes it."
        )
    return tuple(map(_palette_row, rows))


def _palette_row(row: Any) -> tuple[float, ...]:
    is_whole = isinstance(row, list | tuple) and len(row) == ROW_LENGTH
    if is_whole:
        are_levels = all(_within(value, 0, 255) for value in row[:6])
        if are_levels and all(_within(value, -1, 1) for value in row[6:]):
            return tuple(map(float, row))
    raise PBAError(
        "A row of a palette has three means and three deviations from 0 to 255, and three "
        f"correlations from -1 to 1; found {brief(row)}."
    )


def _slot(slot: Any) -> Slot:
    if not isinstance(slot, list | tuple) or len(slot) != 3:
        raise PBAError(
            'A slot is [operation, probability, level], such as ["Rotate", 0.5, 3]; '
            f"found {brief(slot)}."
        )
    name = _operation(slot[0])
    return Slot(
        name,
        _number(f"{name}'s probability", slot[1]),
        whole_number(f"{name}'s level", slot[2], 0, LEVELS - 1),
    )


_MILD = Policy(shift=1 / 16, rotate=10, scale=0.15, brightness=0.2, contrast=0.2)
_COLOUR = Policy(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.05, share=0.8)
NAMED_POLICIES = {
    "none": Policy(),
    "standard": Policy(mirror=True, shift=1 / 8, cutout=1 / 2),
    "trivial": Policy(trivial=1, mirror=True, shift=1 / 8, cutout=1 / 2),
    "trivial-unflipped": Policy(trivial=1, shift=1 / 8),
    "trivial-zoom": Policy(trivial=1, mirror=True, zoom=0.08),
    "colour": _COLOUR,
    "mild": replace(_MILD, mirror=True),
    "mild-unflipped": _MILD,
    # Nothing here moves a pixel out of the frame, or covers one.
    "words": replace(_COLOUR, shrink=0.2, invert=0.3, channel_order=0.3, blur=0.8, noise=0.04),
    # For images from other cameras, scanners or laboratories than those of the training.
    "robust": Policy(
        brightness=0.5, contrast=0.6, saturation=0.8, hue=0.15, tint=0.3, grey=0.1, blur=1,
        noise=0.04, scale=0.5, rotate=20, shear=0.1, shift=1 / 8, reflect=True, mirror=True,
        share=0.9,
    ),
    "yolo": Policy(
        hue=0.015, saturation=0.7, brightness=0.4, scale=0.5, shift=0.1, mirror=True, mosaic=1,
        share=1,
    ),
}  # fmt: skip
