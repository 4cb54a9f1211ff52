"""The engine: sample a plan for each image, then apply it with one of two back ends."""
