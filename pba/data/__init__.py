"""From a folder, manifest or dataset to batches of uint8 pixels."""
