"""The engine: sample a plan for each image, then have a back end apply it."""
