"""Readers and writers of folder layouts and label files."""
