"""Writes a schedule for another library, in a file that needs nothing of ours."""

from collections.abc import Callable

from pba.policy.schedule import Schedule
from pba.porting.albumentations import Albumentations
from pba.porting.python_file import Ported, python_file
from pba.porting.torchvision import Torchvision
from pba.porting.ultralytics import settings_file

WRITERS: dict[str, Callable[[Schedule], Ported]] = {
    "torchvision": lambda schedule: python_file(schedule, Torchvision()),
    "albumentations": lambda schedule: python_file(schedule, Albumentations()),
    "ultralytics": settings_file,
}
