"""Writes a schedule for another library, in a file that needs nothing of ours."""

from collections.abc import Callable

from pba.augment.interop.python_file import Ported, python_file
from pba.augment.interop.to_albumentations import Albumentations
from pba.augment.interop.to_torchvision import Torchvision
from pba.augment.interop.to_ultralytics import settings_file
from pba.policy.schedule import Schedule

WRITERS: dict[str, Callable[[Schedule], Ported]] = {
    "torchvision": lambda schedule: python_file(schedule, Torchvision()),
    "albumentations": lambda schedule: python_file(schedule, Albumentations()),
    "ultralytics": settings_file,
}
