"""The knobs: every field of a policy but its slots, one row each.

Validation, --forbid, the file format, the screen, mutation, TensorBoard, plots and descriptions all
read this table.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from pba.policy import matrices as m

# From a strength for each image, 0 where the knob does not act, to that image's part of the plan.
Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Knob(NamedTuple):
    """A knob runs from `off` to `most`. One without a `draw` is a stage of engine/plan.py."""

    off: float
    most: float
    group: str = ""  # geometry, colour or detail; or source, for engine/source_effects.py
    draw: Draw | None = None
    is_share: bool = False  # its value is the share of images that it acts on, not a strength
    operations: tuple[str, ...] = ()  # slots that do the same, and are forbidden along with it
    words: str = ""  # as a report names it
    usual: float | None = None  # at which the screen and mutation try it; if 0, only starters do
    is_for_boxes: bool = False  # other labels go without it
    needs_rgb: bool = False  # other bands and volumes go without it

    @property
    def is_flip(self) -> bool:
        return self.usual is True

    @property
    def is_all_or_nothing(self) -> bool:
        """Whether it cannot be done gently, and so suits only labels that it clearly keeps."""
        return self.is_flip or (self.is_share and self.group == "colour")

    def strength(self, value: float) -> float:
        """How far `value` is along the knob's range: 0 when off, 1 at its most."""
        return abs((value - self.off) / (self.most - self.off))


def _knob(*row: Any, **options: Any) -> Any:
    knob = Knob(*row, **options)
    return field(default=knob.off, metadata={"knob": knob})


def _either_way(make: Callable[[np.ndarray], np.ndarray]) -> Draw:
    """Each image draws its amount evenly between minus and plus the strength."""
    return lambda strength, rng: make(strength * rng.uniform(-1, 1, len(strength)))


def _always(matrix: np.ndarray) -> Draw:
    return lambda acts, _: np.where(acts[:, None, None], matrix, np.eye(len(matrix)))


def _scale(strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return m.scaling((1 + strength) ** rng.uniform(-1, 1, len(strength)))


def _shrink(strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    width, height = 1 - strength * rng.random((2, len(strength)))
    return m.scaling(width, height)


def _shear(strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x, y = strength * rng.uniform(-1, 1, (2, len(strength)))
    return m.shearing(x, y)


def _channel_order(acts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return m.channel_order(acts * rng.integers(1, 6, len(acts)))


def _tint(strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    red, blue = 1 + strength * rng.uniform(-1, 1, (2, len(strength)))
    return m.white_balance(red, blue)


def _up_to(strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return strength * rng.random(len(strength))


# fmt: off
@dataclass(frozen=True, kw_only=True, repr=False)
class Knobs:
    """The knobs, in the order in which they apply. docs/operations.md says what each does."""

    stain: float =         _knob(0.0, 1, "source",
                                 words="stain jitter", usual=0.2, needs_rgb=True)
    defocus: float =       _knob(0.0, 0.2, "source",
                                 words="defocus", usual=0.03)
    motion_blur: float =   _knob(0.0, 0.4, "source",
                                 words="motion blur", usual=0.1)
    vignetting: float =    _knob(0.0, 2, "source",
                                 words="dark corners")
    gamma: float =         _knob(0.0, 3, "source",
                                 words="gamma", usual=0.5)
    jpeg: float =          _knob(0.0, 1, "source",
                                 words="JPEG artefacts", usual=0.7, needs_rgb=True)
    band_gain: float =     _knob(0.0, 1, "source",
                                 words="a gain for each band", usual=0.0)
    borrow: float =        _knob(0.0, 1, "colour", is_share=True,
                                 words="the site's colours", needs_rgb=True)
    contrast: float =      _knob(0.0, 1, "colour", _either_way(lambda a: m.contrast(1 + a)),
                                 words="contrast", usual=0.35, operations=("Contrast",))
    brightness: float =    _knob(0.0, 1, "colour", _either_way(lambda a: m.brightness(1 + a)),
                                 words="brightness", usual=0.35, operations=("Brightness",))
    saturation: float =    _knob(0.0, 1, "colour", _either_way(lambda a: m.saturation(1 + a)),
                                 words="saturation", usual=0.5, operations=("Color",),
                                 needs_rgb=True)
    hue: float =           _knob(0.0, 0.5, "colour", _either_way(m.hue),
                                 words="hue", usual=0.05, needs_rgb=True)
    channel_order: float = _knob(0.0, 1, "colour", _channel_order, is_share=True,
                                 words="mixing colour channels", usual=0.3, needs_rgb=True)
    grey: float =          _knob(0.0, 1, "colour", _always(m.GREY), is_share=True,
                                 words="removing colour", usual=0.1, needs_rgb=True)
    tint: float =          _knob(0.0, 1, "colour", _tint,
                                 words="white balance", usual=0.1, needs_rgb=True)
    invert: float =        _knob(0.0, 1, "colour", _always(m.INVERT), is_share=True,
                                 words="inverting", usual=0.3, operations=("Invert",))
    zoom: float =          _knob(1.0, 0,
                                 words="cropping", usual=0.5)
    shear: float =         _knob(0.0, 1, "geometry", _shear,
                                 words="shearing", usual=0.1, operations=("ShearX", "ShearY"))
    scale: float =         _knob(0.0, 1, "geometry", _scale,
                                 words="scaling", usual=0.25)
    shrink: float =        _knob(0.0, 0.9, "geometry", _shrink,
                                 words="shrinking", usual=0.2)
    rotate: float =        _knob(0.0, 180, "geometry", _either_way(m.rotation),
                                 words="small rotations", usual=20, operations=("Rotate",))
    reflect: bool =        _knob(False, True)
    ellipse: bool =        _knob(False, True, is_for_boxes=True)
    blur: float =          _knob(0.0, 1, "detail", _up_to,
                                 words="blur", usual=0.8)
    noise: float =         _knob(0.0, 0.5, "detail", _up_to,
                                 words="noise", usual=0.04)
    trivial: float =       _knob(0.0, 1, is_share=True,
                                 words="TrivialAugment", usual=0.5)
    shift: float =         _knob(0.0, 1,
                                 words="shifts", usual=1 / 8)
    mirror: bool =         _knob(False, True,
                                 words="mirror", usual=True)
    turn: bool =           _knob(False, True,
                                 words="quarter turns", usual=True)
    elastic: float =       _knob(0.0, 0.3, "geometry",
                                 words="elastic warps", usual=0.0)
    cutout: float =        _knob(0.0, 1,
                                 words="cutout", usual=0.25)
    mosaic: float =        _knob(0.0, 1, is_share=True, is_for_boxes=True,
                                 words="mosaic", usual=0.0)
# fmt: on


KNOBS: dict[str, Knob] = {entry.name: entry.metadata["knob"] for entry in fields(Knobs)}
# Those that the screen tries and the default search evolves.
SEARCHED_KNOBS = {name: knob for name, knob in KNOBS.items() if knob.usual is not None}
RGB_KNOBS = tuple(name for name, knob in KNOBS.items() if knob.needs_rgb)


def knob_named(name: str) -> Knob:
    """The knob of this name, or else one for the strength of the user's operation."""
    return KNOBS.get(name) or Knob(0.0, 1, words=name, usual=0.5)
