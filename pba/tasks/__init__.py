"""What a network learns: targets, loss and scores. One module a task."""
