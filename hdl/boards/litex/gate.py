"""Lets a host keep several Etherbone packets in flight.

LiteEth holds one packet. The next would lose words while it waits, since Ethernet cannot be held up, and
Etherbone acts on a packet even if its checksum has failed.
"""

from __future__ import annotations

from typing import Any

from liteeth.common import eth_udp_user_description
from litex.gen import LiteXModule
from litex.soc.interconnect import stream
from migen import READ_FIRST, Cat, If, Memory, Mux, Signal

from accel.hdl.boards.litex.protocol import BUFFER_WORDS, HEADER_WORDS, RECORD_WORDS


class Gate(LiteXModule):
    """Stands in for a 32-bit UDP `port`, and passes on a packet only when all of it has come unharmed.

    One that finds no room, or is not the one record that its header announces, leaves no trace either.
    Replies go to the port that asked, so a host need not listen on the board's own.
    """

    def __init__(self, port: Any, words: int = BUFFER_WORDS) -> None:
        self.sink, self.source = (stream.Endpoint(eth_udp_user_description(32)) for _ in range(2))
        # Words wait in a ring: checked ones from `taken` to `checked`, then this packet's up to `filled`.
        self.taken, self.checked, self.filled = (Signal(max=words) for _ in range(3))
        self.host_port = Signal(16)
        ring = Memory(32 + 1, words)
        write, read = ring.get_port(write_capable=True), ring.get_port(has_re=True, mode=READ_FIRST)
        self.specials += ring, write, read
        self._take(port.source, write)
        self._give(read)
        self.comb += [self.sink.connect(port.sink, omit={"dst_port"}), port.sink.dst_port.eq(self.host_port)]

    def _take(self, arriving: Any, write: Any) -> None:
        count, announced = Signal(max=2 * RECORD_WORDS), Signal(max=4 * RECORD_WORDS)
        spoiled, ended, following = Signal(), Signal(), Signal.like(self.filled)
        writes, reads = arriving.data[16:24], arriving.data[24:32]
        self.comb += [
            # A packet is judged in the cycle after its end.
            arriving.ready.eq(~ended),
            following.eq(self.filled + 1),
            write.adr.eq(self.filled),
            write.dat_w.eq(Cat(arriving.data, arriving.last)),
            write.we.eq(arriving.valid),
        ]
        is_lost = (arriving.error != 0) | (following == self.taken) | (count == HEADER_WORDS + RECORD_WORDS)
        self.sync += If(
            arriving.valid & arriving.ready,
            count.eq(count + 1),
            ended.eq(arriving.last),
            If(is_lost, spoiled.eq(1)).Else(self.filled.eq(following)),
            # Each section of a record begins with an address.
            If(count == HEADER_WORDS - 1, announced.eq(HEADER_WORDS + _section(writes) + _section(reads))),
        )
        port, address = Signal.like(arriving.src_port), Signal.like(arriving.ip_address)
        self.sync += If(arriving.valid, port.eq(arriving.src_port), address.eq(arriving.ip_address))
        self.sync += If(
            ended,
            Cat(ended, spoiled, count, announced).eq(0),
            If(
                ~spoiled & (count == announced),
                self.checked.eq(self.filled),
                self.host_port.eq(port),
                self.source.ip_address.eq(address),
            ).Else(self.filled.eq(self.checked)),
        )

    def _give(self, read: Any) -> None:
        # A block RAM's data comes late in the cycle, so it goes straight into a register.
        self.buffer = buffer = stream.Buffer([("data", 32)])
        fetched, source = buffer.sink, self.source
        self.comb += [
            read.adr.eq(self.taken),
            read.re.eq((self.taken != self.checked) & (~fetched.valid | fetched.ready)),
            Cat(fetched.data, fetched.last).eq(read.dat_r),
            buffer.source.connect(source),
            source.last_be.eq(source.last << 3),
            # Only the answer to a probe, which is all header, takes its length from the request.
            source.length.eq(4 * HEADER_WORDS),
        ]
        self.sync += If(read.re, fetched.valid.eq(1), self.taken.eq(self.taken + 1)).Elif(
            fetched.ready, fetched.valid.eq(0)
        )


def _section(count: Any) -> Any:
    return Mux(count != 0, count + 1, 0)
