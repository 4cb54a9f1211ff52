"""pba check"""

from pathlib import Path
from typing import NamedTuple

from pba.core.outputs import refuse_inside, save_png
from pba.core.settings import DataConfig
from pba.data.catalog import Catalog
from pba.data.sites import open_catalog


class Checked(NamedTuple):
    catalog: Catalog
    sheet: Path | None  # of samples, if one was asked for


def check(config: DataConfig, out: str | None = None) -> Checked:
    """Reads all of the data. It does not raise for files that a run would refuse."""
    if not out:
        return Checked(open_catalog(config), None)
    from pba.report.samples import sheet_of_samples  # slow to import

    sheet = Path(out).expanduser()
    if sheet.suffix.lower() != ".png":
        sheet /= "samples.png"
    refuse_inside(sheet, Path(str(config.data)).expanduser())
    catalog = open_catalog(config)
    save_png(sheet_of_samples(catalog), sheet, "pba check")
    return Checked(catalog, sheet)
