"""Moved to pba.evolution.blocks."""

from pba.evolution.blocks import BLOCKS, Gap, as_change, block_means, gap_between, standard_error

__all__ = ["BLOCKS", "Gap", "as_change", "block_means", "gap_between", "standard_error"]
