"""Where the environment is, and whether it can be used."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import NerfLabError
from ..files.atomic import read_json, write_json
from ..files.user_folders import data_folder
from ..jobs.job import NO_WINDOW, python_command
from . import packages


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def under(cls, parent: Path | None = None) -> Environment:
        """By default in the user's data folder, where every Blender with this Python finds it.

        Blender's folder for an extension's files is too deep for Windows' limit on paths.
        """
        return cls((parent or data_folder()) / "nerflab" / "env{}{}".format(*sys.version_info))

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def command(self) -> list[str]:
        """Isolated, so that nothing on PYTHONPATH stands in for a pinned package."""
        return python_command(self.python, "-I")

    @property
    def downloads(self) -> Path:
        """Outlives an interrupted Set Up, but not a finished one."""
        return self.folder.with_name(f"{self.folder.name}-downloads")

    @property
    def receipt(self) -> Path:
        """Written last, so an environment without one was interrupted."""
        return self.folder / "nerflab.json"

    def holds(self, cuda: bool) -> bool:
        """Whether it is complete with that build of PyTorch, at whichever versions."""
        return bool(self._recorded().get("cuda") == cuda)

    def is_current(self) -> bool:
        """Whether it is complete and holds what this version of the add-on needs."""
        return self._recorded() in (_receipt(cuda=False), _receipt(cuda=True))

    def mark_complete(self, cuda: bool) -> None:
        write_json(self.receipt, _receipt(cuda))

    def relink(self) -> None:
        """Points the packages at this Python if a Blender upgrade has removed the previous one."""
        settings = (self.folder / "pyvenv.cfg").read_text("utf-8")
        base = re.search(r"^executable = (.*)$", settings, re.MULTILINE)
        if base and Path(base[1]).is_file() and self.python.exists():
            return
        for link in self.python.parent.glob("python*"):
            link.unlink()
        # Without -P, a venv.py in the working folder, which may be a .blend's, would be run.
        command = [sys.executable, "-P", "-m", "venv", "--without-pip", str(self.folder)]
        subprocess.run(command, check=True, creationflags=NO_WINDOW)

    def _recorded(self) -> Any:
        try:
            return read_json(self.receipt)
        except NerfLabError:
            return {}


def _receipt(cuda: bool) -> dict[str, Any]:
    return {"cuda": cuda, "requirements": packages.requirements(cuda), "pins": packages.pins()}
