"""TensorBoard events, plots and HTML pages. Reads results and computes none."""
