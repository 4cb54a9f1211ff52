"""Tables of images with labels, masks or boxes: CSV and JSON Lines."""
