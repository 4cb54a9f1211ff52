"""How a task trains where no flag says otherwise."""

from dataclasses import dataclass

from pba.policy.starters import FOR_PICTURES, Starters


@dataclass(frozen=True, kw_only=True)
class Defaults:
    cpu_model: str = "compact-narrow"
    gpu_model: str = "compact"
    # From scratch it trains with AdamW at this rate, or without one with SGD.
    adamw_rate: float | None = None
    # A mask or a text is many labels, and such networks learn by the number of steps.
    batch_divisor: int = 1
    resize: str = "stretch"  # since a crop could cut off what a label speaks of
    may_pad: bool = True  # instead, where many images would be bent out of shape
    mixed_precision: bool = True
    cuda_graph: bool = True  # which needs a loss that never reads from the device
    is_normalised: bool = True  # by the data's mean and deviation. Otherwise pixels run from 0 to 1
    suggests_fine_tuning: bool = True
    free_policies: tuple[str, ...] = ("mild",)  # beside those that every comparison has
    starters: Starters = FOR_PICTURES
