"""The load unit: strided rows from memory into the on-chip memories."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import COUNTER_BITS, NARROW, NARROW_SLOTS, Memory, Unit, descriptors
from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT, fill, write_signature
from accel.hdl.parts import either, fires, named, pick, registered
from accel.hdl.sequencer import word_layout
from accel.hdl.transfer.port import reader_signature
from accel.hdl.transfer.rows import Rows, row_layout
from accel.hdl.transfer.walker import Walker, multiple


class _Write(NamedTuple):
    enable: Any
    address: Any
    data: Any


class Loader(wiring.Component):
    """Writes up to `slots` elements a cycle, widened to 16 bits. `done` pulses with a command's last write.

    A row's elements go to addresses `pitch` apart. The pitch is 1 modulo the slots, so neighbours always fall
    in different banks: that is how a load transposes.

    An element is written a cycle after its port word is taken.

    Ports:
        words: Command words from the dispatcher.
        finished: Each unit's count, which `after` and `after_store` wait for.
        bus: Bursts and their data, from the port.
        writes: The write ports of each on-chip memory.
        busy: High while a row waits for its data or takes it.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config, self.descriptor = config, descriptors(config)[Unit.LOAD]
        slot = write_signature(self.descriptor.fields["chip"].bits)
        writes = {
            memory.name.lower(): Out(slot).array(NARROW_SLOTS if memory in NARROW else config.port_elements)
            for memory in Memory
        }
        super().__init__(
            {
                "words": In(stream.Signature(word_layout(self.descriptor))),
                "finished": In(COUNTER_BITS).array(len(Unit)),
                "bus": Out(reader_signature(config)),
                "writes": Out(wiring.Signature(writes)),
                "busy": Out(1),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = rows = Rows(self.config, self.descriptor)
        m.submodules.walker = walker = Walker(self.config, row_layout(self.config, self.descriptor))
        wiring.connect(m, wiring.flipped(self.words), rows.sequencer.words)
        wiring.connect(m, rows.bursts, wiring.flipped(self.bus.bursts))
        wiring.connect(m, rows.rows, walker.rows)
        fill(m, rows.index, self.writes.index)

        waiting = rows.sequencer.next
        for_array = waiting.memory.matches(Memory.A, Memory.B)
        reader = Mux(for_array, self.finished[Unit.MATRIX], self.finished[Unit.LANES])
        indices_loaded = Signal(init=1)
        m.d.comb += rows.sequencer.clear.eq(
            (reader >= waiting.after)
            & (self.finished[Unit.STORE] >= waiting.after_store)
            & (indices_loaded | ~waiting.indexed)
        )

        beats, beat = walker.beats, walker.beats.payload
        m.d.comb += [
            beats.ready.eq(self.bus.data.valid),
            self.bus.data.ready.eq(beats.valid & beat.word_done),
            self.busy.eq(beats.valid),
        ]
        m.d.sync += self.done.eq(fires(beats) & beat.last)
        memory = registered(m, beat.memory, "memory")
        slots = self._scatter(m, beat, fires(beats))
        merged = [self._merged(m, slots[parity::NARROW_SLOTS], parity) for parity in range(NARROW_SLOTS)]
        for target in Memory:
            for write, slot in zip(
                getattr(self.writes, target.name.lower()), merged if target in NARROW else slots
            ):
                m.d.comb += [
                    write.enable.eq(slot.enable & (memory == target)),
                    write.address.eq(slot.address),
                ]
                m.d.comb += write.data.eq(slot.data)

        # An indexed load must not start while offsets are still on their way.
        index_loads = Signal(range(32))
        starting = rows.sequencer.starting & (waiting.memory == Memory.INDEX)
        m.d.sync += index_loads.eq(index_loads + starting - (self.done & (memory == Memory.INDEX)))
        m.d.comb += indices_loaded.eq(index_loads == 0)
        return m

    def _scatter(self, m: Module, beat: Any, firing: Any) -> list[_Write]:
        """Each slot's enable, address and data, a cycle after the beat."""
        count = self.config.port_elements
        slot_bits = exact_log2(count)
        halves = [self.bus.data.payload.word_select(i, 16) for i in range(count)]
        # An element's row is `chip + element * pitch` in units of slots. Slots share the parts of that sum.
        step, low_bits = beat.pitch[slot_bits:], min(slot_bits, 2)
        row_bits = len(beat.chip) - slot_bits
        near = [named(m, multiple(step, i), "near", row_bits) for i in range(1 << low_bits)]
        far = [
            named(m, beat.chip[slot_bits:] + multiple(step, i), "far", row_bits)
            for i in range(0, count, len(near))
        ]
        near = [
            named(m, pick((slot - beat.chip[:low_bits])[:low_bits], near), f"near{slot}")
            for slot in range(len(near))
        ]
        slots = []
        for slot in range(count):
            element = named(m, slot - beat.chip[:slot_bits], f"element{slot}", slot_bits)
            byte = named(m, pick(element, list(beat.bytes)), f"byte{slot}")
            half = named(m, pick(byte[1:], halves), f"half{slot}")
            low = named(m, Mux(byte[0], half[8:], half[:8]), f"low{slot}")
            is_negative = low >= beat.negative if "negative" in self.descriptor.fields else low[7]
            value = Cat(low, Mux(beat.wide, half[8:], (is_negative & beat.signed).replicate(8)))
            carry = beat.chip[:slot_bits] > slot
            address = (Cat(1, pick(element[low_bits:], far)) + Cat(carry, near[slot % len(near)]))[1:]
            enable = Signal(name=f"enable{slot}")
            m.d.sync += enable.eq(firing & pick(element, list(beat.used)))
            row = registered(m, address, f"row{slot}", row_bits)
            slots.append(
                _Write(enable, row << slot_bits | slot, registered(m, value, f"data{slot}", ELEMENT))
            )
        return slots

    def _merged(self, m: Module, slots: list[_Write], parity: int) -> _Write:
        """Slots of which at most one is enabled, as one."""
        parts = (either((slot.enable, slot[part]) for slot in slots) for part in range(len(_Write._fields)))
        return _Write(*(named(m, value, f"narrow{parity}_{part}") for part, value in enumerate(parts)))
