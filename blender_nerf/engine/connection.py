"""The one view server, which the viewports and final renders share."""

from __future__ import annotations

import itertools
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...backend.core.errors import NerfLabError
from ..common import screen
from ..common.scene_state import absolute, image_based_method

if TYPE_CHECKING:
    from .view_client import ViewClient

_WATCH_SECONDS = 0.01

channels = itertools.count(1)
_lock = threading.RLock()  # Blender runs final renders in a thread of its own
awaited: dict[int, ViewClient] = {}  # the viewports that expect a frame, by channel
_client: ViewClient | None = None


def connect(scene: Any, retry: bool) -> ViewClient:
    """The client for the scene's run and method. A failed one is replaced only if `retry`."""
    from .view_client import ViewClient

    global _client
    if not scene.nerflab.run_path:
        raise NerfLabError("There is no field to show. Train one in the sidebar's NeRF tab.")
    wanted = absolute(scene.nerflab.run_path), image_based_method(scene.nerflab)
    with _lock:
        if not (_client and _client.serves(*wanted)) or (retry and _client.failure):
            disconnect()
            _client = ViewClient(*wanted)
        return _client


def disconnect(*_: Any) -> None:
    global _client
    with _lock:
        if _client:
            _client.close()
        _client = None


def failure(scene: Any) -> str | None:
    """Why the scene's method could not be shown."""
    client = _client
    return client.failure if client and client.method == image_based_method(scene.nerflab) else None


def await_frame(channel: int, client: ViewClient) -> None:
    awaited[channel] = client
    screen.start_timer(_watch)


def _watch() -> float | None:
    """Redraws rendered viewports when a frame arrives, and not before."""
    areas = [area for area in screen.viewports() if area.spaces.active.shading.type == "RENDERED"]
    for channel, client in list(awaited.items()):
        if not areas:
            with suppress(NerfLabError):
                client.withdraw(channel)
            del awaited[channel]
        elif client.has_news(channel):
            del awaited[channel]  # a viewport that still exists puts itself back
            for area in areas:
                area.tag_redraw()
    return _WATCH_SECONDS if awaited else None


HANDLERS = {"load_pre": disconnect}


def stop() -> None:
    screen.stop_timer(_watch)
    awaited.clear()
    disconnect()
