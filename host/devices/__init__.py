"""Backends by name. Each is imported only when asked for."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path

from accel.engine.config import EngineConfig, load_engine
from accel.errors import InputError, UnavailableError
from accel.host.devices.base import Device
from accel.host.devices.session import KernelProfile, Session

__all__ = ["Device", "KernelProfile", "Session", "open_device"]

BACKENDS = "numpy, opencl, opencl:N, rtl, serial:PORT or mmap:PATH, or several joined by +"

_WEIGHT = r"\s*(\d+(?:\.\d+)?)\s*%"
_JOINT = re.compile(r"\+(?=\s*(?:[\d.]+\s*%)?\s*(?:numpy|opencl|rtl|serial:|mmap:))", re.IGNORECASE)
"""A plus before anything else belongs to a path."""


def open_device(
    backend: str | None = None,
    *,
    engine: str | Path | EngineConfig | None = None,
    scheduler: str | None = None,
) -> Device:
    """Open one of the `BACKENDS`. With no name: OpenCL if it works, else NumPy.

    Joined devices share the work by their measured speeds, or as in `75%opencl+25%rtl`. `engine` is the
    preset or TOML file that `rtl` simulates; a board tells its own. With a Dask `scheduler`, each of its
    workers opens the backend.
    """
    if scheduler is not None:
        from accel.host.devices.cluster.device import Cluster

        return Cluster(scheduler, backend, None if engine is None else load_engine(engine))
    names = _JOINT.split(backend or "")
    return _open_group(names, engine) if len(names) > 1 else _open_one(backend, engine)


def _open_group(names: list[str], engine: str | Path | EngineConfig | None) -> Device:
    from accel.host.devices.group.device import DeviceGroup

    weighted = [re.match(_WEIGHT, name) for name in names]
    weights = [float(found[1]) for found in weighted if found]
    if 0 < len(weights) < len(names):
        raise InputError(f"'{'+'.join(names)}': give every backend a percentage, or none")
    with ExitStack() as stack:
        bare = [name[found.end() :] if found else name for name, found in zip(names, weighted)]
        group = DeviceGroup([stack.enter_context(_open_one(name, engine)) for name in bare], weights or None)
        stack.pop_all()
    return group


def _open_one(backend: str | None, engine: str | Path | EngineConfig | None) -> Device:
    if backend is None:
        try:
            return open_device("opencl")
        except UnavailableError:
            return open_device("numpy")
    kind, _, argument = backend.strip().partition(":")
    kind = kind.lower()
    if kind == "numpy" and not argument:
        from accel.host.devices.reference import NumpyDevice

        return NumpyDevice()
    if kind == "opencl" and (not argument or argument.isdecimal()):
        from accel.host.devices.opencl import OpenCLDevice

        return OpenCLDevice(int(argument) if argument else None)
    if kind == "rtl" and not argument:
        from accel.host.devices.engine.simulated import simulated_engine

        return simulated_engine(engine)
    if kind == "serial":
        from accel.host.devices.engine.serial import serial_engine

        return serial_engine(argument, engine)
    if kind == "mmap":
        from accel.host.devices.engine.mapped import mapped_engine

        return mapped_engine(argument, engine)
    raise InputError(f"there is no backend '{backend}'; choose {BACKENDS}")
