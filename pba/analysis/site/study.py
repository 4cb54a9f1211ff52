"""The diagnosis of a run's other site, with the images that show it."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from pba.analysis.site.cover import diagnose, imitated
from pba.analysis.site.distance import Distances
from pba.analysis.site.samples import FEWEST_AT_HOME, samples_of
from pba.core.errors import PBAError
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.site_images import SiteImages
from pba.evolution.diagnosis import Diagnosis
from pba.policy.forbid import NEED_RGB, forbidden_knobs

_SHOWN = 8


class SiteStudy(NamedTuple):
    """Each of the `real` images has the training image that comes nearest once it is `changed`."""

    diagnosis: Diagnosis
    real: Tensor
    changed: Tensor
    unchanged: Tensor


def study_site(
    catalog: Catalog, site: SiteImages | None, resize: Resize, forbidden: Sequence[str] = ()
) -> SiteStudy | None:
    """None if there is no other site, or its validation images are too few to tell."""
    samples = samples_of(catalog, site, resize)
    if not samples:
        if site:
            raise PBAError(
                f"--site-images needs at least {FEWEST_AT_HOME} training images, and a few for "
                "validation, to compare the site's with. Add images."
            )
        return None
    if catalog.levels.channels != 3:
        forbidden = [*forbidden, *NEED_RGB]
    found = diagnose(samples, forbidden_knobs(forbidden))
    changed = imitated(samples.training, found.match)
    partners = Distances(*samples).partners_among(changed, _SHOWN)
    return SiteStudy(found, samples.site[:_SHOWN], changed[partners], samples.training[partners])
