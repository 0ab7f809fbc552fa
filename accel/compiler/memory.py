"""Where buffers lie in the engine's memory.

The engine moves only 8- and 16-bit elements. A wider buffer is stored as planes of 16 bits, lowest first.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from accel.engine.config import MEMORY_LATENCY, EngineConfig
from accel.ir.format import VALUE_BITS
from accel.ir.lifetimes import flattened, is_transient, lifetimes
from accel.ir.placement import first_fit, round_up
from accel.ir.program import Kernel, Step
from accel.ir.view import Buffer, Shape, View

ALIGNMENT = 64


def plane_count(buffer: Buffer) -> int:
    return min(max(buffer.dtype.itemsize // 2, 1), VALUE_BITS // 16)


def element_bytes(buffer: Buffer) -> int:
    return min(buffer.dtype.itemsize, 2)


def constant_bytes(config: EngineConfig, buffer: Buffer) -> int:
    """Of an element that is packed ahead. Bytes less a zero point have nine bits, but only 256 values."""
    is_offset_byte = config.transfer_bits == 8 and max(buffer.high, 0) - min(buffer.low, 0) < 256
    return 1 if is_offset_byte else element_bytes(buffer)


def stored_bytes(buffer: Buffer) -> int:
    return buffer.size * element_bytes(buffer) * plane_count(buffer)


def to_planes(buffer: Buffer, values: np.ndarray) -> np.ndarray:
    """A buffer's values as the engine stores them, one plane a row."""
    if plane_count(buffer) == 1:
        return values.astype(buffer.dtype.newbyteorder("<"))[None]
    return np.stack([(values >> 16 * plane).astype("<i2") for plane in range(plane_count(buffer))])


def from_planes(buffer: Buffer, stored: bytes) -> np.ndarray:
    if plane_count(buffer) == 1:
        return np.frombuffer(stored, buffer.dtype.newbyteorder("<")).astype(buffer.dtype)
    *lower, top = np.frombuffer(stored, "<i2").reshape(-1, buffer.size).astype(buffer.dtype)
    for plane in reversed(lower):
        top = top << 16 | plane & 0xFFFF
    return top


def written_by(buffer: Buffer, stores: Iterable[tuple[View, Shape]]) -> np.ndarray:
    """For each element, whether one of the views may write it."""
    found = np.zeros(buffer.size, bool)
    for view, shape in stores:
        (found if view.dynamic else view.of(found, shape))[...] = True
    return found


class Aliases:
    """Buffers that stand for planes of a wider one."""

    def __init__(self) -> None:
        self._roots: dict[Buffer, tuple[Buffer, int]] = {}
        self._made: dict[Buffer, list[Buffer]] = {}

    def _parts(self, buffer: Buffer) -> list[Buffer]:
        if buffer not in self._made:
            whole = (-(1 << 15), (1 << 15) - 1)
            bounds = [(plane, whole) for plane in range(plane_count(buffer))] + [
                (1, (-(1 << 31), (1 << 31) - 1))
            ]
            self._made[buffer] = [Buffer(buffer.name, buffer.size, *each, buffer.role) for _, each in bounds]
            self._roots |= {alias: (buffer, plane) for alias, (plane, _) in zip(self._made[buffer], bounds)}
        return self._made[buffer]

    def planes(self, buffer: Buffer) -> list[Buffer]:
        return self._parts(buffer)[:-1] if plane_count(buffer) > 1 else [buffer]

    def upper(self, buffer: Buffer) -> Buffer:
        """The 32 bits above a long buffer's lowest plane."""
        return self._parts(buffer)[-1]

    def root(self, buffer: Buffer) -> tuple[Buffer, int]:
        """The real buffer, and the plane of it at which this one starts."""
        return self._roots.get(buffer, (buffer, 0))


def _on_chip(buffers: Sequence[tuple[Buffer, int, int, int]], room: int) -> dict[Buffer, int]:
    """Addresses for those that fit, of (buffer, bytes, first step, last step). Brief ones choose first."""
    placed: list[tuple[int, int, int, int]] = []
    addresses = {}
    fitting = (each for each in buffers if each[1] <= room)
    for buffer, size, first, last in sorted(fitting, key=lambda each: (each[3] - each[2], -each[1])):
        address = 0
        for start, stop, _, _ in sorted(each for each in placed if each[2] <= last and first <= each[3]):
            if address + size > start:
                address = max(address, stop)
        if address + size <= room:
            addresses[buffer] = address
            placed.append((address, address + size, first, last))
    return addresses


def _mostly_blank(listed: Sequence[Kernel]) -> dict[Buffer, np.ndarray]:
    """For temporaries that hold their `fill` in half their elements or more, which others are written."""
    stores = defaultdict(list)
    for kernel in listed:
        for view in kernel.writes:
            if view.buffer.role == "temporary" and view.buffer.fill is not None:
                stores[view.buffer].append((view, kernel.shape))
    found = {}
    for buffer, views in stores.items():
        if 2 * sum(math.prod(shape) for _, shape in views) <= buffer.size:
            found[buffer] = written_by(buffer, views)
    return found


class MemoryMap:
    """Buffers from `start` on, temporaries sharing space where they can, then a pool of constants.

    Those in `local` lie in the `local_bytes` on chip instead, and their addresses count from its start.
    """

    def __init__(
        self,
        config: EngineConfig,
        steps: Sequence[Step],
        ports: Sequence[Buffer],
        aliases: Aliases,
        start: int,
    ) -> None:
        self.aliases = aliases
        self.addresses: dict[Buffer, int] = {}
        self.end = start
        listed, loops = flattened(steps)
        lives = lifetimes(([aliases.root(each)[0] for each in kernel.buffers] for kernel in listed), loops)
        shared = {each: life for each, life in lives.items() if is_transient(each)}
        for buffer in dict.fromkeys([*ports, *lives]):
            if buffer not in shared and buffer.role != "constant":
                self.addresses[buffer] = self._reserve(stored_bytes(buffer))
        sized = [(each, round_up(stored_bytes(each), ALIGNMENT), *life) for each, life in shared.items()]
        # Turning to the local memory and back idles the port for longer than a small buffer needs it.
        least = 2 * MEMORY_LATENCY * config.port_bytes
        self.local = _on_chip([each for each in sized if each[1] >= least], config.local_bytes)
        addresses, self.end = first_fit((each for each in sized if each[0] not in self.local), self.end)
        self.addresses |= addresses | self.local
        self.sparse = _mostly_blank(listed)
        self.pool_start = self.end
        self.pool = bytearray()
        self._pooled: dict[Hashable, int] = {}
        self._planes: dict[Buffer, np.ndarray] = {}

    def _reserve(self, size: int) -> int:
        address, self.end = self.end, self.end + size + -size % ALIGNMENT
        return address

    def is_local(self, buffer: Buffer) -> bool:
        return self.aliases.root(buffer)[0] in self.local

    def address(self, buffer: Buffer, plane: int = 0) -> int:
        root, first = self.aliases.root(buffer)
        if root not in self.addresses:
            self.addresses[root] = self.pooled(to_planes(root, root.initial()))
        return self.addresses[root] + (first + plane) * root.size * element_bytes(root)

    def constant(self, buffer: Buffer, plane: int) -> np.ndarray:
        root, first = self.aliases.root(buffer)
        if root not in self._planes:
            self._planes[root] = to_planes(root, root.initial())
        return self._planes[root][first + plane]

    def pooled(self, values: np.ndarray) -> int:
        """The address of a constant array. Equal ones are stored once."""
        content = values.tobytes()
        if content not in self._pooled:
            self._pooled[content] = self._reserve(len(content))
            self.pool += content + bytes(-len(content) % ALIGNMENT)
        return self._pooled[content]
