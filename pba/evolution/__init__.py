"""The search, without Ray. pbt.py is the algorithm."""
