"""The ways a folder can be laid out, one a file. `folders.LAYOUTS` lists them in order."""
