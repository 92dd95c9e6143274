"""The Python API: one function for each command. Results are dicts of JSON values.

Each function imports what it needs when called, so importing this module costs nothing and a
mistake in the arguments is reported before PyTorch loads.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .backend.core.errors import NerfLabError
from .backend.core.extract_settings import FILES, ExtractSettings
from .backend.core.improve_settings import ImproveSettings
from .backend.core.method import IMAGE_BASED_METHODS, Method, method_names
from .backend.core.monitor import SILENT, Monitor
from .backend.core.outputs import check_output
from .backend.core.resuming import claimed_run
from .backend.core.run import Run
from .backend.core.train_settings import TrainSettings

__all__ = [
    "Monitor", "NerfLabError",
    "batch", "compare", "demo", "doctor", "estimate", "export", "extract", "improve", "inspect",
    "lightfield", "render", "train",
]  # fmt: skip

PathLike = str | Path
Result = dict[str, Any]


def demo(out: PathLike, *, monitor: Monitor = SILENT) -> Result:
    """Run a built-in scene through export, training, comparison and import."""
    from .demo import run_demo

    return run_demo(_path(out), monitor)


def export(scene: PathLike, out: PathLike, *, monitor: Monitor = SILENT, **settings: Any) -> Result:
    """Render a .blend, .gltf or .glb file to a dataset."""
    from .synthetic.launch import export_file

    return export_file(_path(scene), _path(out), settings, monitor)


def estimate(scene: PathLike, *, monitor: Monitor = SILENT, **settings: Any) -> Result:
    """Work out the camera spacing, views, disk space and time that a scene needs."""
    from .synthetic.launch import estimate_file
    from .synthetic.settings import ExportSettings

    return estimate_file(_path(scene), ExportSettings.from_options(settings), monitor)


def inspect(
    dataset: PathLike,
    plot: PathLike | None = None,
    *,
    verify: bool = True,
    monitor: Monitor = SILENT,
) -> Result:
    """Summarise a dataset, plot its cameras, and check its poses against its images."""
    from .backend.core.readers import read_dataset
    from .backend.inspection import describe_dataset, plot_cameras

    opened = read_dataset(_path(dataset), require_images=False)
    cameras_png = None if plot is None else _path(plot)
    result = {**describe_dataset(opened), "plot": cameras_png and str(cameras_png)}
    if cameras_png:
        plot_cameras(opened, cameras_png)
    if verify:
        from .backend.verification.verdict import verify_dataset

        lines_png = cameras_png and cameras_png.with_name(f"{cameras_png.stem}.epipolar.png")
        result["verification"] = verdict = verify_dataset(opened, lines_png, monitor)
        result["warnings"] = [*result["warnings"], *verdict["warnings"]]
    return result


def train(
    dataset: PathLike, run: PathLike, *, monitor: Monitor = SILENT, **settings: Any
) -> Result:
    """Train a radiance field on a dataset."""
    with claimed_run(_path(dataset), _path(run), settings) as (claimed, checked):
        began = time.perf_counter()
        from .backend.nerf.training import train_run

        startup = {"startup_seconds": time.perf_counter() - began}  # loading PyTorch and Numba
        result = train_run(_path(dataset), claimed, checked, monitor)
    return {**result, "statistics": startup | result["statistics"]}


def improve(
    run: PathLike,
    scene: PathLike,
    views: int = ImproveSettings.views,
    *,
    monitor: Monitor = SILENT,
    **settings: Any,
) -> Result:
    """Render more views where a run is weakest, add them to its dataset, and train on."""
    from .improving import improve_run

    return improve_run(_path(run), _path(scene), ImproveSettings(views), settings, monitor)


def render(
    run: PathLike,
    out: PathLike,
    cameras: PathLike,
    *,
    method: str | None = None,
    uncertainty: bool = False,
    device: str = TrainSettings.device,
    monitor: Monitor = SILENT,
) -> Result:
    """Render colour and depth for every camera in a transforms file."""
    from .backend.core.readers import read_cameras
    from .backend.rendering import render_views

    opened = Run.open(_path(run))
    opened.check_method(method)
    if uncertainty and method in IMAGE_BASED_METHODS:
        raise NerfLabError(f"{method} has no uncertainty. Leave out either that or the method.")
    views = read_cameras(_path(cameras), opened.image_size)
    check_output(_path(out), "render")
    renderer = _open_method(opened, device, method)
    return render_views(renderer, views, _path(out), monitor, uncertainty)


def compare(
    run: PathLike,
    split: str = "test",
    methods: str | Sequence[str] | None = None,
    *,
    with_runs: Sequence[PathLike] = (),
    lpips: bool = False,
    device: str = TrainSettings.device,
    monitor: Monitor = SILENT,
) -> Result:
    """Score runs and methods against a dataset, and write a report that shows them side by side."""
    from .backend.evaluation.comparison import compare_runs

    others = [with_runs] if isinstance(with_runs, PathLike) else with_runs
    runs = [Run.open(_path(each)) for each in (run, *others)]
    names = method_names(methods) if isinstance(methods, str) else methods

    def open_method(run: Run, name: str | None) -> Method:
        return _open_method(run, device, name)

    return compare_runs(runs, split, names or [], lpips, open_method, monitor, device=device)


def lightfield(
    dataset: PathLike, out: PathLike, *, monitor: Monitor = SILENT, **settings: Any
) -> Result:
    """Refocus, slice and compress the light field of a planar rig."""
    from .backend.core.light_field_settings import LightFieldSettings
    from .backend.core.readers import read_dataset

    checked = LightFieldSettings.from_options(settings)
    if _path(dataset).suffix == ".lightfield":
        from .backend.ibr.lightfield.storage import unpack_light_field

        return unpack_light_field(_path(dataset), _path(out), monitor)
    opened = read_dataset(_path(dataset))
    from .backend.ibr.lightfield.study import study_light_field

    return study_light_field(opened, _path(out), checked, checked.device, monitor)


def batch(
    file: PathLike, out: PathLike, *, ray: str | None = None, monitor: Monitor = SILENT
) -> Result:
    """Export, train and compare every scene in a TOML list, and end in one table."""
    from .batch.running import run_batch

    return run_batch(_path(file), _path(out), ray, monitor)


def extract(run: PathLike, out: PathLike, *, monitor: Monitor = SILENT, **settings: Any) -> Result:
    """Write a run's point cloud, surface mesh and OpenVDB volume."""
    from .backend.core.jobs import Job
    from .backend.geometry.extraction import extract_geometry
    from .synthetic.launch import bpy_command

    checked = ExtractSettings.from_options(settings)
    opened, folder = Run.open(_path(run)), _path(out)
    check_output(folder, "extract")
    method = _open_method(opened, checked.device)
    result = extract_geometry(opened, method, folder, checked, monitor)
    if checked.volume:
        paths = {"geometry_npz": folder / FILES["arrays"], "vdb_path": folder / FILES["volume"]}
        try:
            Job(bpy_command(), "synthetic.blender.volume_file:write_vdb", paths).wait(monitor)
            result["files"]["volume"] = str(paths["vdb_path"])
        except NerfLabError as error:
            monitor.raise_if_stopped()
            result["warnings"].append(f"{FILES['volume']} was not written; the rest was. {error}")
    return result


def doctor(*, monitor: Monitor = SILENT) -> Result:
    """Report what is installed, what is missing and what to do about it."""
    from .backend.doctor import diagnose

    return diagnose(monitor)


def _path(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()


def _open_method(run: Run, device: str, name: str | None = None) -> Method:
    TrainSettings(device=device)  # checks the name
    from .backend.methods import open_method

    return open_method(run, device, name)
