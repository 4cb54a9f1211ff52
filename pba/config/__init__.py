"""One typed definition of the settings, for flags, YAML and Python."""
