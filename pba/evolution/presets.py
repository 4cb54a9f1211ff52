"""The presets by name."""

from pba.evolution.knob_search import KnobSearch
from pba.evolution.pbt import PBT
from pba.evolution.slot_search import PaperSearch, WideSearch

PRESETS: dict[str, type[PBT]] = {"knobs": KnobSearch, "wide": WideSearch, "paper": PaperSearch}
DEFAULT_PRESET = "knobs"
