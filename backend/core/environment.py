"""The backend's own virtual environment: finding it, and the two jobs that set it up."""

from __future__ import annotations

import io
import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from .errors import NerfLabError
from .folders import read_json, write_json
from .jobs import NO_WINDOW
from .monitor import SILENT, Monitor

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
_TORCH_INDEX = "https://download.pytorch.org/whl/"
_CUDA_BUILD = "cu130"  # the major version that the `cuda` extra asks for
_CUDA_MIN_DRIVER = 580
_CUDA_MIN_CAPABILITY = 7.5


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def under(cls, parent: Path) -> Environment:
        """Compiled packages suit one version of Python, so each version has its own folder."""
        return cls(parent / "environment-{}.{}".format(*sys.version_info))

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def receipt(self) -> Path:
        """Written last, so an environment without one was interrupted."""
        return self.folder / "nerflab.json"

    def is_current(self) -> bool:
        """Whether it is complete and holds what this version of the add-on needs."""
        try:
            receipt = read_json(self.receipt)
        except NerfLabError:
            return False
        return bool(receipt["requirements"] == requirements(receipt["cuda"]))

    def relink(self) -> None:
        """Points the packages at this Python if a Blender upgrade has removed the previous one."""
        settings = (self.folder / "pyvenv.cfg").read_text("utf-8")
        home = re.search(r"^home = (.*)$", settings, re.MULTILINE)
        if home and Path(home[1]).is_dir() and self.python.exists():
            return
        for link in self.python.parent.glob("python*"):
            link.unlink()
        # Without -P, a venv.py in the working folder, which may be a .blend's, would be run.
        command = [sys.executable, "-P", "-m", "venv", "--without-pip", str(self.folder)]
        subprocess.run(command, check=True, creationflags=NO_WINDOW)


def requirements(cuda: bool) -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    return [*project["dependencies"], *(project["optional-dependencies"]["cuda"] if cuda else [])]


def supports_cuda(gpu_listing: str) -> bool:
    """`gpu_listing` has a line "driver version, compute capability" per GPU."""
    return any(
        int(driver) >= _CUDA_MIN_DRIVER and float(capability) >= _CUDA_MIN_CAPABILITY
        for driver, capability in re.findall(r"^(\d+)[\d.]*, (\d+\.\d+)", gpu_listing, re.MULTILINE)
    )


def list_gpus() -> str:
    program = shutil.which("nvidia-smi")
    if not program or not Path(program).is_absolute():  # Windows searches the working folder too
        return ""
    query = [program, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, creationflags=NO_WINDOW).stdout


def pip_rounds(wanted: list[str], cuda: bool, wheels: str, system: str) -> list[list[str]]:
    """The arguments of each `pip install`, in order."""
    if wheels:
        return [["--no-index", "--find-links", wheels, *wanted]]
    # The pip that comes with Python 3.11 cannot report a download's progress.
    newer_pip, reporting = ["pip>=24.1"], "--progress-bar=raw"
    if system == "Darwin":  # there is one build, in the ordinary index
        return [newer_pip, [reporting, *wanted]]
    torch = [each for each in wanted if re.match(r"torch\b", each)]
    index = _TORCH_INDEX + (_CUDA_BUILD if cuda else "cpu")
    return [newer_pip, [reporting, "--index-url", index, *torch], [reporting, *wanted]]


def create(folder: str, build: str, monitor: Monitor = SILENT) -> dict[str, bool]:
    """Runs in Blender's Python. `build` is "auto", "cpu" or "cuda"."""
    import venv  # here, because it is slow to import and the add-on loads this module

    monitor.progress("Creating the environment", 0, 1)
    environment = Environment(Path(folder))
    cuda = build == "cuda" or (build == "auto" and supports_cuda(list_gpus()))
    if environment.receipt.exists() and read_json(environment.receipt)["cuda"] == cuda:
        environment.relink()
    else:
        # An interrupted pip can leave half a package. Its cache keeps the finished downloads.
        venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=True)
    return {"cuda": cuda}


def pip_install(folder: str, arguments: list[str], monitor: Monitor = SILENT) -> None:
    """Runs in the environment's Python. pip runs in this process, so it cannot outlive the job."""
    receipt = Environment(Path(folder)).receipt
    output = _PipOutput(monitor, receipt)
    sys.argv[1:] = ["install", "--only-binary=:all:", "--no-input", "--no-user", *arguments]
    sys.argv.append("--disable-pip-version-check")
    try:
        with redirect_stdout(output), redirect_stderr(output):
            runpy.run_module("pip", run_name="__main__")
    except SystemExit as ending:
        monitor.raise_if_stopped()
        if ending.code:
            reason = "\n".join(output.getvalue().strip().splitlines()[-2:])
            raise NerfLabError(
                f"The packages could not be installed. Check the connection or the wheel folder, "
                f"and the free disk space, then set up again. pip said:\n{reason}"
            ) from None


class _PipOutput(io.StringIO):
    def __init__(self, monitor: Monitor, receipt: Path) -> None:
        super().__init__()
        self._monitor, self._receipt = monitor, receipt
        self._stage = "Downloading"

    def write(self, text: str) -> int:
        if self._monitor.stop_requested:
            raise SystemExit(1)
        if download := re.search(r"Downloading (?:\S*/)?(\w+)-", text):
            self._stage = f"Downloading {download[1]}"
        elif received := re.match(r"Progress (\d+) of (\d+)", text):
            self._monitor.progress(self._stage, int(received[1]), int(received[2]))
            return len(text)
        elif "Installing collected packages" in text:
            # Until now nothing has changed, so a failed download leaves the environment usable.
            self._receipt.unlink(missing_ok=True)
            self._monitor.progress("Installing packages", 0, 0)
        return super().write(text)


def planned_rounds(cuda: bool, wheels: str) -> list[list[str]]:
    return pip_rounds(requirements(cuda), cuda, wheels, platform.system())


def mark_complete(environment: Environment, cuda: bool) -> None:
    write_json(environment.receipt, {"cuda": cuda, "requirements": requirements(cuda)})
