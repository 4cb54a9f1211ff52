"""Reading and writing files: users' text, our own records, and outputs that replace nothing."""
