"""Started by path. Loads this very copy of the package as `nerflab` and serves one job."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "nerflab", Path(__file__).with_name("__init__.py")
    )
    assert spec and spec.loader
    sys.modules["nerflab"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["nerflab"])
    exit_code = 0
    try:
        importlib.import_module("nerflab.backend.core.jobs.serve").serve()
    except Exception:
        traceback.print_exc()
        exit_code = 1
    sys.stderr.flush()
    # A normal exit would wait for the thread that reads standard input, and bpy 4.5 can hang.
    os._exit(exit_code)
