"""Failures that a user can act on."""


class NerfLabError(Exception):
    """Shown without a traceback, so the message names the file or setting and the remedy."""


class CancelledError(NerfLabError):
    """The user stopped a job before it had a result."""


class BusyError(NerfLabError):
    """Another job holds a folder."""
