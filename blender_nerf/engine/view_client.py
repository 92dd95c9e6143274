"""Blender's end of the view server, shared by the viewports and by final renders."""

from __future__ import annotations

import itertools
import tempfile
import threading
from pathlib import Path

from ...backend.core.camera import Camera, Floats
from ...backend.core.errors import NerfLabError
from ...backend.core.jobs import view_protocol
from ...backend.core.jobs.job import Job
from ...backend.core.jobs.tasks import Task
from ...backend.core.run import Run
from ..common import preferences
from ..common.dataset_transform import origin_of


class ViewClient:
    def __init__(self, folder: Path, method: str | None) -> None:
        """`method` is an image-based one, or None for the run's own model."""
        self.run, self.method = Run.open(folder), method
        self.origin = origin_of(self.run.dataset)
        self.failure: str | None = None
        self._lock = threading.RLock()  # Blender runs final renders in a thread of its own
        self._serials = itertools.count(1)
        self._model_version = self._model_version_now()
        command = preferences.backend_command()
        self._scratch = tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        arguments = {"run": folder, "method": method, "folder": self._folder}
        self._job = Job(command, Task.SERVE_VIEWS, arguments)

    def serves(self, folder: Path, method: str | None) -> bool:
        """Whether it shows that run with that method, and the model as it is now."""
        is_same = (folder, method) == (self.run.folder, self.method)
        return is_same and self._model_version == self._model_version_now()

    def request(
        self, channel: int, camera: Camera | None, crop: Floats | None, kind: view_protocol.Kind
    ) -> int:
        """Replaces the channel's last request. Returns its serial."""
        request = {
            "camera": camera and camera.to_json(),
            "crop": None if crop is None else crop.tolist(),
            "kind": kind,
        }
        with self._lock:
            self._check()
            serial = next(self._serials)
            view_protocol.send_request(self._folder, channel, serial, request)
            return serial

    def withdraw(self, channel: int) -> None:
        self.request(channel, None, None, "final")

    def has_news(self, channel: int) -> bool:
        """Whether `take_frame` would return a frame or raise."""
        with self._lock:
            try:
                self._check()
            except NerfLabError:
                return True
            return bool(view_protocol.waiting_frames(self._folder, channel))

    def take_frame(self, channel: int) -> view_protocol.ViewFrame | None:
        with self._lock:
            self._check()
            return view_protocol.take_frame(self._folder, channel)

    def close(self, reason: str = "The field was unloaded while it was being rendered.") -> None:
        with self._lock:
            self.failure = self.failure or reason
            self._job.kill()
            self._scratch.cleanup()

    def _check(self) -> None:
        try:
            self._job.poll()
        except NerfLabError as error:
            self.close(str(error))
        if self.failure:
            raise NerfLabError(self.failure)

    def _model_version_now(self) -> int:
        if not (path := self.run.model_path).is_file():
            raise NerfLabError(f"{path} is missing. Choose another run, or train one.")
        return path.stat().st_mtime_ns
