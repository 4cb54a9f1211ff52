"""TEMPORARY: moved to pba.models.footprint."""

from pba.models.footprint import Footprint, laid_out

__all__ = ["Footprint", "laid_out"]
