"""The formats of boxes in files of their own. Each reads its format, and writes it for copies."""
