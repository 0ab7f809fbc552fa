"""Where a user's unit joins the lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.units import FEED_QUEUE, CustomUnit
from accel.hdl.parts import delayed, fires, flag_pipeline, queue, registered
from accel.ir.format import VALUE_BITS


class Socket(wiring.Component):
    """A unit's block between two queues. The lanes' pipeline never stalls, so they ask before they issue.

    Ports:
        has_room: Whether a vector may be fed.
        feed: Feeds one, which must be in `vector` after `delay` cycles.
        has_result: Whether a vector of results may be collected.
        collect: Takes one, which is in `results` after `delay` cycles.
    """

    def __init__(self, unit: CustomUnit, lanes: int, delay: int) -> None:
        self.unit, self.lanes, self.delay = unit, lanes, delay
        self.block = unit.block(lanes)
        super().__init__(
            {
                "has_room": Out(1, init=1),
                "feed": In(1),
                "vector": In(self.block.i.payload.shape()),
                "has_result": Out(1),
                "collect": In(1),
                "results": Out(self.block.o.payload.shape()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, block = Module(), self.block
        m.submodules.block = block

        fed, waiting = queue(m, "vectors", self.vector.shape(), FEED_QUEUE + 1)
        wiring.connect(m, waiting, block.i)
        m.d.comb += [
            fed.valid.eq(flag_pipeline(m, self.feed, self.delay, "fed")[-1]),
            fed.payload.eq(self.vector),
        ]
        under_way = Signal(range(FEED_QUEUE + 1))
        following = under_way + self.feed - registered(m, fires(block.i), "taken")
        m.d.sync += [under_way.eq(following), self.has_room.eq(following < FEED_QUEUE)]

        made, finished = queue(m, "results", self.results.shape(), self.unit.result_vectors(self.lanes) + 1)
        wiring.connect(m, block.o, wiring.flipped(made))
        m.d.comb += [
            self.has_result.eq(finished.valid),
            finished.ready.eq(self.collect),
            self.results.eq(delayed(m, finished.payload.as_value(), self.delay, "result")),
        ]
        return m


class Sockets(wiring.Component):
    """All of an engine's own units, as the lanes see them.

    Ports:
        unit: The running command's unit, counted from 1, or 0 if it has none.
        collects: Whether that command collects results. If not, it feeds.
        ready: Whether it may issue a vector.
        issues: Whether it does.
        elements: With `setting` and `last`, what is fed, `delay` cycles after it is issued.
        collected: Whether `results` holds a vector, as it does `delay` cycles after one is issued.
    """

    def __init__(self, units: Sequence[CustomUnit], lanes: int, delay: int) -> None:
        self.sockets, self.delay = [Socket(unit, lanes, delay) for unit in units], delay
        super().__init__(
            {
                "unit": In(range(len(units) + 1)),
                "collects": In(1),
                "ready": Out(1),
                "issues": In(1),
                "elements": In(signed(16)).array(lanes),
                "setting": In(VALUE_BITS),
                "last": In(1),
                "collected": Out(1),
                "results": Out(signed(VALUE_BITS)).array(lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.ready.eq(1)
        for number, socket in enumerate(self.sockets, 1):
            m.submodules[socket.unit.name] = socket
            with m.If(self.unit == number):
                m.d.comb += [
                    self.ready.eq(Mux(self.collects, socket.has_result, socket.has_room)),
                    socket.feed.eq(self.issues & ~self.collects),
                    socket.collect.eq(self.issues & self.collects),
                ]
            m.d.comb += [place.eq(element) for place, element in zip(socket.vector.data, self.elements)]
            m.d.comb += [socket.vector.setting.eq(self.setting), socket.vector.last.eq(self.last)]
            with m.If(flag_pipeline(m, socket.collect, self.delay, "collected")[-1]):
                m.d.comb += self.collected.eq(1)
                m.d.comb += [port.eq(result) for port, result in zip(self.results, socket.results)]
        return m
