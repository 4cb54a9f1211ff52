"""The screen: a briefly trained scout shows which knobs keep the label. It needs no Ray."""
