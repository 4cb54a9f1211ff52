"""The base classes of a task's parts. Each does what most tasks need."""
