"""Devices, which run programs, and the sessions that they load."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from accel.host.devices.base import Device
from accel.host.devices.local import open_local
from accel.host.devices.session import KernelProfile, Session

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig

__all__ = ["Device", "KernelProfile", "Session", "device_for", "open_device"]


def open_device(
    backend: str | None = None,
    *,
    engine: str | Path | EngineConfig | None = None,
    scheduler: str | None = None,
) -> Device:
    """Open a backend. Every one gives the same bits.

    Args:
        backend: `numpy`, `cpu`, `opencl`, `opencl:N`, `rtl`, `dataflow`, `dataflow:BOARD`, `serial:PORT`,
            `litex:HOST` or `mmap:PATH`. Several joined by `+` share the work by their measured speeds, or in
            proportions as in `75%cpu+25%rtl`. The default is the first that works of a graphics processor,
            `cpu`, any other OpenCL device, and `numpy`.
        engine: The preset, TOML file or configuration that `rtl` simulates. A board tells its own.
        scheduler: The address of a Dask scheduler, or `local:N`. Each of its workers opens the backend.

    Returns:
        A device, which the caller closes.

    Raises:
        InputError: There is no backend of that name.
        UnavailableError: The backend was named and cannot run here. The message says what to install.

    Example:
        >>> with accel.open_device("numpy") as device:
        ...     device.name
        'numpy'
    """
    if scheduler is not None:
        from accel.engine.config import load_engine
        from accel.host.devices.cluster.device import Cluster

        return Cluster(scheduler, backend, None if engine is None else load_engine(engine))
    return open_local(backend, engine)


@contextmanager
def device_for(backend: str | Device | None, engine: str | Path | None = None) -> Iterator[Device]:
    """A device that the caller has opened, or one by name that is closed afterwards."""
    if isinstance(backend, Device):
        yield backend
    else:
        with open_device(backend, engine=engine) as device:
            yield device
