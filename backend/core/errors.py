"""Failures that a user can act on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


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


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise NerfLabError("There is not enough memory. Use fewer or smaller images.") from error
    except RuntimeError as error:
        # Looked up, because Blender shares this module and must not load PyTorch.
        if not isinstance(error, getattr(sys.modules.get("torch"), "OutOfMemoryError", ())):
            raise
        raise NerfLabError(
            "The GPU ran out of memory. Close other programs that use it, or use --device cpu."
        ) from error
