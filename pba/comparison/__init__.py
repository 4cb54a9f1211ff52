"""A schedule against the free baselines: the trainings, and the verdict."""
