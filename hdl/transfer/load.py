"""The load unit: strided rows from memory into the on-chip memories."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from accel.engine.commands import NARROW, NARROW_SLOTS, Memory, Unit, descriptors, write_slots
from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT, fill, write_signature
from accel.hdl.parts import either, fires, multiple, named, pick, registered
from accel.hdl.transfer.local import choose_side
from accel.hdl.transfer.port import reader_signature
from accel.hdl.transfer.rows import Rows, row_layout
from accel.hdl.transfer.walker import Walker
from accel.hdl.unit import UnitComponent


class _Write(NamedTuple):
    enable: Any
    address: Any
    data: Any


class Loader(UnitComponent):
    """Writes up to `slots` elements a cycle, widened to 16 bits. `done` pulses with a command's last write.

    A row's elements go to addresses `pitch` apart. The pitch is 1 modulo the slots, so neighbours always fall
    in different banks: that is how a load transposes. A load that deals writes a beat's even elements side by
    side, and its odd ones likewise, `plane_distance` further on.

    An element is written a cycle after its port word is taken. It works while a row waits for its data.

    Ports:
        bus: Bursts and their data, from the port or, if `local`, from the local memory.
        writes: The write ports of each on-chip memory.
    """

    unit = Unit.LOAD

    def __init__(self, config: EngineConfig) -> None:
        slot = write_signature(descriptors(config)[self.unit].fields["length"].bits)
        writes = {memory.name.lower(): Out(slot).array(write_slots(config, memory)) for memory in Memory}
        ports = {
            "bus": Out(reader_signature(config)),
            "local": Out(1),
            "writes": Out(wiring.Signature(writes)),
        }
        super().__init__(config, ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = rows = Rows(self.config, self.descriptor)
        m.submodules.walker = walker = Walker(self.config, row_layout(self.config, self.descriptor))
        wiring.connect(m, wiring.flipped(self.words), rows.sequencer.words)
        wiring.connect(m, rows.bursts, wiring.flipped(self.bus.bursts))
        wiring.connect(m, rows.rows, walker.rows)
        fill(m, rows.index, self.index)

        waiting = rows.sequencer.next
        indices_loaded = Signal(init=1)
        m.d.comb += rows.sequencer.clear.eq(
            self.has_waited(waiting)
            & choose_side(m, rows.sequencer, self.done, self.local)
            & (indices_loaded | ~waiting.indexed)
        )

        beats, beat = walker.beats, walker.beats.payload
        m.d.comb += [
            beats.ready.eq(self.bus.data.valid),
            self.bus.data.ready.eq(beats.valid & beat.word_done),
            self.working.eq(beats.valid),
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
        deals, half = ~beat.pitch[0] if self.config.deals else Const(0), count // 2
        within_half = named(m, Mux(deals, 0, step), "within_half")

        def rows_to(element: int) -> Any:
            return multiple(within_half, element % half) + multiple(step, element & half)

        near = [named(m, rows_to(i), "near", row_bits) for i in range(1 << low_bits)]
        far = [
            named(m, beat.chip[slot_bits:] + rows_to(i), "far", row_bits) for i in range(0, count, len(near))
        ]
        near = [
            named(m, pick((slot - beat.chip[:low_bits])[:low_bits], near), f"near{slot}")
            for slot in range(len(near))
        ]
        slots = []
        for slot in range(count):
            element = named(m, slot - beat.chip[:slot_bits], f"element{slot}", slot_bits)
            source = named(m, Mux(deals, element.rotate_left(1), element), f"source{slot}")
            byte = named(m, pick(source, list(beat.bytes)), f"byte{slot}")
            pair = named(m, pick(byte[1:], halves), f"pair{slot}")
            low = named(m, Mux(byte[0], pair[8:], pair[:8]), f"low{slot}")
            is_negative = low >= beat.negative if "negative" in self.descriptor.fields else low[7]
            value = Cat(low, Mux(beat.wide, pair[8:], (is_negative & beat.signed).replicate(8)))
            carry = beat.chip[:slot_bits] > slot
            address = (Cat(1, pick(element[low_bits:], far)) + Cat(carry, near[slot % len(near)]))[1:]
            enable = Signal(name=f"enable{slot}")
            m.d.sync += enable.eq(firing & pick(source, list(beat.used)))
            row = registered(m, address, f"row{slot}", row_bits)
            slots.append(
                _Write(enable, row << slot_bits | slot, registered(m, value, f"data{slot}", ELEMENT))
            )
        return slots

    def _merged(self, m: Module, slots: list[_Write], parity: int) -> _Write:
        """Slots of which at most one is enabled, as one."""
        parts = (either((slot.enable, slot[part]) for slot in slots) for part in range(len(_Write._fields)))
        return _Write(*(named(m, value, f"narrow{parity}_{part}") for part, value in enumerate(parts)))
