"""The changes that the scout is shown: one knob at a time, on every image."""

from typing import NamedTuple

from pba.evolution.learner import Change, Flip, Profile
from pba.policy.knobs import SEARCHED_KNOBS
from pba.policy.policy import Policy
from pba.policy.strength import scaled_value


class Probe(NamedTuple):
    """One knob at one level."""

    knob: str
    words: str
    level: float
    flip: Flip | None = None

    def change(self, base: Policy) -> Change:
        """The change to show. `base` has the border fill, and what TrivialAugment leaves out."""
        return self.flip or base.with_level(self.knob, self.level, share=1)

    @property
    def moves_pixels(self) -> bool:
        return bool(self.flip) or Policy().with_level(self.knob, self.level).moves_pixels

    def halved(self) -> "Probe":
        return self._replace(level=scaled_value(self.knob, self.level, 0.5))


def probes_for(profile: Profile) -> list[Probe]:
    """Flips come first, then the other knobs that are all or nothing."""
    flips = list(Flip)
    if not profile.has_square_images:
        flips.remove(Flip.QUARTER_TURN)  # `turn` leaves other images lying as they are
    if not profile.has_volumes:
        flips.remove(Flip.BACK_TO_FRONT)
    probes = [
        Probe("mirror" if flip is Flip.MIRROR else "turn", flip.value, 1, flip) for flip in flips
    ]
    for name, knob in SEARCHED_KNOBS.items():
        if knob.is_all_or_nothing and not knob.is_flip:
            probes.append(Probe(name, knob.words, 1))
    for name, knob in SEARCHED_KNOBS.items():
        level = profile.starters.level(name)
        # A mosaic keeps any box's label.
        if level and not knob.is_all_or_nothing and not knob.is_for_boxes:
            probes.append(Probe(name, knob.words, level))
    if not profile.moves_labels_to_score:
        probes = [probe for probe in probes if not probe.moves_pixels]
    return probes + [Probe(name, name, 1) for name in profile.operations]
