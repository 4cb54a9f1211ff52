"""The arguments that users give to Augment, and the results in the same form."""
