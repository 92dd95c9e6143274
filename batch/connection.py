"""Joins a Ray cluster that is already running, or says soon why it cannot."""

from __future__ import annotations

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import ray

from ..backend.core.errors import NerfLabError
from ..backend.core.monitor import Monitor

_ANSWER_SECONDS = 5.0
_JOIN_SECONDS = 20.0
_REMEDY = "Give the address that `ray start --head` printed, and run the batch on one of the nodes."


def join_cluster(address: str, monitor: Monitor) -> None:
    """For a worker process only: a failed attempt leaves a thread behind."""
    if address == "auto":  # Ray would obey this variable unchecked
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _require_answer(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Left to itself, Ray keeps trying for minutes.
    joining = ThreadPoolExecutor(1).submit(ray.init, address, log_to_driver=False)
    deadline = time.monotonic() + _JOIN_SECONDS
    while not wait([joining], timeout=0.1).done:
        monitor.raise_if_stopped()
        if time.monotonic() > deadline:
            raise NerfLabError(
                f"No Ray cluster at {address} let this machine join in {_JOIN_SECONDS:g} seconds. "
                + _REMEDY
            )
    if error := joining.exception():
        raise NerfLabError(f"Cannot join the Ray cluster at {address} ({error}). {_REMEDY}")


def _require_answer(address: str) -> None:
    # The form matters: given "local" or nothing, Ray would start a cluster of its own.
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.path:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError as error:
        raise NerfLabError(
            f"ray is {address!r}; it must be HOST:PORT or auto. {_REMEDY}"
        ) from error
    except OSError as error:
        raise NerfLabError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). {_REMEDY}"
        ) from error
