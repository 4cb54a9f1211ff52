"""The policies for another site: they cover what was found, and hedge for what was not."""

from dataclasses import dataclass, replace
from random import Random

from pba.evolution.diagnosis import Diagnosis
from pba.evolution.screening import Screening
from pba.policy.knobs import knob_named
from pba.policy.policy import NAMED_POLICIES, Policy
from pba.policy.starters import Starters
from pba.policy.strength import scaled_value

_ROBUST = NAMED_POLICIES["robust"]
SHARE = _ROBUST.share  # of the images. The others keep the model good at home
# The diagnosis often misses a change of scale, and a little blur or noise. If it explains little,
# light gets room too. So do colours, but only if they differ: they often carry the label.
_NARROW_HEDGE = ("scale", "blur", "noise")
_LIGHT_HEDGE = (*_NARROW_HEDGE, "brightness", "contrast")
_WIDE_HEDGE = (*_LIGHT_HEDGE, "saturation", "hue", "tint", "grey")
# Against a large difference that no knob imitates, only variety helps: that of the heavy starter.
_VARIETY = ("trivial", "cutout")


def wanted_levels(found: Diagnosis | None, usual: Starters) -> dict[str, float]:
    """The levels that a site calls for. Those of the hedge are the levels of `robust`."""
    if found and not found.differs:
        return {}
    levels = {name: _ROBUST.level(name) for name in _hedge(found)}
    if usual.medium.shrink:  # which stands in for scaling where nothing may leave the frame
        del levels["scale"]
    if found and found.leaves_much:
        levels |= {name: level for name, level in usual.heavy.knobs().items() if name in _VARIETY}
    for name, level in found.levels.items() if found else ():
        levels[name] = max(level, levels.get(name, 0))
    return levels


def _hedge(found: Diagnosis | None) -> tuple[str, ...]:
    if not found:  # the site could not be measured
        return _WIDE_HEDGE
    if found.explains_most:
        return _NARROW_HEDGE
    return _WIDE_HEDGE if found.colours_differ else _LIGHT_HEDGE


def with_levels(policy: Policy, levels: dict[str, float], found: Diagnosis | None) -> Policy:
    """The policy, with these knobs at least at these levels."""
    raised = {name: max(level, policy.level(name)) for name, level in levels.items()}
    return replace(policy, **raised, palette=found.match.palette if found else ())  # type: ignore[arg-type]


@dataclass(frozen=True)
class SiteSpace:
    usual: Starters
    screening: Screening

    def covering(self, policy: Policy, levels: dict[str, float] | None = None) -> Policy:
        """A policy for home, widened to the site's levels or to those given."""
        levels = self.screening.site_levels if levels is None else levels
        spared = {
            name: min(level, SHARE) if knob_named(name).is_share else level
            for name, level in levels.items()
        }
        return with_levels(replace(policy, share=SHARE), spared, self.screening.site)

    def first_guess(self) -> Policy:
        return self.covering(self.screening.with_operations(self.usual.medium))

    def hedged(self, policy: Policy) -> Policy:
        """Covering the site, and with colours at least as varied as the first guess has them."""
        first = self.first_guess().knobs()
        colours = {name: first[name] for name in first if knob_named(name).group == "colour"}
        return self.covering(policy, self.screening.site_levels | colours)

    def found_levels(self) -> dict[str, float]:
        """Those of the match, as far as they keep the label."""
        found = self.screening.site.levels if self.screening.site else {}
        allowed = self.screening.site_levels
        return {name: min(level, allowed[name]) for name, level in found.items() if name in allowed}

    def imitation(self) -> Policy | None:
        """Makes images from home look like the site's, if any knob does."""
        levels = self.found_levels()
        plain = Policy(
            share=1, reflect=self.usual.medium.reflect, ellipse=self.usual.medium.ellipse
        )
        return with_levels(plain, levels, self.screening.site) if levels else None

    def robust(self) -> Policy:
        """The free policy, without a mirror that the screen has ruled out."""
        return replace(_ROBUST, mirror=self.screening.verdict("mirror") != "changes")

    def mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        """With one of the knobs in which the site differs made stronger or gentler."""
        found = self.found_levels()
        missing = [name for name in found if not policy.level(name)]
        if missing and factor > 1:
            return self.covering(policy, found)
        names = [name for name in found if name not in missing] or list(self.screening.site_levels)
        name = rng.choice(names)
        level = scaled_value(name, policy.level(name) or self.screening.site_levels[name], factor)
        return with_levels(policy.with_level(name, 0), {name: level}, self.screening.site)
