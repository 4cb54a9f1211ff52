"""The run folder, and what search, train and compare share."""
