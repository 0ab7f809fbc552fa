"""On-chip memory for whole tensors, which loads and stores reach in place of the port."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.config import EngineConfig
from accel.hdl.parts import fires, named, ram, registered
from accel.hdl.sequencer import Sequencer
from accel.hdl.transfer.port import reader_signature, writer_signature

MOST_UNFINISHED = 31
"""More commands than a transfer unit can have under way."""


def choose_side(m: Module, sequencer: Sequencer, done: Any, local: Signal) -> Any:
    """Drive `local` for a unit's commands, and return whether the next may start.

    One for the other side waits until the unit is idle, so the data of the two sides never meet.
    """
    if not hasattr(sequencer.next, "local"):
        return Const(1)
    unfinished = Signal(range(MOST_UNFINISHED + 1))
    m.d.sync += unfinished.eq(unfinished + sequencer.starting - done)
    with m.If(sequencer.starting):
        m.d.sync += local.eq(sequencer.next.local)
    return (sequencer.next.local == local) | (unfinished == 0)


class LocalMemory(wiring.Component):
    """Reads a port word and writes one in every cycle, and passes on the bursts that are not its own.

    A burst's first word is on offer three cycles after it is taken. Addresses count from 0.

    Ports:
        load: With `store`, the units.
        loading: With `storing`, whether their bursts are for this memory.
        far_load: With `far_store`, the port.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config, self.words = config, config.local_bytes // config.port_bytes
        super().__init__(
            {
                "load": In(reader_signature(config)),
                "store": In(writer_signature(config)),
                "loading": In(1),
                "storing": In(1),
                "far_load": Out(reader_signature(config)),
                "far_store": Out(writer_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # What follows overrides these for a side that is this memory's.
        wiring.connect(m, wiring.flipped(self.load), wiring.flipped(self.far_load))
        wiring.connect(m, wiring.flipped(self.store), wiring.flipped(self.far_store))
        writes, reads = zip(*(ram(m, f"byte{byte}", 8, self.words) for byte in range(self.config.port_bytes)))
        self._read(m, reads)
        self._write(m, writes)
        return m

    def _walk(self, m: Module, bursts: Any, far: Any, chosen: Signal, moves: Any) -> tuple[Any, Any, Any]:
        """Step through a side's bursts. Returns whether there is a word, its address, and if it is last."""
        active = Signal()
        word = Signal(range(self.words), reset_less=True)
        left = Signal.like(bursts.payload.length, reset_less=True)
        free = named(m, ~active | (moves & (left == 0)), "free")
        with m.If(chosen):
            m.d.comb += [far.valid.eq(0), bursts.ready.eq(free)]
        with m.If(free):
            m.d.sync += [active.eq(bursts.valid & chosen), word.eq(bursts.payload.word)]
            m.d.sync += left.eq(bursts.payload.length)
        with m.Elif(moves):
            m.d.sync += [word.eq(word + 1), left.eq(left - 1)]
        return active, word, left == 0

    def _read(self, m: Module, ports: Any) -> None:
        data, valid = self.load.data, Signal(2)
        moves = named(m, ~valid[-1] | data.ready, "read_moves")
        active, word, _ = self._walk(m, self.load.bursts, self.far_load.bursts, self.loading, moves)
        with m.If(moves):
            m.d.sync += valid.eq(valid << 1 | active)
            found = [registered(m, port.data, "read_byte") for port in ports]
        for port in ports:
            m.d.comb += [port.addr.eq(word), port.en.eq(moves)]
        with m.If(self.loading):
            m.d.comb += data.valid.eq(valid[-1])
            m.d.comb += [data.payload.word_select(place, 8).eq(byte) for place, byte in enumerate(found)]

    def _write(self, m: Module, ports: Any) -> None:
        store, far = self.store, self.far_store
        active, word, last = self._walk(m, store.bursts, far.bursts, self.storing, store.data.valid)
        with m.If(fires(store.bursts)):
            ends = registered(m, store.bursts.payload.ends.as_value(), "ends")
        writing, completed = active & store.data.valid, Signal.like(ends)
        m.d.sync += completed.eq(Mux(writing & last, ends, 0))
        address, strobes = registered(m, word, "written"), Signal.like(store.strobes)
        m.d.sync += strobes.eq(Mux(writing, store.strobes, 0))
        value = registered(m, store.data.payload, "value")
        for place, port in enumerate(ports):
            m.d.comb += [port.addr.eq(address), port.en.eq(strobes[place])]
            m.d.comb += port.data.eq(value.word_select(place, 8))
        with m.If(self.storing):
            m.d.comb += [far.data.valid.eq(0), store.data.ready.eq(active)]
            m.d.comb += [store.completed.eq(completed), store.pending.eq(active)]
