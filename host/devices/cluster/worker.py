"""What runs on a worker. All that it keeps is a cache, which the client can fill again anywhere."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from accel.engine.config import EngineConfig
from accel.errors import UnavailableError
from accel.host.devices.base import Device, Job
from accel.host.devices.local import open_local
from accel.version import __version__

KEPT_SECONDS = 600
"""A job that is unused for longer is dropped, as its client may have died."""


@dataclass(frozen=True)
class Backend:
    name: str | None
    engine: EngineConfig | None
    version: str = __version__


@dataclass
class _Hosted:
    stack: ExitStack
    function: Callable[[Any], Any]
    calls: int
    used: float = 0


_devices: dict[Backend, Device] = {}
_jobs: dict[str, _Hosted] = {}
_lock = threading.Lock()


def _device(backend: Backend) -> Device:
    if backend.version != __version__:
        raise UnavailableError(
            f"a worker has accel {__version__}, and this is {backend.version}; install the same"
        )
    if backend not in _devices:
        _devices[backend] = open_local(backend.name, backend.engine)
    return _devices[backend]


def describe(backend: Backend) -> tuple[str, int, bool, EngineConfig | None]:
    with _lock:
        device = _device(backend)
        return device.name, device.memory, device.prefers_batches, getattr(device, "config", None)


def serve(
    backend: Backend, key: str, calls: int, job: Job[Any, Any] | None, item: Any
) -> tuple[str, Any] | None:
    """This worker's address and the job's result. A `job` is set up afresh.

    Without one, the answer is None unless this worker has served all the `calls` since it was set up.
    """
    from distributed import get_worker

    with _lock:
        hosted = _jobs.pop(key, None)
        if hosted and (job or hosted.calls != calls):
            hosted.stack.close()
            hosted = None
        if job:
            for stale in [
                name for name, each in _jobs.items() if time.monotonic() > each.used + KEPT_SECONDS
            ]:
                _jobs.pop(stale).stack.close()
            stack = ExitStack()
            hosted = _Hosted(stack, stack.enter_context(job(_device(backend))), calls)
        if hosted is None:
            return None
        _jobs[key] = hosted
        hosted.calls, hosted.used = calls + 1, time.monotonic()
        return get_worker().address, hosted.function(item)


def drop(key: str) -> None:
    with _lock:
        if hosted := _jobs.pop(key, None):
            hosted.stack.close()
