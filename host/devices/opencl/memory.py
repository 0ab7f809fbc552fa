"""One allocation for a session, in which temporaries that are never live together share their place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from accel.errors import InputError, NoRoomError
from accel.host.devices.opencl.source import Routine
from accel.ir.lifetimes import Span, is_transient, lifetimes
from accel.ir.placement import first_fit, round_up
from accel.ir.view import Buffer

if TYPE_CHECKING:
    from accel.host.devices.opencl.device import OpenCLDevice

MARGIN = 4096
"""Bytes at both ends, into which whole vectors may be read. The first holds counters."""

OVERREAD = 4 << 20
"""Further bytes at the end for graphics processors, which read whole tiles."""


class Memory:
    """`loops` gives the first and the last routine of each loop.

    A processor's routines look each buffer's offset up at its place in `entries`, so that it can change.
    """

    def __init__(
        self,
        device: OpenCLDevice,
        queue: cl.CommandQueue,
        ports: Iterable[Buffer],
        routines: Sequence[Routine],
        loops: Sequence[Span],
    ) -> None:
        lives = lifetimes((routine.buffers for routine in routines), loops)
        lives |= dict.fromkeys(ports, (0, len(routines)))
        self.offsets, directory = _placed(lives, device.alignment)
        self.entries = {buffer: directory + 8 * place for place, buffer in enumerate(self.offsets)}
        self.scratch = round_up(directory + 8 * len(self.offsets), device.alignment)
        scratch = max((routine.scratch for routine in routines), default=0) if device.is_processor else 0
        self.scratch_each = round_up(scratch, MARGIN)
        size = self.scratch + self.scratch_each * device.units + (MARGIN if device.is_processor else OVERREAD)
        if size > device.largest_allocation:
            raise NoRoomError(
                f"the program needs {size >> 20:,} MiB, but {device.name} allows "
                f"{device.largest_allocation >> 20:,}; use smaller batches or images",
                device.largest_allocation,
            )
        self._queue, self._is_open = queue, True
        self._host: np.ndarray | None = None
        if device.shares_memory:
            # The host then reads and writes in place, without waking the device's threads.
            self._host = cl.fsvm_empty(device.context, size, np.dtype(np.uint8), alignment=128)
            self.buffer = cl.Buffer(device.context, cl.mem_flags.USE_HOST_PTR, hostbuf=self._host)
        else:
            self.buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)
        self.write(0, np.zeros(MARGIN, np.uint8))
        if device.is_processor:
            self.write(directory, np.array(list(self.offsets.values()), np.int64))
        for buffer, offset in self.offsets.items():
            if is_transient(buffer):
                continue
            if buffer.data is None and not device.is_processor:
                pattern = np.array(buffer.blank, buffer.dtype)
                cl.enqueue_fill_buffer(queue, self.buffer, pattern, offset, buffer.nbytes)
            else:
                self.write(offset, buffer.initial())

    def release(self) -> None:
        if self._is_open:
            self._queue.finish()
            self.buffer.release()
            self._host, self._is_open = None, False

    def check_open(self) -> None:
        if not self._is_open:
            raise InputError("the session is closed; load the program again")

    def shared(self) -> np.ndarray:
        """All the bytes, on a device that shares them with the host."""
        host = self._host
        self.check_open()
        assert host is not None
        return host

    def saturations(self) -> int:
        """The sum of the counters that `count_saturations` in common.cl adds to."""
        return int(self.read(MARGIN // 2, MARGIN // 16, np.dtype(np.int64)).sum())

    def write(self, offset: int, values: np.ndarray) -> None:
        self.check_open()
        if self._host is None:
            cl.enqueue_copy(self._queue, self.buffer, values, dst_offset=offset)
        else:
            self._host[offset : offset + values.nbytes] = values.view(np.uint8)

    def read(self, offset: int, size: int, dtype: np.dtype) -> np.ndarray:
        self.check_open()
        values = np.empty(size, dtype)
        if self._host is None:
            cl.enqueue_copy(self._queue, values, self.buffer, src_offset=offset)
        else:
            values.view(np.uint8)[:] = self._host[offset : offset + values.nbytes]
        return values


def _placed(lives: dict[Buffer, Span], alignment: int) -> tuple[dict[Buffer, int], int]:
    """Each buffer at the lowest offset that is free throughout its life, and the end of them all."""
    offsets: dict[Buffer, int] = {}
    end = round_up(MARGIN, alignment)
    for buffer in lives:
        if not is_transient(buffer):
            offsets[buffer], end = end, end + round_up(buffer.nbytes, alignment)
    transient = sorted(filter(is_transient, lives), key=lambda buffer: lives[buffer])
    shared, end = first_fit(
        ((each, round_up(each.nbytes, alignment), *lives[each]) for each in transient), end
    )
    return offsets | shared, end
