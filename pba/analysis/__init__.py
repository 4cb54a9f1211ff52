"""What the trainings show: the effect of each knob, the verdict of a comparison, and stress."""
