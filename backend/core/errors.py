"""Failures that a user can act on."""

import sys


class NerfLabError(Exception):
    """Shown without a traceback, so the message names the file or setting and the remedy."""


class CancelledError(NerfLabError):
    """The user stopped a job before it had a result."""


class BusyError(NerfLabError):
    """Another job holds a folder."""


class InUseError(NerfLabError):
    """Another program holds a file open, which on Windows keeps it from being changed."""


def describe_missing_package(error: ModuleNotFoundError) -> str:
    return (
        f"{sys.executable} lacks the package {error.name}. Install NeRF Lab into it again, or use "
        "Set Up in Blender."
    )
