"""A box and a class for each object in an image."""

from pba.tasks.detection.task import Detection

__all__ = ["Detection"]
