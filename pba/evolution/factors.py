"""What the knobs preset tries: a dozen factors, each a knob or two that go on and off together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pba.policy.forbid import without
from pba.policy.knobs import KNOBS
from pba.policy.policy import Policy


@dataclass(frozen=True)
class Factor:
    words: str
    on: dict[str, Any]
    off: dict[str, Any] = field(default_factory=dict)  # where that is not the knob's own off
    is_drastic: bool = False  # it ruins most kinds of image, so doubt counts against it
    usual: float | None = None  # the level to take, if any, while its effect is in doubt

    @property
    def name(self) -> str:
        return next(iter(self.on))

    @property
    def moves_pixels(self) -> bool:
        return Policy(**self.on).moves_pixels

    def predicted(self, z: float) -> float:
        """The level that its effect calls for, given in standard errors; negative helps."""
        if self.usual is not None and abs(z) < 1:
            return self.usual
        return float(z < (-1 if self.is_drastic else 0))

    def at(self, level: float) -> dict[str, Any]:
        """Its knobs' values: off at level 0, on at 1, and in proportion between and beyond."""
        values: dict[str, Any] = {}
        for name, on in self.on.items():
            knob = KNOBS[name]
            if isinstance(on, bool):
                values[name] = level > 0.5
            else:
                off = self.off.get(name, knob.off)
                value = off + level * (on - off)
                values[name] = round(min(value, knob.most) if on > off else max(value, 0.08), 4)
        return values


@dataclass(frozen=True)
class Space:
    """`factors` come in order of importance, since a small population tries only the first few."""

    base: Policy
    factors: tuple[Factor, ...]
    forbidden: tuple[str, ...] = ()
    rival: str = "mild"  # the free policy to beat

    def policy(self, levels: Mapping[str, float]) -> Policy:
        values: dict[str, Any] = {}
        for factor in self.factors:
            values |= factor.at(levels[factor.name]) if factor.name in levels else {}
        return without(replace(self.base, **values), self.forbidden)

    def allowed(self) -> list[Factor]:
        return [f for f in self.factors if self.policy({f.name: 0}) != self.policy({f.name: 1})]


# A line of text has a direction, and letters up to its edges.
_FOR_TEXT = (
    Factor("inverting", {"invert": 0.5}, usual=0.5),
    Factor("shrinking", {"shrink": 0.2}, usual=1),
    Factor("small rotations", {"rotate": 4, "shear": 0.1}, usual=1),
    Factor("mixing colour channels", {"channel_order": 0.5}, usual=1),
    Factor("brightness and contrast", {"brightness": 0.25, "contrast": 0.25}, usual=1),
    Factor("shifts", {"shift": 1 / 24}, usual=0.75),
    Factor("blur and noise", {"blur": 0.5, "noise": 0.02}, usual=0),
    Factor("TrivialAugment", {"trivial": 0.2}, usual=0),
    Factor("saturation and hue", {"saturation": 0.5, "hue": 0.2}, usual=0.5),
    Factor("cutout", {"cutout": 0.15}, usual=0),
    Factor("zooming", {"scale": 0.1}, usual=0.5),
)
FLIPS = ("mirror", "turn")


def clean(policy: Policy) -> Policy:
    """Only what leaves every pixel as it was: flips and small shifts."""
    kept = {name: getattr(policy, name) for name in (*FLIPS, "reflect")}
    return Policy(**kept, shift=min(policy.shift, 1 / 8), trivial_excludes=policy.trivial_excludes)


def space_for(task: str, zooms: bool, forbidden: tuple[str, ...]) -> Space:
    """Small images have no pixels to spare for `zooms`."""
    if task == "text":
        return Space(Policy(), _FOR_TEXT, forbidden)
    if task == "classification":
        return Space(Policy(shift=1 / 8, reflect=True), _strong(zooms), forbidden, "trivial")
    # A number may be a position, and then any shift spoils it.
    may_shift = task not in ("regression", "own")
    base = Policy(shift=may_shift / 16, reflect=True, share=0.75)
    return Space(base, _gentle(zooms, may_shift), forbidden)


def _strong(zooms: bool) -> tuple[Factor, ...]:
    return (
        Factor("mirror", {"mirror": True}),
        Factor("quarter turns", {"turn": True}, is_drastic=True),
        Factor("TrivialAugment", {"trivial": 0.75}),
        Factor("small rotations", {"rotate": 20, "shear": 0.1}),
        Factor("inverting", {"invert": 0.3}, is_drastic=True),
        Factor("brightness and contrast", {"brightness": 0.35, "contrast": 0.35}),
        Factor("saturation and hue", {"saturation": 0.5, "hue": 0.05}),
        Factor("cutout", {"cutout": 0.4}),
        Factor("zooming", {"scale": 0.25, **({"zoom": 0.5} if zooms else {})}),
        Factor("larger shifts", {"shift": 3 / 16}, off={"shift": 1 / 16}, usual=0.5),
        Factor("mixing colour channels", {"channel_order": 0.3}, is_drastic=True),
        Factor("blur and noise", {"blur": 0.8, "noise": 0.04}),
    )


def _gentle(zooms: bool, may_shift: bool) -> tuple[Factor, ...]:
    """Half of the strong factors at once underfit other tasks, and then each seems to harm."""
    larger = Factor("larger shifts", {"shift": 1 / 8}, off={"shift": 1 / 32}, usual=1 / 3)
    return (
        Factor("mirror", {"mirror": True}, usual=1),
        Factor("quarter turns", {"turn": True}, usual=0),
        Factor("small rotations", {"rotate": 10, "shear": 0.05}, usual=1),
        Factor("brightness and contrast", {"brightness": 0.3, "contrast": 0.3}, usual=0.75),
        Factor("inverting", {"invert": 0.1}, usual=0),
        Factor("TrivialAugment", {"trivial": 0.25}, usual=0),
        Factor("saturation and hue", {"saturation": 0.4, "hue": 0.03}, usual=0.5),
        Factor("cutout", {"cutout": 0.25}, usual=0),
        Factor("zooming", {"scale": 0.2, **({"zoom": 0.7} if zooms else {})}, usual=0.75),
        larger if may_shift else Factor("shifts", {"shift": 1 / 16}, usual=1),
        Factor("mixing colour channels", {"channel_order": 0.15}, usual=0),
        Factor("blur and noise", {"blur": 0.5, "noise": 0.02}, usual=0),
    )
