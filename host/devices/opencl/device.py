"""Finding OpenCL devices, and choosing the kind of kernel that suits each."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from typing import TYPE_CHECKING

import numpy as np

from accel.errors import DeviceError, InputError, UnavailableError
from accel.host.devices.base import Device
from accel.host.devices.opencl.cpu.calling.seals import sealed
from accel.host.devices.opencl.gpu.streams.assembly import for_hopper
from accel.host.devices.opencl.source import library
from accel.host.devices.session import Session
from accel.ir.program import Program

if TYPE_CHECKING:
    import pyopencl as cl

CURE = (
    "install your graphics card's OpenCL driver, or PoCL for the processor "
    "(`conda install -c conda-forge pocl-cpu` or `apt install pocl-opencl-icd`), or use `--backend numpy`"
)

PROCESSOR_DIALECTS = ("vectors", "avx2", "avx512", "avx512-vnni")
"""Each needs the instructions of those before it."""

CACHED_PROGRAMS = 64


class OpenCLDevice(Device):
    """Device `index` of `usable_devices`. With no index, the first that works, graphics processors first.

    `dialect`, or else the variable ACCEL_OPENCL_DIALECT, picks one of `dialects` in place of the fastest.
    """

    concurrency = 2
    prefers_batches = True

    def __init__(self, index: int | None = None, *, dialect: str | None = None) -> None:
        self.context, self.dialects = _chosen(index)
        device = self.context.devices[0]
        self.name = f"opencl ({device.name.strip()})"
        self.dialect = (dialect or os.environ.get("ACCEL_OPENCL_DIALECT") or self.dialects[0]).strip().lower()
        if self.dialect not in self.dialects:
            raise InputError(f"{self.name} has no dialect '{self.dialect}', only {', '.join(self.dialects)}")
        self.largest_allocation: int = device.max_mem_alloc_size
        self.memory = min(device.global_mem_size // 2, self.largest_allocation)
        self.units: int = device.max_compute_units
        self.alignment: int = max(device.mem_base_addr_align // 8, 128)
        self.local_bytes: int = min(device.local_mem_size, 48 << 10) - 1024
        self.is_nvidia = _is_nvidia(device)
        self.is_processor = self.dialect in PROCESSOR_DIALECTS
        self.shares_memory = self.is_processor and _shares_memory(device)

    def load_whole(self, program: Program) -> Session:
        import pyopencl as cl

        from accel.host.devices.opencl.cpu.runner import ProcessorRunner
        from accel.host.devices.opencl.gpu.runner import GraphicsRunner
        from accel.host.devices.opencl.session import OpenCLSession

        try:
            return OpenCLSession(program, self, ProcessorRunner if self.is_processor else GraphicsRunner)
        except cl.Error as error:
            raise DeviceError(f"{self.name} could not load the program: {error}") from None

    def build(self, source: str) -> cl.Program:
        return built(self.context, source)


def usable_devices() -> dict[int, str]:
    """A description of each device that builds and runs a kernel, by its index in `opencl:N`.

    Raises UnavailableError, with the cause and the cure, if there is none.
    """
    _chosen(None)
    found = {}
    for index, device in enumerate(_devices()):
        try:
            dialect = _probed(device)[1][0]
        except UnavailableError:
            continue
        found[index] = f"{device.name.strip()}, {device.max_compute_units} compute units, {dialect} kernels"
    return found


def _pin_workers() -> None:
    """Left to itself, Linux wakes PoCL's workers on one core, and a short run ends before they spread.

    PoCL pins worker n to processor n, which is right only if this process has them all.
    """
    limited = any(name.startswith(("POCL_CPU_M", "POCL_MAX_PTHREAD")) for name in os.environ)
    if sys.platform == "linux" and not limited and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")


def _devices() -> list[cl.Device]:
    # PyOpenCL's own cache saves no time here, and it fails for good once it is damaged.
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    import pyopencl as cl

    _pin_workers()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise UnavailableError(f"no OpenCL driver is installed; {CURE}") from None
    devices = []
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except cl.Error:
            continue
    if not devices:
        names = ", ".join(platform.name for platform in platforms) or "none"
        raise UnavailableError(f"the OpenCL drivers ({names}) have no device; {CURE}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


def _chosen(index: int | None) -> tuple[cl.Context, tuple[str, ...]]:
    devices = _devices()
    if index is not None and not 0 <= index < len(devices):
        listed = ", ".join(f"opencl:{place} ({device.name.strip()})" for place, device in enumerate(devices))
        raise UnavailableError(f"there is no device opencl:{index}; choose {listed}")
    faults = []
    for device in devices if index is None else [devices[index]]:
        try:
            return _probed(device)
        except UnavailableError as fault:
            faults.append(str(fault))
    raise UnavailableError("; ".join([*faults, CURE]))


@functools.cache
def _probed(device: cl.Device) -> tuple[cl.Context, tuple[str, ...]]:
    """A context, and the dialects that the device runs, fastest first. Some listed devices run nothing."""
    import pyopencl as cl

    found = np.zeros(1, np.int32)
    try:
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, found.nbytes)
        kernel = cl.Kernel(built(context, library("probe.cl")), "probe")
        kernel.set_arg(0, result)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
        cl.enqueue_copy(queue, found, result)
    except cl.Error as error:
        cause = str(error).strip().splitlines()[0]
        raise UnavailableError(
            f"the OpenCL device {device.name.strip()} cannot run a kernel ({cause})"
        ) from None
    dialects = PROCESSOR_DIALECTS[: found[0]][::-1] if device.type & cl.device_type.CPU else ()
    if _is_nvidia(device) and device.compute_capability_major_nv >= 8:
        dialects = ("mma",)
        if device.compute_capability_major_nv == 9:
            with contextlib.suppress(cl.Error):
                for_hopper(built(context, library("gpu/streams/probe.cl")))
                dialects = ("wgmma", "mma")
    if device.max_work_group_size >= 256 and device.local_mem_size >= 16 << 10:
        dialects += ("threads",)
    if not dialects:
        raise UnavailableError(f"the OpenCL device {device.name.strip()} runs no groups of 256 threads")
    return context, dialects


def _is_nvidia(device: cl.Device) -> bool:
    """Whether NVIDIA's own driver, which takes inline assembly, serves the device."""
    return "cl_nv_compiler_options" in device.extensions


def _shares_memory(device: cl.Device) -> bool:
    import pyopencl as cl

    try:
        return bool(device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_BUFFER)
    except (cl.Error, AttributeError):
        return False


@functools.lru_cache(CACHED_PROGRAMS)
def built(context: cl.Context, source: str) -> cl.Program:
    """Drivers keep built programs on disk between processes."""
    import pyopencl as cl

    with warnings.catch_warnings(), sealed(source):
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Program(context, source).build(["-w"])
