"""The policies that a search starts from, before the screen has taken out what does not fit."""

from dataclasses import replace
from typing import Any, NamedTuple

from pba.policy.forbid import NEED_RGB, without
from pba.policy.knobs import knob_named
from pba.policy.policy import Policy


class Starters(NamedTuple):
    scout: Policy  # just enough augmentation for the screen's scout to learn well
    light: Policy
    medium: Policy
    heavy: Policy

    def level(self, name: str) -> Any:
        """The level at which the screen tries a knob, and a mutation switches it on."""
        return self.heavy.knobs().get(name, knob_named(name).usual)

    def for_bands(self) -> "Starters":
        """The same for measurements, which are neither inverted nor solarised."""

        def gentler(policy: Policy) -> Policy:
            return replace(
                without(policy, NEED_RGB),
                invert=0,
                trivial=0,
                brightness=min(policy.brightness, 0.2),
                contrast=min(policy.contrast, 0.2),
            )

        heavy = replace(gentler(self.heavy), band_gain=0.1, elastic=0.05)
        return Starters(self.scout, gentler(self.light), gentler(self.medium), heavy)


_SHIFTS = Policy(shift=1 / 8, reflect=True)
_SYMMETRIES = replace(_SHIFTS, mirror=True, turn=True, invert=0.3, channel_order=0.3)
_MEDIUM = replace(
    _SYMMETRIES, rotate=20, shear=0.1, brightness=0.35, contrast=0.35, saturation=0.5, hue=0.05
)
FOR_PICTURES = Starters(
    scout=_SHIFTS,
    light=replace(_SYMMETRIES, rotate=10, scale=0.15, brightness=0.2, contrast=0.2, saturation=0.3),
    medium=_MEDIUM,
    heavy=replace(_MEDIUM, trivial=0.5, cutout=0.25, scale=0.25),
)

# A label may be a position, and then any shift spoils it.
FOR_POSITIONS = FOR_PICTURES._replace(scout=Policy())

# Scans are mostly aligned and cropped alike, so small moves go far.
_SMALL_SHIFTS = Policy(shift=0.05, reflect=True)
_LIGHT_VOLUMES = replace(
    _SMALL_SHIFTS, mirror=True, turn=True, brightness=0.2, gamma=0.3, scale=0.1
)
_MEDIUM_VOLUMES = replace(_LIGHT_VOLUMES, rotate=10, elastic=0.05)
FOR_VOLUMES = Starters(
    scout=_SMALL_SHIFTS,
    light=_LIGHT_VOLUMES,
    medium=_MEDIUM_VOLUMES,
    heavy=replace(
        _MEDIUM_VOLUMES, rotate=20, scale=0.25, elastic=0.08, gamma=0.5, contrast=0.3, noise=0.04
    ),
)

# A line of text has a direction, and letters up to its edges.
_LIGHT_TEXT = Policy(
    shift=1 / 24, shrink=0.2, invert=0.3, channel_order=0.3, brightness=0.25, contrast=0.25
)
_MEDIUM_TEXT = replace(_LIGHT_TEXT, rotate=6, shear=0.1, scale=0.1, saturation=0.5, invert=0.5)
FOR_TEXT = Starters(
    scout=Policy(shift=1 / 24),
    light=_LIGHT_TEXT,
    medium=_MEDIUM_TEXT,
    heavy=replace(_MEDIUM_TEXT, share=0.8, trivial=0.2, cutout=0.2, blur=0.5, noise=0.02),
)

# Colour and quarter turns aside, a detector gains most from objects in other places and sizes.
# Rotation and shear leave boxes loose, so only a mutation tries them.
_LIGHT_BOXES = replace(FOR_PICTURES.light, reflect=False, ellipse=True, rotate=0)
_MEDIUM_BOXES = replace(
    _MEDIUM, reflect=False, ellipse=True, scale=0.3, rotate=0, shear=0, share=0.8
)
FOR_BOXES = Starters(
    scout=Policy(shift=1 / 8),
    light=_LIGHT_BOXES,
    medium=_MEDIUM_BOXES,
    heavy=replace(_MEDIUM_BOXES, mosaic=0.5, scale=0.5),
)
