"""The steps of a batch and their order, whichever workers run them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..backend.core.errors import CancelledError, NerfLabError
from ..backend.core.files.folders import locked, require_vacant
from ..backend.core.jobs.tasks import Task
from ..backend.core.monitor import Monitor
from ..backend.core.settings.train import TrainSettings
from .batch_file import Entry, Options
from .board import Board, Relay
from .scene_folder import SceneFolder
from .table import describe_table, write_table
from .workers import Step, Workers

LOCK_FILE = ".nerflab-batch"


def run_scenes(entries: Sequence[Entry], out: Path, workers: Workers, monitor: Monitor) -> Options:
    if not (out / LOCK_FILE).is_file():
        require_vacant(out)
    with locked(out, LOCK_FILE):
        board = Board(entries, out, monitor, workers.concurrent)
        for entry in entries:
            if not entry.source.exists():  # said at once, and not after hours of other scenes
                board.fail(entry, f"There is no {entry.source}. Correct the path.")

        def run(entry: Entry) -> None:
            relay = Relay(entry.name, board)
            try:
                relay.raise_if_stopped()
                shards = workers.shards(entry, len(entries))
                board.finish(entry, _run_scene(entry, out / entry.name, workers, shards, relay))
            except CancelledError:
                pass
            except (NerfLabError, OSError) as error:
                board.fail(entry, str(error))

        workers.each(run, board.unfinished())
        rows = board.rows()
        files = write_table(out, rows)
    if left := len(board.unfinished()):
        raise CancelledError(
            f"Cancelled with {left} of {len(entries)} scenes unfinished. Run the same command to "
            "go on."
        )
    return {
        "ok": all(row["status"] == "done" for row in rows),
        "folder": str(out),
        **files,
        "rows": rows,
        "lines": [*describe_table(rows), f"Table: {out / files['csv']}"],
    }


def _run_scene(
    entry: Entry, folder: Path, workers: Workers, shards: int, monitor: Monitor
) -> Options:
    def run(task: Task, on: str, cpus: int | None = entry.ray.get("cpus"), **given: Any) -> Options:
        monitor.raise_if_stopped()
        try:
            return workers.run(Step(task, {"folder": str(folder), **given}, on, cpus), monitor)
        except CancelledError:
            raise
        except NerfLabError as error:
            raise NerfLabError(f"{task.name.rpartition('_')[2].lower()}: {error}") from error

    dataset = entry.source
    if (options := entry.export) is not None:
        dataset, scene = SceneFolder(folder).dataset, str(entry.source)
        prepared = run(Task.BATCH_PREPARE_EXPORT, "cpu", cpus=1, source=scene, options=options)

        def export(extra: Options) -> bool:
            device = "auto" if prepared["gpu"] else "cpu"
            return bool(
                run(Task.BATCH_EXPORT, device, source=scene, options=options | extra)["complete"]
            )

        parts = [{"shard": f"{index}/{shards}"} for index in range(shards)] if shards > 1 else [{}]
        if not prepared["complete"] and not any(workers.each(export, parts)):
            export({})  # no shard saw the others' last views, as on a slow shared disk
    device = entry.train.get("device", TrainSettings.device)
    trained = run(Task.BATCH_TRAIN, device, source=str(dataset), options=entry.train)
    return trained | run(Task.BATCH_COMPARE, device, options=entry.compare, device=device)
