"""From a user's arguments to plain tensors and back. parser.py states the contract."""
