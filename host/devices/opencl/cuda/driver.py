"""The few calls of NVIDIA's driver that accel makes. They need no CUDA toolkit."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

from accel.errors import DeviceError, UnavailableError

# The driver's own numbers, from cuda.h.
_INPUT_IS_PTX = 1
_TARGET, _HOPPER_ONLY = 9, 0x10000 + 90
_CAPTURE_IN_THIS_THREAD = 1
_MAY_START_EARLY = 6
_FIRST_WITH_ATTRIBUTES, _FIRST_WITH_OVERLAP = 11080, 12030
_PCI_ATTRIBUTES = (50, 33, 34)
"""Domain, bus and device."""


class _Attribute(ctypes.Structure):
    _fields_ = (("kind", c_int), ("value", c_uint64 * 8))


class _Configuration(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("group", c_uint * 3),
        ("local_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", c_uint),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"NVIDIA's CUDA driver cannot be loaded ({error})") from None


def call(function: str, *arguments: object) -> None:
    library = _library()
    if status := getattr(library, function)(*arguments):
        text = c_char_p(b"an unknown error")
        library.cuGetErrorString(status, byref(text))
        raise DeviceError(f"NVIDIA's driver reports {(text.value or b'').decode()} in {function}")


def create(function: str, *arguments: object) -> c_void_p:
    """Call a function whose first parameter receives a handle."""
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


def _number(function: str, *arguments: object) -> int:
    number = c_int()
    call(function, byref(number), *arguments)
    return number.value


@dataclass(frozen=True)
class KernelCall:
    """A kernel with its sizes, and its arguments, which all have 64 bits."""

    function: c_void_p
    groups: int
    threads: int
    arguments: Sequence[int]


class Card:
    """The card at a PCI domain, bus and device, in the context that the process's libraries share.

    Handles are valid only while the card is `current`.
    """

    def __init__(self, address: tuple[int, int, int]) -> None:
        call("cuInit", 0)
        version = _number("cuDriverGetVersion")
        if version < _FIRST_WITH_ATTRIBUTES:
            raise UnavailableError("NVIDIA's driver is older than CUDA 11.8")
        self.can_overlap_kernels = version >= _FIRST_WITH_OVERLAP
        for ordinal in range(_number("cuDeviceGetCount")):
            device = _number("cuDeviceGet", ordinal)
            if tuple(_number("cuDeviceGetAttribute", each, device) for each in _PCI_ATTRIBUTES) == address:
                self._context = create("cuDevicePrimaryCtxRetain", device)
                return
        raise UnavailableError("NVIDIA's CUDA driver does not list this card")

    @contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            create("cuCtxPopCurrent_v2")

    def assembled(self, ptx: bytes, *, for_hopper: bool) -> bytes:
        """Machine code for the card. Unlike loading PTX, this runs in several threads at once."""
        with self.current():
            linker, code, size = c_void_p(), c_void_p(), c_size_t()
            # Only Hopper's own target lets a kernel declare all of the local memory.
            options, values = (c_int * 1)(_TARGET), (c_void_p * 1)(_HOPPER_ONLY)
            call("cuLinkCreate_v2", int(for_hopper), options, values, byref(linker))
            try:
                text = ptx, c_size_t(len(ptx) + 1)
                call("cuLinkAddData_v2", linker, _INPUT_IS_PTX, *text, b"kernels", 0, None, None)
                call("cuLinkComplete", linker, byref(code), byref(size))
                return ctypes.string_at(code, size.value)
            finally:
                call("cuLinkDestroy", linker)


def graph_of(kernels: Sequence[KernelCall], stream: c_void_p, *, overlapping: bool) -> c_void_p:
    """A graph that runs kernels in order. `overlapping` ones start early, and wait by themselves."""
    early = ctypes.pointer(_Attribute(_MAY_START_EARLY, (1,)))
    graph = c_void_p()
    call("cuStreamBeginCapture_v2", stream, _CAPTURE_IN_THIS_THREAD)
    try:
        for kernel in kernels:
            sizes = (kernel.groups, 1, 1), (kernel.threads, 1, 1)
            configuration = _Configuration(*sizes, 0, stream, early, int(overlapping))
            values = [c_uint64(argument) for argument in kernel.arguments]
            places = (c_void_p * len(values))(*map(ctypes.addressof, values))
            call("cuLaunchKernelEx", byref(configuration), kernel.function, places, None)
    finally:
        call("cuStreamEndCapture", stream, byref(graph))
    try:
        return create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    finally:
        call("cuGraphDestroy", graph)
