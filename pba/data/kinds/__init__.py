"""Kinds of label: how each is stored, batched, moved with its image, and drawn."""
