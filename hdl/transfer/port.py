"""The AXI4 manager that command fetch, loads and stores share."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.config import OUTSTANDING, EngineConfig
from accel.engine.registers import Fault
from accel.hdl.parts import fires, kept, named, queue
from accel.hdl.transfer.axi import PAGE_BITS, full_signature

ENDING = data.StructLayout({"command": 1, "kernel": 1})
"""What a burst is the last of."""


def burst_signature(config: EngineConfig) -> stream.Signature:
    """`length + 1` port words from `word` on, within one aligned block of `max_burst`."""
    word_bits = config.address_bits - exact_log2(config.port_bytes)
    fields = {"word": word_bits, "length": exact_log2(config.max_burst), "ends": ENDING}
    return stream.Signature(data.StructLayout(fields))


def reader_signature(config: EngineConfig) -> wiring.Signature:
    return wiring.Signature(
        {"bursts": Out(burst_signature(config)), "data": In(stream.Signature(config.port_bits))}
    )


def writer_signature(config: EngineConfig) -> wiring.Signature:
    return wiring.Signature(
        {
            "bursts": Out(burst_signature(config)),
            "data": Out(stream.Signature(config.port_bits)),
            "strobes": Out(config.port_bytes),
            "completed": In(ENDING),
            "pending": In(1),
        }
    )


class Port(wiring.Component):
    """Adds the base to addresses, refuses those past `pages`, and reports bus errors.

    When `running` falls, its clients are reset. It then finishes the bursts that it began, dropping read data
    and writing with no strobes, and raises `quiet`. So a fault never leaves the bus hanging.

    An address is on the bus a cycle after its burst is taken, and read data reaches its client a cycle after
    the bus gives it. Fetches go before loads.

    Ports:
        bus: The AXI4 manager.
        fetch: With `load` and `store`, the three clients.
        base_page: With `pages`, the memory that a run may touch, in pages of 4 KiB.
        fault: A pulse with the cause.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "bus": Out(full_signature(config.port_bits)),
                "fetch": In(reader_signature(config)),
                "load": In(reader_signature(config)),
                "store": In(writer_signature(config)),
                "running": In(1),
                "base_page": In(32 - PAGE_BITS),
                "pages": In(config.address_bits - PAGE_BITS + 1),
                "fault": Out(Fault),
                "quiet": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.sync += self.fault.eq(Fault.NONE)
        reading = self._read(m)
        self._write(m)
        m.d.comb += self.quiet.eq(~reading & ~self.store.pending)
        return m

    def _address(self, m: Module, channel: str, burst: Any, offered: Any, room: Any) -> tuple[Signal, Signal]:
        """Drive an address channel, every other cycle at most. Returns whether it is free, and issues."""
        valid, ready = (getattr(self.bus, channel + name) for name in ("valid", "ready"))
        address = named(m, burst.word << exact_log2(self.config.port_bytes), f"{channel}_offset")
        inside = address[PAGE_BITS:] < self.pages
        free = kept(m, self.running & room & ~valid, f"{channel}_free")
        issued = kept(m, free & offered & inside, f"{channel}_issued")
        m.d.sync += valid.eq(issued | (valid & ~ready))
        with m.If(~valid):
            m.d.sync += [
                getattr(self.bus, f"{channel}addr").eq(
                    Cat(address[:PAGE_BITS], self.base_page + address[PAGE_BITS:])
                ),
                getattr(self.bus, f"{channel}len").eq(burst.length),
            ]
        with m.If(free & offered & ~inside):
            m.d.sync += self.fault.eq(Fault.ADDRESS_OUT_OF_RANGE)
        return free, issued

    def _read(self, m: Module) -> Any:
        bus, fetch, load = self.bus, self.fetch, self.load
        tag, for_fetch = queue(m, "read_tags", 1, OUTSTANDING)
        burst = Signal.like(load.bursts.payload)
        m.d.comb += burst.eq(Mux(fetch.bursts.valid, fetch.bursts.payload, load.bursts.payload))
        due = Signal(range(self.config.read_ahead + self.config.max_burst + 1))
        room = tag.ready & (due[exact_log2(self.config.read_ahead) :] == 0)
        free, issued = self._address(m, "ar", burst, fetch.bursts.valid | load.bursts.valid, room)
        begun = Signal()
        m.d.sync += begun.eq(issued)
        m.d.sync += due.eq(due + Mux(begun, bus.arlen + 1, 0) - (bus.rvalid & bus.rready))
        m.d.comb += [
            fetch.bursts.ready.eq(free),
            load.bursts.ready.eq(free & ~fetch.bursts.valid),
            tag.valid.eq(issued),
            tag.payload.eq(fetch.bursts.valid),
        ]

        # Read data rests for a cycle in a register, which keeps the bus's timing apart from the clients'.
        word = Signal(self.config.port_bits, reset_less=True)
        m.d.comb += [
            fetch.data.payload.eq(word),
            load.data.payload.eq(word),
            bus.rready.eq(~load.data.valid | load.data.ready | ~self.running),
            for_fetch.ready.eq(bus.rvalid & bus.rready & bus.rlast),
        ]
        with m.If(bus.rready):
            good = bus.rvalid & ~bus.rresp[1] & self.running
            m.d.sync += word.eq(bus.rdata)
            m.d.sync += [
                fetch.data.valid.eq(good & for_fetch.payload),
                load.data.valid.eq(good & ~for_fetch.payload),
            ]
            with m.If(bus.rvalid & bus.rresp[1]):
                m.d.sync += self.fault.eq(Fault.BUS_ERROR)
        return for_fetch.valid

    def _write(self, m: Module) -> None:
        bus, store = self.bus, self.store
        burst = store.bursts.payload
        new_length, length = queue(m, "lengths", len(burst.length), OUTSTANDING)
        new_ending, ending = queue(m, "endings", ENDING, OUTSTANDING)
        free, issued = self._address(m, "aw", burst, store.bursts.valid, new_ending.ready)
        m.d.comb += [
            store.bursts.ready.eq(free),
            new_length.valid.eq(issued),
            new_length.payload.eq(burst.length),
            new_ending.valid.eq(issued),
            new_ending.payload.eq(burst.ends),
        ]

        beat = Signal.like(burst.length)
        with m.If(~bus.wvalid | bus.wready):
            sending = length.valid & (store.data.valid | ~self.running)
            last = beat == length.payload
            m.d.comb += [store.data.ready.eq(length.valid), length.ready.eq(sending & last)]
            m.d.sync += [bus.wvalid.eq(sending), bus.wlast.eq(last), bus.wdata.eq(store.data.payload)]
            m.d.sync += bus.wstrb.eq(Mux(self.running, store.strobes, 0))
            with m.If(sending):
                m.d.sync += beat.eq(Mux(last, 0, beat + 1))

        m.d.comb += [bus.bready.eq(1), ending.ready.eq(bus.bvalid), self.store.pending.eq(ending.valid)]
        m.d.sync += store.completed.eq(Mux(fires(ending) & ~bus.bresp[1], ending.payload, 0))
        with m.If(bus.bvalid & bus.bresp[1]):
            m.d.sync += self.fault.eq(Fault.BUS_ERROR)
