"""The `cpu` backend: generated code, compiled by Clang to a shared library, on a pool of threads."""

from accel.host.devices.cpu.device import CpuDevice

__all__ = ["CpuDevice"]
