"""Errors that are shown to the user as one message, without a traceback."""


class PBAError(Exception):
    """Something the user can mend. The message names the file or setting and the remedy."""

    exit_status = 2


class RunError(PBAError):
    """A run failed for a reason other than its input, such as a full disk."""

    exit_status = 1


class UserCodeError(PBAError):
    """The user's model, task or Dataset failed."""
