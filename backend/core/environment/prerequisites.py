"""What a machine needs for the pinned packages. All of it can be told before any download."""

from __future__ import annotations

import ctypes
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..errors import NerfLabError
from ..jobs.job import NO_WINDOW

# tools/pin_versions.py proves that the pins have wheels within these limits.
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
OLDEST_MACOS, OLDEST_GLIBC = 14, (2, 28)
_PROCESSORS = {"win32": ("amd64",), "darwin": ("arm64",), "linux": ("x86_64", "aarch64")}

_CUDA_MIN_DRIVER, _CUDA_MIN_CAPABILITY = 580, 7.5
# Installed size plus two copies of the downloads, which is what pip holds at its peak.
_NEEDED_BYTES = {False: 3e9, True: 12e9}

WINDOWS_MAX_PATH = 259
LONGEST_PACKAGED_PATH = 171  # a licence file of PyTorch's
_RUNTIME_DLLS = ("vcruntime140", "vcruntime140_1", "msvcp140", "msvcp140_atomic_wait", "vcomp140")
RUNTIME_ADVICE = (
    "Install Microsoft's Visual C++ Redistributable from "
    "https://aka.ms/vs/17/release/vc_redist.x64.exe."
)


@dataclass(frozen=True)
class Machine:
    system: str  # as `sys.platform`
    processor: str  # that this Python is built for, which under emulation is not the real one
    python: str
    version: tuple[int, ...] = ()  # of macOS, or of Linux's glibc
    missing_dlls: tuple[str, ...] = ()
    has_long_paths: bool = True
    has_ensurepip: bool = True

    @classmethod
    def this(cls) -> Machine:
        python, has_ensurepip = sysconfig.get_python_version(), bool(find_spec("ensurepip"))
        if sys.platform == "win32":
            processor = sysconfig.get_platform().removeprefix("win-")
            missing = tuple(name for name in _RUNTIME_DLLS if not _loads(name))
            return cls(sys.platform, processor, python, (), missing, _long_paths(), has_ensurepip)
        text = platform.mac_ver()[0] or platform.libc_ver()[1]
        version = tuple(map(int, re.findall(r"\d+", text)))
        return cls(sys.platform, platform.machine(), python, version, has_ensurepip=has_ensurepip)

    def obstacle(self, folder: Path, cuda: bool) -> str | None:
        """Why an environment cannot work in `folder`."""
        if self.processor not in _PROCESSORS.get(self.system, ()):
            return {
                "darwin": "PyTorch is not built for Intel Macs. If this Mac has Apple Silicon, "
                "install Blender's build for that.",
                "win32": "The packages that training needs are built only for x64 Windows. "
                "Blender's x64 build may serve, under emulation.",
            }.get(self.system, f"PyTorch is not built for {self.system} on {self.processor}.")
        if self.python not in PYTHONS:
            return (
                f"This Blender has Python {self.python}, and the packages are for "
                f"{PYTHONS[0]} to {PYTHONS[-1]}. Update NeRF Lab, or choose an Existing Python."
            )
        if self.system == "darwin" and self.version < (OLDEST_MACOS,):
            return f"PyTorch needs macOS {OLDEST_MACOS} or later. Upgrade macOS."
        if self.system == "darwin" and cuda:
            return "There is no CUDA on a Mac. Set PyTorch to Automatic."
        if self.system == "linux" and self.version < OLDEST_GLIBC:
            return "PyTorch needs a Linux with glibc {}.{} or later.".format(*OLDEST_GLIBC)
        if not self.has_ensurepip:
            return "This Blender's Python lacks ensurepip. Install your system's python3-venv."
        if self.missing_dlls:
            return f"PyTorch needs {self.missing_dlls[0]}.dll, which is missing. {RUNTIME_ADVICE}"
        room = WINDOWS_MAX_PATH - len("\\Lib\\site-packages\\") - LONGEST_PACKAGED_PATH
        if not self.has_long_paths and len(str(folder)) > room:
            return (
                f"Windows limits the length of paths, and {folder} is {len(str(folder)) - room} "
                "characters too long for PyTorch's files. Choose a shorter Install Folder."
            )
        return None


def require_possible(folder: Path, cuda: bool, reusable_bytes: int) -> None:
    """`reusable_bytes` is what an earlier Set Up has put on that disk."""
    if obstacle := Machine.this().obstacle(folder, cuda):
        raise NerfLabError(f"{obstacle} Nothing was downloaded. Exporting works without Set Up.")
    free = shutil.disk_usage(next(filter(Path.exists, folder.parents))).free + reusable_bytes
    if free < _NEEDED_BYTES[cuda]:
        raise NerfLabError(
            f"Set Up needs {_NEEDED_BYTES[cuda] / 1e9:.0f} GB for {folder}, and that disk has "
            f"{free / 1e9:.1f} GB. Free some space, or choose another Install Folder."
        )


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
    return subprocess.run(
        query, capture_output=True, text=True, errors="replace", creationflags=NO_WINDOW
    ).stdout


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(f"{library}.dll")
    except OSError:
        return False
    return True


def _long_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    return False
