"""Carries out the host's requests on the engine's registers and on memory."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hdl.boards.link.frames import HEADER_LAYOUT, Receiver, Sender, has
from accel.hdl.boards.link.protocol import Flag
from accel.hdl.boards.link.uart import Uart
from accel.hdl.boards.sdram import word_signature
from accel.hdl.transfer.axi import lite_signature


class Bridge(wiring.Component):
    """A write with the tag of the request before it is answered but not done again.

    So a start whose reply was lost does not run the program twice.

    Ports:
        rx: With `tx`, the serial line.
        registers: AXI4-Lite, to the engine.
        memory: Single words, to the arbiter.
    """

    def __init__(self, *, divisor: float, word_bits: int) -> None:
        self.divisor = divisor
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "registers": Out(lite_signature()),
                "memory": Out(word_signature(word_bits)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart = uart = Uart(divisor=self.divisor)
        m.submodules.receiver = receiver = Receiver()
        m.submodules.sender = sender = Sender()
        wiring.connect(m, uart.received, receiver.line)
        wiring.connect(m, sender.line, uart.send)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]

        request, reply = receiver.words, sender.words
        header, earlier_tag = Signal(HEADER_LAYOUT), Signal(HEADER_LAYOUT["tag"].shape)
        address, word = Signal.like(self.memory.requests.payload.word), Signal(32, reset_less=True)
        left, repeated, greeted = Signal.like(header.extra), Signal(), Signal()
        writing = has(header, Flag.WRITE)
        start, done, answer = self._access(m, header, address, word)
        m.d.comb += reply.payload.word.eq(word)

        def advance(again: str, finished: str) -> None:
            m.d.sync += [address.eq(address + 1), left.eq(left - 1)]
            m.next = again
            with m.If(left == 0):
                m.next = finished

        with m.FSM():
            with m.State("header"):
                m.d.comb += request.ready.eq(1)
                with m.If(request.valid):
                    m.d.sync += [header.eq(request.payload), earlier_tag.eq(header.tag)]
                    m.next = "address"
            with m.State("address"):
                m.d.comb += request.ready.eq(1)
                m.d.sync += [address.eq(request.payload[2:]), left.eq(header.extra)]
                m.d.sync += [
                    repeated.eq(header.tag == earlier_tag),
                    greeted.eq(greeted | has(header, Flag.GREETED)),
                ]
                with m.If(request.valid & writing):
                    m.next = "take"
                with m.Elif(request.valid):
                    m.next = "acknowledge"
            with m.State("take"):
                m.d.comb += [request.ready.eq(1), start.eq(request.valid & ~repeated)]
                m.d.sync += word.eq(request.payload)
                with m.If(request.valid):
                    m.next = "write"
            with m.State("write"), m.If(done | repeated):
                advance("take", "acknowledge")
            with m.State("acknowledge"):
                m.d.sync += word.eq(
                    header.as_value() | Flag.REPLY.value | Mux(greeted, Flag.GREETED.value, 0)
                )
                m.next = "announce"
            with m.State("announce"):
                m.d.comb += [reply.valid.eq(1), reply.payload.last.eq(writing)]
                with m.If(reply.ready & writing):
                    m.next = "header"
                with m.Elif(reply.ready):
                    m.next = "ask"
            with m.State("ask"):
                m.d.comb += start.eq(1)
                m.next = "read"
            with m.State("read"):
                m.d.sync += word.eq(answer)
                with m.If(done):
                    m.next = "give"
            with m.State("give"):
                m.d.comb += [reply.valid.eq(1), reply.payload.last.eq(left == 0)]
                with m.If(reply.ready):
                    advance("ask", "header")
        return m

    def _access(self, m: Module, header: Any, address: Signal, word: Signal) -> tuple[Signal, Any, Any]:
        """One word's access: the pulse that starts it, the pulse that ends it, and what it read."""
        bus, requests, answers = self.registers, self.memory.requests, self.memory.answers
        start, writing, to_registers = Signal(), has(header, Flag.WRITE), has(header, Flag.REGISTERS)
        m.d.comb += [
            *(port.eq(address << 2) for port in (bus.awaddr, bus.araddr)),
            *(port.eq(word) for port in (bus.wdata, requests.payload.data)),
            *(port.eq(-1) for port in (bus.wstrb, requests.payload.strobes, bus.bready, bus.rready)),
            requests.payload.word.eq(address),
            requests.payload.write.eq(writing),
        ]
        channels = (
            (bus.awvalid, bus.awready, to_registers & writing),
            (bus.wvalid, bus.wready, to_registers & writing),
            (bus.arvalid, bus.arready, to_registers & ~writing),
            (requests.valid, requests.ready, ~to_registers),
        )
        m.d.sync += [valid.eq((valid & ~ready) | (start & used)) for valid, ready, used in channels]
        done = bus.bvalid | bus.rvalid | answers.valid | (requests.valid & requests.ready & writing)
        return start, done, Mux(to_registers, bus.rdata, answers.payload.data)
