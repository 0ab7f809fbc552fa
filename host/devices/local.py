"""Opening backends on this machine. Each is imported only when it is asked for."""

from __future__ import annotations

import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from accel.errors import InputError, UnavailableError
from accel.host.devices.base import Device
from accel.host.devices.names import BACKENDS, group_members

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig

GPU_FILES = ("nvidia[0-9]*", "nvhost-gpu", "dri/renderD*", "kfd", "dxg", "mali*", "kgsl*", "galcore")
"""The files in /dev through which Linux offers graphics processors; `dxg` is that of WSL."""


def open_local(backend: str | None, engine: str | Path | EngineConfig | None = None) -> Device:
    """As `open_device` does without a scheduler."""
    if backend is None:
        return _open_default()
    names, weights = group_members(backend)
    if len(names) == 1:
        return _open_one(backend, engine)
    from accel.host.devices.group.device import DeviceGroup

    with ExitStack() as stack:
        group = DeviceGroup([stack.enter_context(_open_one(name, engine)) for name in names], weights)
        stack.pop_all()
    return group


def may_have_gpu() -> bool:
    """Decided without loading any driver, which takes time and brings its libraries into the process."""
    return sys.platform != "linux" or any(any(Path("/dev").glob(pattern)) for pattern in GPU_FILES)


def _open_default() -> Device:
    from accel.host.devices.generated import asked_dialect
    from accel.opencl.planning import GPU_DIALECTS

    if may_have_gpu():
        with suppress(UnavailableError):
            from accel.host.devices.opencl import OpenCLDevice

            return OpenCLDevice(only_gpus=True)
    for backend in ("opencl", "cpu") if asked_dialect() in GPU_DIALECTS else ("cpu", "opencl"):
        with suppress(UnavailableError):
            return _open_one(backend, None)
    return _open_one("numpy", None)


def _open_one(backend: str, engine: str | Path | EngineConfig | None) -> Device:
    kind, _, argument = backend.strip().partition(":")
    kind = kind.lower()
    if kind == "numpy" and not argument:
        from accel.host.devices.reference import NumpyDevice

        return NumpyDevice()
    if kind == "cpu" and not argument:
        from accel.host.devices.cpu import CpuDevice

        return CpuDevice()
    if kind == "opencl" and (not argument or argument.isdecimal()):
        from accel.host.devices.opencl import OpenCLDevice

        return OpenCLDevice(int(argument) if argument else None)
    if kind == "rtl":
        from accel.host.devices.engine.simulated import memory_named, simulated_engine

        return simulated_engine(engine, memory=memory_named(argument))
    if kind == "dataflow":
        from accel.host.devices.dataflow import DataflowDevice

        return DataflowDevice(argument or None)
    if kind == "serial":
        from accel.host.devices.engine.serial import serial_engine

        return serial_engine(argument, engine)
    if kind == "litex":
        from accel.host.devices.engine.etherbone import litex_engine

        return litex_engine(argument, engine)
    if kind == "mmap":
        from accel.host.devices.engine.mapped import mapped_engine

        return mapped_engine(argument, engine)
    raise InputError(f"there is no backend '{backend}'; choose {BACKENDS}")
