"""What is learned, scored and predicted. Each task is one module, built from those of `parts`."""
