"""Readers and writers of folder layouts and label files. detect.py is the way in."""
