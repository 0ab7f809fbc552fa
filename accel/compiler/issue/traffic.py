"""Issues loads and stores, and keeps track of what the on-chip memories hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from accel.compiler.issue.command import Command
from accel.compiler.issue.hazards import StoreHazards
from accel.compiler.issue.slots import Slot, Slots
from accel.compiler.memory import MemoryMap, constant_bytes, element_bytes
from accel.compiler.tiling.costs import index_capacity
from accel.compiler.tiling.grid import Part
from accel.compiler.tiling.transfers import Dim, transfers_of
from accel.engine.commands import (
    NARROW,
    NARROW_SLOTS,
    TABLE_WORDS,
    TRANSFER_LEVELS,
    Memory,
    Unit,
    capacity,
    descriptors,
)
from accel.engine.config import EngineConfig
from accel.ir.view import Buffer, View

Origin = Sequence[int]

SIGN_BIT = 0x80

SHORTEST_LOAD_PART = 128
"""Cycles. A load is not cut into shorter parts, whose commands would cost more than they save."""


def offset_at(view: View, origin: Origin) -> int:
    return view.offset + sum(map(int.__mul__, view.strides, origin))


class Traffic:
    """`commands` collects those of every unit, in an order in which they could run one at a time."""

    def __init__(self, config: EngineConfig, memory: MemoryMap) -> None:
        self.config, self.memory = config, memory
        self.commands: list[Command] = []
        self.slots = {each: Slots(capacity(config, each)) for each in Memory}
        self.results = Slots(config.out_words)
        self.slots[Memory.TABLE].divide(TABLE_WORDS)
        self.slots[Memory.INDEX].divide(2 * index_capacity(config))
        self._longest_load = math.inf
        self.issued = 0
        self.hazards = StoreHazards(memory.aliases)
        self._packed: dict[Hashable, tuple[int, int]] = {}

    def issue(self, command: Command) -> Command:
        self.issued += 1
        command.order = self.issued
        self.commands.append(command)
        return command

    def fetch(
        self,
        memory: Memory,
        view: View,
        plane: int,
        origin: Origin,
        shape: Hashable,
        parts: Callable[[], Sequence[Part]],
    ) -> Slot:
        """A slot that holds the `parts` of a view from `origin` on. Equal `shape`s stand for equal parts."""
        offset = offset_at(view, origin)
        index = offset_at(view.dynamic, origin) if view.dynamic else 0
        content = (view, plane, offset, index, shape)
        slot = self.slots[memory].find(content) if shape is not None else None
        if slot is not None:
            return slot
        slot = self.slots[memory].take(content if shape is not None else None)
        size, negative = element_bytes(view.buffer), SIGN_BIT * (view.buffer.dtype.kind == "i")
        if view.buffer.role == "constant" and not view.dynamic:
            if constant_bytes(self.config, view.buffer) < size:
                size, negative = 1, view.buffer.low % 256
            if content not in self._packed:
                values = _gathered(self.memory.constant(view.buffer, plane), offset, parts())
                self._packed[content] = (self.memory.pooled(values.astype(f"<u{size}")), values.size)
            address, count = self._packed[content]
            self._load(memory, slot, address, size, negative, Part((Dim(count, 1, 1),)))
            return slot
        address = self.memory.address(view.buffer, plane) + offset * size
        for part in parts():
            offsets, part = self._offsets(view, index, part)
            last_store = self.hazards.last_store(view, offset + part.memory, part.box)
            self._load(memory, slot, address, size, negative, part, last_store, offsets, view.buffer)
        return slot

    def fetch_box(self, memory: Memory, view: View, plane: int, origin: Origin, part: Part) -> Slot:
        return self.fetch(memory, view, plane, origin, part, lambda: [part])

    def constant(self, memory: Memory, content: Hashable, values: Callable[[], np.ndarray]) -> Slot:
        """A slot that holds a table or a mask."""
        slot = self.slots[memory].find(content)
        if slot is None:
            slot, array = self.slots[memory].take(content), values()
            self._load(
                memory,
                slot,
                self.memory.pooled(array),
                array.itemsize,
                SIGN_BIT,
                Part((Dim(array.size, 1, 1),)),
            )
        return slot

    def begin_kernel(self, longest_load: float = math.inf) -> None:
        """A long load goes in parts, so that an urgent one can pass between them."""
        half_of_a = self.config.a_words / 2 / self.config.port_elements
        self._longest_load = max(min(longest_load, half_of_a), SHORTEST_LOAD_PART)
        self.hazards.settle()
        self._packed = {}

    def _load(
        self,
        memory: Memory,
        slot: Slot,
        address: int,
        size: int,
        negative: int,
        part: Part,
        after_store: Command | None = None,
        offsets: Slot | None = None,
        source: Buffer | None = None,
    ) -> None:
        """Bytes from `negative` up stand for values below zero. With 0, none do."""
        descriptor = descriptors(self.config)[Unit.LOAD]
        extension = {"signed": int(negative > 0)}
        if negative and size == 1 and "negative" in descriptor.fields:
            extension["negative"] = negative
        # The index memory's readers that a load can wait for are stores; the other memories' are not.
        by_store = memory is Memory.INDEX
        after = [slot.reader] if slot.reader and not by_store else []
        if by_store and slot.reader and (after_store is None or slot.reader.order > after_store.order):
            after_store = slot.reader
        slowness = self.config.port_elements / NARROW_SLOTS if memory in NARROW else 1
        chip = slot.address
        if part.dealing:
            slot.is_odd = bool((address // size + part.memory) % 2)
            chip = 2 * slot.address + slot.is_odd
        for transfer in transfers_of(self.config, part.box, size, False, self._longest_load, part.dealing):
            fields = {
                "memory": memory,
                **extension,
                **self._side(source),
                "address": address + (part.memory + transfer.memory) * size,
                "chip": chip + part.chip + transfer.chip,
                "indexed": offsets is not None,
            }
            pattern = (
                descriptor.pack(fields | _index_fields(offsets, part, transfer.dynamic)) | transfer.pattern
            )
            behind = offsets.writers if offsets else slot.loads
            command = Command(
                Unit.LOAD,
                pattern.bits,
                pattern.care,
                transfer.cycles * slowness,
                after,
                after_store,
                behind,
                memory,
            )
            slot.writers.append(self.issue(command))
            if offsets:
                offsets.loads.append(command)
        slot.loads = []

    def _side(self, buffer: Buffer | None) -> dict[str, int]:
        """None stands for the pool of constants."""
        return (
            {"local": buffer is not None and self.memory.is_local(buffer)} if self.config.local_bytes else {}
        )

    def _offsets(self, view: View, index: int, part: Part) -> tuple[Slot | None, Part]:
        """Load the dynamic offsets of a box. Returns their slot, and the box with strides within that."""
        if view.dynamic is None:
            return None, part
        pairs, box, count = [Dim(2, 1, 1)], [], 1
        for dim in part.box:
            moving = dim.dynamic != 0 and dim.extent > 1
            box.append(dim._replace(dynamic=count * moving))
            if moving:
                pairs.append(Dim(dim.extent, dim.dynamic, 2 * count))
                count *= dim.extent
        source = View(view.dynamic.buffer, index + part.dynamic, ())
        slot = self.fetch_box(Memory.INDEX, source, 0, (), Part(tuple(pairs)))
        return slot, part._replace(box=tuple(box))

    def prepare_store(
        self, view: View, origin: Origin, parts: Sequence[Part]
    ) -> list[tuple[Slot | None, Part]]:
        """Load a store's dynamic offsets. The pass that makes its values must wait for them."""
        index = offset_at(view.dynamic, origin) if view.dynamic else 0
        return [self._offsets(view, index, part) for part in parts]

    def store(
        self,
        view: View,
        origin: Origin,
        parts: Sequence[tuple[Slot | None, Part]],
        slot: Slot,
        after: Command,
    ) -> None:
        descriptor, size = descriptors(self.config)[Unit.STORE], element_bytes(view.buffer)
        address = self.memory.address(view.buffer) + offset_at(view, origin) * size
        for offsets, part in parts:
            for transfer in transfers_of(self.config, part.box, size, True, math.inf):
                fields = {
                    "mark": 0,
                    **self._side(view.buffer),
                    "address": address + (part.memory + transfer.memory) * size,
                    "chip": slot.address + part.chip + transfer.chip,
                    "indexed": offsets is not None,
                }
                pattern = (
                    descriptor.pack(fields | _index_fields(offsets, part, transfer.dynamic))
                    | transfer.pattern
                )
                slot.reader = self.issue(
                    Command(Unit.STORE, pattern.bits, pattern.care, transfer.cycles, [after])
                )
                if offsets:
                    offsets.reader = slot.reader
            assert slot.reader is not None
            self.hazards.record(view, offset_at(view, origin) + part.memory, part.box, slot.reader)


def _index_fields(offsets: Slot | None, part: Part, index: int) -> dict[str, int]:
    if offsets is None:
        return {}
    fields = {"index": offsets.address // 2 + index}
    if not any(dim.dynamic for dim in part.box):
        # One offset serves every row, so steps left from an earlier command must not move it.
        fields |= {f"index_step{level}": 0 for level in range(TRANSFER_LEVELS)}
    return fields


def _gathered(values: np.ndarray, offset: int, parts: Sequence[Part]) -> np.ndarray:
    """What loading the parts would put on chip. A load of phases may read a little past the end."""
    size = max(part.last_on_chip for part in parts) + 1
    result = np.zeros(size, values.dtype)
    for part in parts:
        source, target = np.array(offset + part.memory), np.array(part.chip)
        for dim in part.box:
            if dim.extent > 1:
                steps = np.arange(dim.extent)
                source, target = source[..., None] + steps * dim.memory, target[..., None] + steps * dim.chip
        result[target] = values.take(source, mode="clip")
    return result
