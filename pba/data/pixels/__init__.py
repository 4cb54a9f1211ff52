"""How images are decoded, resized and cached."""
