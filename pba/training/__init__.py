"""One trainer for search, train and compare, and the files that it leaves."""
