"""Where files go that belong neither in a dataset nor in a run.

Blender's Python has no library that knows these folders.
"""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path


def cache_root() -> Path:
    return _user_folder("XDG_CACHE_HOME", ".cache") / "nerflab"


def cache_path(kind: str, source: Path) -> Path:
    """A path in the user's cache that is particular to `source`."""
    return cache_root() / kind / hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:16]


def data_folder() -> Path:
    is_mac = sys.platform == "darwin"
    return _user_folder(
        "XDG_DATA_HOME", "Library/Application Support" if is_mac else ".local/share"
    )


def _user_folder(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or os.environ.get("LOCALAPPDATA") or Path.home() / in_home)
