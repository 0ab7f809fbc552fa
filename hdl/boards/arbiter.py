"""Shares the SDRAM between the engine's bursts and the host's single words."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.hdl.boards.sdram import word_signature
from accel.hdl.parts import fires, queue
from accel.hdl.transfer.axi import full_signature

READ_WORDS = 32
WRITE_WORDS = 16


class Arbiter(wiring.Component):
    """Serves whole bursts, reads and writes in turn. It is as much of AXI4 as the engine uses.

    Every signal towards the engine comes from a register or a queue, so their timing stays apart.

    Ports:
        bus: The engine's AXI4 manager.
        host: Single words from the serial link. They go first, between bursts.
        memory: Words to and from the SDRAM controller.
    """

    def __init__(self, *, word_bits: int) -> None:
        super().__init__(
            {
                "bus": In(full_signature(32)),
                "host": In(word_signature(word_bits)),
                "memory": Out(word_signature(word_bits)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, bus, host = Module(), self.bus, self.host.requests
        out = self._staged(m)
        arriving, written = queue(m, "written", data.StructLayout({"data": 32, "strobes": 4}), WRITE_WORDS)
        m.d.comb += [arriving.payload.eq(Cat(bus.wdata, bus.wstrb)), arriving.valid.eq(bus.wvalid)]
        m.d.comb += bus.wready.eq(arriving.ready)
        asking, room = self._answer(m)

        word, left = Signal.like(out.payload.word), Signal.like(bus.arlen)
        last, writes_turn, moving = Signal(), Signal(), Signal()
        free = ~out.valid
        m.d.sync += [bus.arready.eq(0), bus.awready.eq(0), bus.bvalid.eq(bus.bvalid & ~bus.bready)]
        with m.If(out.ready):
            m.d.sync += out.valid.eq(0)
        with m.If(free):
            m.d.sync += [out.valid.eq(moving), out.payload.word.eq(word), out.payload.write.eq(~writes_turn)]
            m.d.sync += [
                out.payload.data.eq(written.payload.data),
                out.payload.strobes.eq(written.payload.strobes),
            ]
            m.d.sync += [out.payload.tag.host.eq(0), out.payload.tag.last.eq(last)]
        with m.If(moving):
            m.d.sync += [word.eq(word + 1), left.eq(left - 1), last.eq(left == 1)]

        def begin(channel: str, state: str) -> None:
            address, length, ready = (getattr(bus, channel + name) for name in ("addr", "len", "ready"))
            m.d.sync += [word.eq(address[2:]), left.eq(length), last.eq(length == 0), ready.eq(1)]
            m.d.sync += writes_turn.eq(state == "read")
            m.next = state

        with m.FSM():
            with m.State("choose"):
                with m.If(host.valid):
                    m.next = "host"
                with m.Elif(bus.awvalid & written.valid & ~bus.bvalid & (writes_turn | ~bus.arvalid)):
                    begin("aw", "write")
                with m.Elif(bus.arvalid):
                    begin("ar", "read")
            with m.State("host"), m.If(~out.valid):
                m.d.comb += host.ready.eq(1)
                m.d.sync += [out.valid.eq(1), out.payload.eq(host.payload), out.payload.tag.host.eq(1)]
                m.next = "choose"
            with m.State("read"), m.If(free & room):
                m.d.comb += [moving.eq(1), asking.eq(1)]
                with m.If(last):
                    m.next = "choose"
            with m.State("write"), m.If(free & written.valid):
                m.d.comb += [moving.eq(1), written.ready.eq(1)]
                with m.If(last):
                    # Accesses keep their order from here on, so the write is as good as done.
                    m.d.sync += bus.bvalid.eq(1)
                    m.next = "choose"
        return m

    def _staged(self, m: Module) -> Any:
        """A request's place before the controller's, which spares the choice of the next its late `ready`.

        It can be filled every second cycle, and the controller takes no more.
        """
        requests = self.memory.requests
        staged = stream.Signature(requests.payload.shape()).create(path=("staged",))
        m.d.comb += staged.ready.eq(~requests.valid | requests.ready)
        with m.If(staged.ready):
            m.d.sync += [requests.valid.eq(staged.valid), requests.payload.eq(staged.payload)]
        return staged

    def _answer(self, m: Module) -> tuple[Signal, Signal]:
        """Pass read words on. Returns the pulse that asks for one, and whether there is room for more."""
        bus, answers = self.bus, self.memory.answers
        answered, read = queue(m, "read", data.StructLayout({"data": 32, "last": 1}), READ_WORDS)
        m.d.comb += [
            self.host.answers.valid.eq(answers.valid & answers.payload.tag.host),
            self.host.answers.payload.eq(answers.payload),
            answered.valid.eq(answers.valid & ~answers.payload.tag.host),
            answered.payload.eq(Cat(answers.payload.data, answers.payload.tag.last)),
            Cat(bus.rdata, bus.rlast).eq(read.payload),
            bus.rvalid.eq(read.valid),
            read.ready.eq(bus.rready),
        ]
        # The count lags by two cycles, which the margin covers.
        asking, asked, given, room = Signal(), Signal(), Signal(), Signal()
        promised = Signal(range(READ_WORDS + 1))
        m.d.sync += [asked.eq(asking), given.eq(fires(read)), promised.eq(promised + asked - given)]
        m.d.sync += room.eq(promised < READ_WORDS - 4)
        return asking, room
