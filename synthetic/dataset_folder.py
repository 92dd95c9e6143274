"""Decides which jobs may write to a dataset folder, and when.

A job holds a lock for its shard while it runs; a whole export is shard 0 of 1. Whatever concerns
every shard happens in turn, under one more lock. That includes taking and removing shards' locks.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..backend.core.dataset import SPLITS, TRAIN_FILE
from ..backend.core.errors import BusyError, NerfLabError
from ..backend.core.files.atomic import replacing
from ..backend.core.files.folders import is_litter, is_vacant, locked, require_vacant
from ..backend.core.monitor import SILENT, Monitor
from .export_settings import Shard
from .pending_export import PENDING_FILE
from .record import RECORD_FILE, Record, read_record

OWN_FOLDER = Path(RECORD_FILE).parent
_TURN_LOCK = f"{OWN_FOLDER}/export.lock"


def require_usable(out: Path, joining: bool) -> None:
    # Looked at first, because another shard may be filling the folder this very moment.
    entries = [entry for entry in out.glob("*") if not is_litter(entry)]
    just_begun = entries == [out / OWN_FOLDER] and (
        is_vacant(entries[0]) or (out / PENDING_FILE).is_file()
    )
    if (out / RECORD_FILE).is_file():
        if not joining:
            raise NerfLabError(
                f"{out} already holds an export. Choose a new or empty folder, or turn on resume "
                "to finish that one."
            )
    elif (out / _TURN_LOCK).is_file():
        if any(entry.name in SPLITS for entry in entries):
            raise NerfLabError(f"{out} has lost its {RECORD_FILE}. Export to a new folder.")
    elif out.is_file() or (entries and not just_begun):
        require_vacant(out)


def require_finished(dataset: Path) -> Record:
    record = read_record(dataset)
    if record is None:
        raise NerfLabError(
            f"{dataset} has no {RECORD_FILE}, so NeRF Lab did not export it and cannot render "
            "matching views. Choose a folder that export wrote."
        )
    if not (dataset / TRAIN_FILE).is_file():
        raise NerfLabError(f"{dataset} is an unfinished export. Export with resume first.")
    return record


@contextmanager
def in_turn(out: Path, monitor: Monitor) -> Iterator[None]:
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(locked(out, _TURN_LOCK))
                break
            except BusyError:
                monitor.raise_if_stopped()
        yield


@contextmanager
def claimed(out: Path, shard: Shard, monitor: Monitor) -> Iterator[None]:
    """Keeps out every job but the other shards of the same count."""
    suffix = f"-of-{shard.count}.lock"
    with ExitStack() as held:
        with in_turn(out, monitor):
            if any(not name.endswith(suffix) for name in _running_jobs(out)):
                raise BusyError(
                    f"Another job is writing to {out}, and is not one of the same set of shards. "
                    "Wait for it, or choose another folder."
                )
            held.enter_context(locked(out, f"{OWN_FOLDER}/shard-{shard.index}{suffix}"))
        try:
            yield
        finally:
            held.close()
            with suppress(NerfLabError, OSError), in_turn(out, SILENT):  # a stale lock is harmless
                _running_jobs(out)


def join(out: Path, record: Record) -> Record:
    """Begins the export that `record` describes, or checks that the folder's is the same.

    Returns the folder's record. The caller has the turn.
    """
    earlier = read_record(out)
    if earlier:
        earlier.require_same(record, out)
    else:
        record.write(out)
    (out / PENDING_FILE).unlink(missing_ok=True)
    # Folders that are copied together keep only one record, but each one's stamp.
    stamp = out / OWN_FOLDER / f"{(earlier or record).identity}.stamp"
    if set(stamp.parent.glob("[!.]*.stamp")) - {stamp}:
        raise NerfLabError(
            f"{out} mixes views of different scenes, settings or versions of Blender. Copy "
            "together only the shards of one export, into a new folder."
        )
    if not stamp.exists():
        with replacing(stamp) as scratch:
            scratch.touch()
    return earlier or record


def _running_jobs(out: Path) -> list[str]:
    """The names of their locks. Those of jobs that have ended are removed."""
    running = []
    for path in list((out / OWN_FOLDER).glob("shard-*.lock")):
        try:
            with locked(out, f"{OWN_FOLDER}/{path.name}", patience_seconds=0):
                pass
            path.unlink()
        except BusyError:
            running.append(path.name)
    return running
