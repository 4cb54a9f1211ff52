"""The names that interop/pipelines.py had in release 3, whose pickled operations refer to them."""

from pba.augment.interop.pipelines import Pipeline
from pba.augment.interop.pipelines import Sample as Piped

__all__ = ["Piped", "Pipeline"]
