"""One function for each command, which returns its result; and what those that train share."""
