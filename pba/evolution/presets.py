"""Chooses the kind of PBT that a search runs."""

from pkgutil import resolve_name

from pba.core.choices import DEFAULT_PRESET, PRESETS
from pba.core.settings import SearchConfig
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.knob_search import KnobSearch
from pba.evolution.learner import Profile
from pba.evolution.pbt import PBT
from pba.evolution.screening import Screening
from pba.evolution.site_search import LabelledSiteSearch, UnlabelledSiteSearch


def preset_named(name: str) -> type[PBT]:
    return resolve_name(PRESETS[name])


def preset_for(config: SearchConfig, profile: Profile, site: Diagnosis | None) -> type[PBT]:
    preset = preset_named(config.preset or DEFAULT_PRESET)
    if preset is KnobSearch and "val" in profile.away:
        return LabelledSiteSearch
    if preset is KnobSearch and site and site.differs:
        return UnlabelledSiteSearch
    return preset


def pbt_for(
    config: SearchConfig, population: int, profile: Profile, screening: Screening | None
) -> PBT:
    return preset_for(config, profile, screening.site if screening else None)(
        population=population,
        seed=config.seed,
        metric=config.metric,
        forbidden=(*config.forbid, *profile.inapplicable),
        zooms=profile.has_large_images,
        usual=profile.starters,
        screening=screening,
    )
