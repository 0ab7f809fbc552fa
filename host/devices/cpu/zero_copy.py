"""Letting routines work on the caller's own arrays, in place of their ports' buffers.

Routines find each buffer through a directory of offsets, so binding an array is writing one entry. Generated
code stays inside such an array, except where it packs an operand of a product. Those inputs are copied.
"""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import addressof, c_char

import numpy as np

from accel.ir.program import Program
from accel.ir.view import Shape
from accel.opencl.memory import ENTRY_BYTES
from accel.opencl.schedule import Schedule
from accel.opencl.source import is_exchangeable

_bytes_of = c_char.from_buffer
"""This finds an address in a third of the time of `array.ctypes`."""


class Bindings:
    """Its methods run on every call, where a microsecond counts."""

    def __init__(self, program: Program, schedule: Schedule, memory: np.ndarray) -> None:
        arena = schedule.arena
        overread = {buffer for routine in schedule.routines for buffer in routine.overread}
        self._ports: dict[str, dict[str, tuple[Shape, np.dtype, int]]] = {"input": {}, "output": {}}
        self._own_offsets: list[tuple[int, int]] = []
        for name, port in program.ports.items():
            buffer = schedule.stored[port.buffer]
            if is_exchangeable(buffer) and buffer not in overread:
                entry = arena.entries[buffer] // ENTRY_BYTES
                self._ports[buffer.role][name] = port.shape, buffer.dtype, entry
                self._own_offsets.append((entry, arena.offsets[buffer]))
        self._start, self._words = memory.ctypes.data, memory.view(np.int64).data

    def bind(self, arrays: Mapping[str, np.ndarray], role: str) -> dict[str, np.ndarray]:
        """Bind arrays to inputs or outputs without copying, and return those that need a copy."""
        others, ports = {}, self._ports[role]
        for name, array in arrays.items():
            if name in ports:
                shape, dtype, entry = ports[name]
                if array.shape == shape and array.dtype == dtype and array.flags.carray:
                    self._words[entry] = addressof(_bytes_of(array)) - self._start
                    continue
            others[name] = array
        return others

    def unbind(self) -> None:
        for entry, offset in self._own_offsets:
            self._words[entry] = offset
