"""Settings, errors, files, and the process and its machine. Nothing here needs torch."""
