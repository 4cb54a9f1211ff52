"""TEMPORARY: moved to pba.tasks.composed."""

from pba.tasks.composed import ComposedTask as FullTask

__all__ = ["FullTask"]
