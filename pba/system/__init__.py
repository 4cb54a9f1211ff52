"""The process and its machine: limits, threads, signals, the terminal, users' code."""
