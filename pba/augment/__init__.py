"""Augmentation. call/ reads users' arguments, engine/ moves pixels, interop/ meets libraries."""

from pba.augment.old_pickles import register_old_modules

register_old_modules()
