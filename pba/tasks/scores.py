"""Moved to pba.evolution.scores."""

from pba.evolution.scores import METRICS, Evaluation, Scores, jackknife

__all__ = ["METRICS", "Evaluation", "Scores", "jackknife"]
