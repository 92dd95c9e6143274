"""Points a run at its dataset again, after that was renamed or moved."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from .errors import NerfLabError
from .files.atomic import read_json, replacing, write_json
from .files.folders import locked
from .monitor import Monitor
from .run import Run

_MOST_CANDIDATES = 32
_SIGNS_OF_A_DATASET = ("transforms*.json", "sparse", "colmap", "poses_bounds.npy")


def relinked(run: Run, dataset: Path) -> Run:
    """Refuses a dataset with other contents. Saves nothing."""
    if not dataset.exists():
        raise NerfLabError(f"{dataset} does not exist. Check the path.")
    moved = replace(run, dataset=dataset)
    if change := run.change_in(moved.read_listed()):
        raise _other_dataset(run, dataset, change)
    return moved


def relink(folder: Path, dataset: Path) -> Run:
    Run.open(folder)  # before a lock file is left among someone else's files
    with locked(folder):
        run = Run.open(folder)
        if run.has_own_poses and dataset.is_dir() and dataset.resolve() != run.dataset.resolve():
            _relink_photos(run, dataset)
        else:
            run = relinked(run, dataset)
            run.save()
    return run


def _relink_photos(run: Run, photos: Path) -> None:
    """Estimated poses name each photo by its full path."""
    poses = run.dataset / "transforms.json"
    document = read_json(poses)
    for frame in document["frames"]:
        name = Path(frame["file_path"]).name
        path = next((p for p in (photos / "images" / name, photos / name) if p.is_file()), None)
        if path is None:
            raise _other_dataset(run, photos, f"it has no {name}")
        frame["file_path"] = path.as_posix()
    with replacing(poses) as scratch:
        write_json(scratch, document)
        if change := run.change_in(replace(run, dataset=scratch).read_listed()):
            raise _other_dataset(run, photos, change)


def _other_dataset(run: Run, dataset: Path, change: str) -> NerfLabError:
    return NerfLabError(
        f"{dataset} is not what {run.folder} was trained on: {change}. "
        "Give that dataset, or train a new run."
    )


def open_linked(folder: Path, monitor: Monitor) -> Run:
    """`Run.open`, which follows a renamed dataset if exactly one nearby has its contents."""
    run = Run.open(folder)
    if run.dataset.exists() or not run.checksums:
        return run
    matches = []
    for candidate in islice(_candidates(run), _MOST_CANDIDATES):
        with suppress(NerfLabError, OSError):
            matches.append(relinked(run, candidate))
    if len(matches) != 1:
        return run
    (found,) = matches
    monitor.note(f"{run.dataset} is gone. Using {found.dataset}, which has the same contents.")
    with suppress(NerfLabError):  # a run that is read-only or busy is still usable
        relink(folder, found.dataset)
    return found


def _candidates(run: Run) -> Iterator[Path]:
    """The dataset's path with another name for its first missing part, and the run's neighbours."""
    home = next((each for each in run.dataset.parents if each.exists()), run.folder.parent)
    rest = run.dataset.parts[len(home.parts) + 1 :]
    places = (
        (each.joinpath(*rest) for each in home.glob("*")),
        run.folder.resolve().parent.glob("*"),
    )
    seen = set()
    for paths in places:
        with suppress(OSError):
            for path in sorted(paths):
                with suppress(OSError):
                    if _may_be_it(path, run.dataset) and path.resolve() not in seen:
                        seen.add(path.resolve())
                        yield path


def _may_be_it(path: Path, lost: Path) -> bool:
    """A cheap test, so that no stranger's zip is unpacked."""
    if path.is_file():
        return path.name == lost.name
    return any(any(path.glob(sign)) for sign in _SIGNS_OF_A_DATASET)
