"""pba check"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pba.core.outputs import refuse_inside, save_png
from pba.core.settings import SiteConfig
from pba.data.catalog import Catalog
from pba.data.site_images import open_site_images
from pba.data.sites import open_catalog
from pba.evolution.diagnosis import Diagnosis

if TYPE_CHECKING:
    from pba.analysis.site.study import SiteStudy
    from pba.training.sizing import Sizes


class Checked(NamedTuple):
    catalog: Catalog
    sheet: Path | None  # of samples, if one was asked for
    site: Diagnosis | None


def check(config: SiteConfig, out: str | None = None) -> Checked:
    """Reads all of the data. It does not raise for files that a run would refuse."""
    sheet = _sheet_file(config, out) if out else None
    catalog = open_catalog(config)
    if catalog.task.learning("").CAN_TILE and catalog.spans["train"]:
        catalog.notes.extend(filter(None, [_usual_sizes(catalog).reason]))
    study = _study(config, catalog) if config.site_images or "val" in catalog.away else None
    if sheet:
        from pba.report.samples import sheet_of_samples  # slow to import

        save_png(sheet_of_samples(catalog, study), sheet, "pba check")
    return Checked(catalog, sheet, study.diagnosis if study else None)


def _sheet_file(config: SiteConfig, out: str) -> Path:
    sheet = Path(out).expanduser()
    if sheet.suffix.lower() != ".png":
        sheet /= "samples.png"
    for images in filter(None, (config.data, config.site_images)):
        refuse_inside(sheet, Path(str(images)).expanduser())
    return sheet


def _study(config: SiteConfig, catalog: Catalog) -> "SiteStudy | None":
    """Looks at the images at the size that the default network would have on a CPU."""
    from pba.analysis.site.study import study_site  # slow to import

    site = open_site_images(config, catalog)
    catalog.warnings.extend(site.warnings if site else ())
    return study_site(catalog, site, _usual_sizes(catalog).as_seen(catalog))


def _usual_sizes(catalog: Catalog) -> "Sizes":
    from pba.training.recipe import usual_sizes  # slow to import

    return usual_sizes(catalog)
