"""Finding OpenCL devices, and trying each to learn which kinds of kernel it runs."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from accel.errors import DeviceError, UnavailableError
from accel.host.devices.opencl.building import built, context_for
from accel.host.devices.opencl.cuda.compiling import machine_code
from accel.host.devices.opencl.cuda.driver import Card
from accel.host.devices.opencl.cuda.parallel import Builders
from accel.opencl.gpu.maps import THREADS
from accel.opencl.planning import CPU_DIALECTS
from accel.opencl.source import library

CURE = (
    "install your graphics card's OpenCL driver, or PoCL for the processor "
    "(`conda install -c conda-forge pocl-cpu` or `apt install pocl-opencl-icd`), or use `--backend cpu`"
)

POCL = "Portable Computing Language"
"""Asking this driver for its devices exposes its LLVM to the process, where it breaks Triton's."""

LEAST_LOCAL_BYTES = 16 << 10
AMPERE, HOPPER = 8, 9
"""NVIDIA's major compute capabilities."""


class Probed(NamedTuple):
    """A device that works: the dialects that it runs, fastest first, and the card if CUDA can drive it."""

    device: cl.Device
    dialects: tuple[str, ...]
    card: Card | None = None


def usable_devices() -> dict[int, str]:
    """A description of each device that builds and runs a kernel, by its index in `opencl:N`.

    Raises UnavailableError, with the cause and the cure, if there is none.
    """
    find_device(None)
    found = {}
    for index, device in enumerate(_devices()):
        try:
            dialect = _probed(device).dialects[0]
        except UnavailableError:
            continue
        found[index] = f"{device.name.strip()}, {device.max_compute_units} compute units, {dialect} kernels"
    return found


def find_device(index: int | None, *, only_gpus: bool = False) -> Probed:
    """Device `index`, or with no index the first that works."""
    devices = _devices(only_gpus)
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


def is_nvidia(device: cl.Device) -> bool:
    """Whether NVIDIA's own driver, which takes inline assembly, serves the device."""
    return "cl_nv_compiler_options" in device.extensions


@functools.cache
def _first_process() -> int:
    """The process that started the drivers. A forked child inherits the answer."""
    return os.getpid()


def check_not_forked() -> None:
    """A child has none of the drivers' threads, and would wait for them for ever."""
    if _first_process() != os.getpid():
        raise UnavailableError(
            "OpenCL cannot be used in a process that was forked after its parent had used it; "
            "start processes with the `spawn` method, or use the backend `cpu`"
        )


def _devices(only_gpus: bool = False) -> list[cl.Device]:
    """Graphics processors come first."""
    check_not_forked()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise UnavailableError(f"no OpenCL driver is installed; {CURE}") from None
    devices: list[cl.Device] = []
    for platform in platforms:
        if not (only_gpus and platform.name == POCL):
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices(cl.device_type.GPU if only_gpus else cl.device_type.ALL)
    if not devices:
        names = ", ".join(platform.name for platform in platforms) or "none"
        raise UnavailableError(f"the OpenCL drivers ({names}) have no device; {CURE}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


@functools.cache
def _probed(device: cl.Device) -> Probed:
    """Some drivers list devices that they cannot compile for, so only building a kernel tells."""
    if is_nvidia(device) and device.compute_capability_major_nv >= AMPERE:
        with contextlib.suppress(cl.Error, DeviceError, UnavailableError):
            return _probed_card(device)
    cpu_dialects = np.zeros(1, np.int32)
    try:
        context = context_for(device)
        queue = cl.CommandQueue(context)
        result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, cpu_dialects.nbytes)
        kernel = cl.Kernel(built(context, library("probe.cl")), "probe")
        kernel.set_arg(0, result)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
        cl.enqueue_copy(queue, cpu_dialects, result)
    except cl.Error as error:
        cause = str(error).strip().splitlines()[0]
        raise UnavailableError(
            f"the OpenCL device {device.name.strip()} cannot run a kernel ({cause})"
        ) from None
    dialects = CPU_DIALECTS[: cpu_dialects[0]][::-1] if device.type & cl.device_type.CPU else ()
    if device.max_work_group_size >= THREADS and device.local_mem_size >= LEAST_LOCAL_BYTES:
        dialects += ("threads",)
    if not dialects:
        raise UnavailableError(f"the OpenCL device {device.name.strip()} runs no groups of {THREADS} threads")
    return Probed(device, dialects)


def _probed_card(device: cl.Device) -> Probed:
    """With its kernels on disk, such a card needs no OpenCL context, which takes long to make."""
    card = Card((device.pci_domain_id_nv, device.pci_bus_id_nv, device.pci_slot_id_nv))
    if device.compute_capability_major_nv == HOPPER and card.can_overlap_kernels:
        with contextlib.suppress(cl.Error, DeviceError):
            machine_code(card, Builders(device), [library("gpu/streams/probe.cl")], for_hopper=True)
            return Probed(device, ("wgmma", "mma", "threads"), card)
    machine_code(card, Builders(device), [library("probe.cl")], for_hopper=False)
    return Probed(device, ("mma", "threads"), card)
