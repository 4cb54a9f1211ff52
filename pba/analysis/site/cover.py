"""Finds the knobs under which the training images come to look like another site's.

if the site's images are no further from the training images than held-out ones from home: stop
repeat:
    for each knob, raise it while that brings some changed image nearer to each of the site's
    keep the knob that gains the most, unless that gain is small or could be luck
if that leaves much, start again from the site's colours, and take that if it leaves clearly less
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from pba.analysis.site.distance import Distances, standard_error
from pba.analysis.site.looks import colours_differ, is_more_tilted, looks_of
from pba.analysis.site.samples import Samples
from pba.augment.module import Augment
from pba.evolution.diagnosis import Diagnosis
from pba.policy.palette import Palette, row_of
from pba.policy.policy import Policy

# The levels at which each knob is tried.
_LEVELS = {
    "defocus": (0.008, 0.015, 0.03, 0.045, 0.06, 0.09, 0.13),
    "motion_blur": (0.04, 0.08, 0.16, 0.28),
    "noise": (0.02, 0.04, 0.07, 0.1, 0.15, 0.25),
    "jpeg": (0.8, 1),
    "vignetting": (0.25, 0.5, 0.75, 1, 1.5, 2),
    "gamma": (0.5, 1, 2),
    "stain": (0.1, 0.2, 0.4),
    "brightness": (0.25, 0.5, 0.8),
    "contrast": (0.3, 0.6, 0.9),
    "saturation": (0.4, 0.8),
    "hue": (0.05, 0.15, 0.3),
    "tint": (0.15, 0.3, 0.5),
    "grey": (0.5, 1),
    "invert": (1,),  # on a share of the images it would stand in for darker backgrounds
    "rotate": (20, 45, 90),
    "scale": (0.25, 0.5, 1),
}

_LOOKS = (1, 4)  # in the palettes that are tried
_FEWEST_FOR_A_LOOK = 4  # images
_PALETTE_SIDE = 8  # so that blur and noise do not show in the colours
# A difference or a gain counts if it is this many standard errors, and this share of the distance
# that is usual at home.
_SURE_GAP, _LEAST_GAP = 3, 0.05
_SURE_GAIN, _LEAST_GAIN = 2.5, 0.02
_LEAST_SHARE_OF_THE_GAP = 0.03
_LEAST_EXPLAINED = 0.1  # below which a match only fits a few of the images

Step = dict[str, Any]  # fields of a policy
_UNCHANGED = Policy(share=1, reflect=True)


class _Match(NamedTuple):
    policy: Policy
    left: Tensor  # the distance for each image of the site


def diagnose(samples: Samples, forbidden: Sequence[str] = ()) -> Diagnosis:
    """`forbidden` are knobs."""
    distances = Distances(*samples)
    height, width = samples.site.shape[2:]
    found = Diagnosis(
        images=len(samples.site),
        size=(height, width),
        differs=distances.gap > max(_SURE_GAP * distances.gap_error, _LEAST_GAP * distances.usual),
    )
    if not found.differs:
        return found
    whole = distances.offset_from(samples.training)
    found.rest = round(whole, 2)
    for match in _matches(samples, distances, forbidden):
        rest = distances.offset_from(imitated(samples.training, match))
        if match != _UNCHANGED and rest <= (1 - _LEAST_EXPLAINED) * found.rest:
            found.match = match
            found.explained = round(1 - rest / whole, 2) if whole else 1
            found.rest = round(rest, 2)
        if not found.leaves_much:
            break
    found.looks = looks_of(samples.training, samples.site, found.match)
    found.colours_differ = colours_differ(samples.training, samples.site, found.match)
    return found


def imitated(images: Tensor, match: Policy) -> Tensor:
    """The images as if they were from the site."""
    fill = images.float().mean((0, 2, 3)).tolist()
    return Augment(match, 0, fill)(images)


def _matches(samples: Samples, distances: Distances, forbidden: Sequence[str]) -> Iterator[Policy]:
    """One that is grown from no change and, if that does not borrow colours, one that does."""
    if not is_more_tilted(samples.training, samples.site):  # or it would serve as a slight blur
        forbidden = [*forbidden, "rotate"]
    ladders: list[list[Step]] = [
        [{knob: level} for level in levels]
        for knob, levels in _LEVELS.items()
        if knob not in forbidden
    ]
    borrowings: list[Step] = []
    if "borrow" not in forbidden:
        borrowings = [{"borrow": 1, "palette": each} for each in _palettes(samples)]
    # A palette may fit where one with fewer looks does harm, so each is a ladder of its own.
    cover = _Cover(samples.training, distances, ladders + [[step] for step in borrowings])
    match = cover.grown_from(_Match(_UNCHANGED, distances.unchanged))
    yield match.policy
    if borrowings and not match.policy.borrow:
        # They may bring out a grain that the site lacks, and fit only along with a blur.
        starts = [cover.tried(replace(_UNCHANGED, **step)) for step in borrowings]
        yield cover.grown_from(min(starts, key=_distance)).policy


def _distance(match: _Match) -> float:
    return float(match.left.mean())


class _Cover:
    def __init__(self, training: Tensor, distances: Distances, ladders: list[list[Step]]) -> None:
        self._training = training
        self._distances = distances
        self._ladders = ladders
        self._least_gain = max(
            _LEAST_GAIN * distances.usual, _LEAST_SHARE_OF_THE_GAP * distances.gap
        )

    def tried(self, policy: Policy) -> _Match:
        return _Match(policy, self._distances.to(imitated(self._training, policy)))

    def grown_from(self, match: _Match) -> _Match:
        while True:
            tries = [each for ladder in self._ladders for each in self._climb(ladder, match)]
            best = min(tries, key=_distance, default=match)
            gains = match.left - best.left
            if gains.mean() <= max(self._least_gain, _SURE_GAIN * standard_error(gains)):
                return match
            match = best

    def _climb(self, ladder: list[Step], match: _Match) -> Iterator[_Match]:
        """The steps above the match's own, until one is clearly worse than the one before."""
        policies = [replace(match.policy, **step) for step in ladder]
        first = policies.index(match.policy) + 1 if match.policy in policies else 0
        before = match
        for policy in policies[first:]:
            tried = self.tried(policy)
            yield tried
            if _distance(tried) > _distance(before) + self._least_gain / 10:
                return
            before = tried


def _palettes(samples: Samples) -> Iterator[Palette]:
    """The site's images are grouped into looks by their mean colour."""
    from scipy.cluster.hierarchy import fcluster, ward  # slow to import

    home = row_of(_pixels(samples.training).reshape(-1, 3))
    pixels = _pixels(samples.site)
    tree = ward(pixels.mean(1))
    for count in _LOOKS:
        numbers = fcluster(tree, count, "maxclust")
        groups = [pixels[numbers == number] for number in np.unique(numbers)]
        looks = [row_of(each.reshape(-1, 3)) for each in groups if len(each) >= _FEWEST_FOR_A_LOOK]
        if looks:
            yield home, *looks


def _pixels(images: Tensor) -> np.ndarray:
    coarse = F.adaptive_avg_pool2d(images.float(), _PALETTE_SIDE)
    return coarse.flatten(2).mT.double().numpy().clip(0, 255)
