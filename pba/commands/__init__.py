"""One module for each command; search, train and compare are also the Python API."""
