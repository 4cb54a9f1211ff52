"""Names how a site's images look beside the training images: blurrier, say, and bluer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from pba.analysis.site.distance import standard_error
from pba.analysis.site.traits import traits_of
from pba.policy.policy import Policy

_SURE = 3  # standard errors
_MORE_VARIED = 2  # times the deviation at home
_DARKEST = 0.05  # below which a brightness is no longer divided by


class _Scale(NamedTuple):
    less: str
    more: str
    least: float  # the shift of the mean that one would see


# Blur and noise hide each other in the traits, so the match names these.
_OF_KNOBS = {
    "defocus": "blurrier",
    "motion_blur": "blurrier",
    "noise": "noisier",
    "jpeg": "more compressed",
    "rotate": "more tilted",
    "scale": "more varied in scale",
    "invert": "inverted",
}
_LIGHT = _Scale("darker", "brighter", 0.15)
_CONTRAST = _Scale("lower in contrast", "higher in contrast", 0.3)
_RED = _Scale("greener", "redder", 0.08)
_YELLOW = _Scale("bluer", "yellower", 0.08)
_SATURATION = _Scale("less colourful", "more colourful", 0.1)
_SHARPNESS = _Scale("smoother", "sharper", 0.2)
_SQUARENESS = _Scale("more tilted", "less tilted", 0.02)
_RIM = _Scale("darker toward the edges", "brighter toward the edges", 0.04)
_COLOUR_KNOBS = {"hue", "tint", "stain", "saturation", "grey", "borrow"}
_LIGHT_KNOBS = {"brightness", "contrast", "gamma"}


def looks_of(training: Tensor, site: Tensor, match: Policy) -> list[str]:
    knobs = match.knobs().keys()
    looks = [words for knob, words in _OF_KNOBS.items() if knob in knobs]
    ours, theirs = _measures(training), _measures(site)

    def shifts(*scales: _Scale) -> list[str]:
        return [words for each in scales for words in _shift(each, ours[each], theirs[each])]

    if not knobs & {"defocus", "motion_blur", "noise"}:
        looks += shifts(_SHARPNESS)

    light = shifts(_LIGHT, _CONTRAST)
    if knobs & _LIGHT_KNOBS and not light:
        light = ["more varied in light"]
    # Paler images are nearer to grey, and of no other hue.
    colour = shifts(_SATURATION)
    hue = max(_RED, _YELLOW, key=lambda each: abs(theirs[each].mean() - ours[each].mean()))
    if _SATURATION.less not in colour or _hue_has_turned(ours, theirs):
        colour = shifts(hue) or colour
    if knobs & _COLOUR_KNOBS and not colour and not light:
        colour = ["more varied in colour"]
    rim = shifts(_RIM)
    light = [words for words in light if not any(each.startswith(words) for each in rim)]
    return list(dict.fromkeys([*looks, *light, *colour, *rim]))


def colours_differ(training: Tensor, site: Tensor, match: Policy) -> bool:
    """Whether the site has other colours, or far more varied ones, whatever its light."""
    if match.knobs().keys() & _COLOUR_KNOBS:
        return True
    ours, theirs = _measures(training), _measures(site)
    for scale in (_RED, _YELLOW, _SATURATION):
        is_shifted = any(_shift(scale, ours[scale], theirs[scale]))
        if is_shifted or theirs[scale].std() > _MORE_VARIED * ours[scale].std():
            return True
    return False


def is_more_tilted(training: Tensor, site: Tensor) -> bool:
    """Whether fewer of the site's edges are level or upright."""
    ours, theirs = (_measures(images)[_SQUARENESS] for images in (training, site))
    return _SQUARENESS.less in _shift(_SQUARENESS, ours, theirs)


def _measures(images: Tensor) -> dict[_Scale, Tensor]:
    """Apart from the first, these stay as they are when the light is dimmed."""
    traits = traits_of(images)
    brightness = traits["brightness"].clamp(min=_DARKEST)
    return {
        _LIGHT: brightness.log(),
        _CONTRAST: traits["contrast"] - brightness.log(),
        _RED: traits["red"] / brightness,
        _YELLOW: traits["yellow"] / brightness,
        _SATURATION: traits["saturation"] / brightness,
        _SHARPNESS: traits["texture 0"] - traits["texture 1"],
        _SQUARENESS: traits["square 0"],
        _RIM: traits["bright rim"],
    }


def _shift(scale: _Scale, ours: Tensor, theirs: Tensor) -> Iterator[str]:
    shift = float(theirs.mean() - ours.mean())
    error = math.hypot(standard_error(ours), standard_error(theirs))
    if abs(shift) > max(scale.least, _SURE * error):
        yield scale.more if shift > 0 else scale.less


def _hue_has_turned(ours: dict[_Scale, Tensor], theirs: dict[_Scale, Tensor]) -> bool:
    """Whether the site's mean colour lies off the line from grey to that at home."""
    home, site = (complex(each[_RED].mean(), each[_YELLOW].mean()) for each in (ours, theirs))
    nearest = home * min(max((site / home).real, 0), 1) if home else 0
    return abs(site - nearest) > _RED.least
