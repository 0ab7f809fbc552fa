"""The AXI4-Lite registers, and the starting and stopping of runs."""

from __future__ import annotations

import dataclasses
from typing import Any

from amaranth.hdl import Cat, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import PAYLOAD_BITS, fingerprint
from accel.engine.config import EngineConfig
from accel.engine.registers import IDENTITY, REGISTERS, Action, Activity, Fault
from accel.hdl.transfer.axi import PAGE_BITS, lite_signature


class Registers(wiring.Component):
    """`running` holds from a start until the program has `ended` or there is a `fault`.

    The run is done, and `interrupt` rises, once the bus is `quiet` after that. Settings cannot be changed
    during a run. A write changes the bytes that it strobes.

    Ports:
        bus: AXI4-Lite. A read is answered a cycle after its address.
        base_page: With `pages` and `repeat`, the run's settings. A page is 4 KiB.
        busy: High from a start until the run is done.
        activity: The cycle counter to advance.
        saturated: What to add to the count of saturations.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "bus": In(lite_signature()),
                "interrupt": Out(1),
                "running": Out(1),
                "busy": Out(1),
                "base_page": Out(32 - PAGE_BITS),
                "pages": Out(config.address_bits - PAGE_BITS + 1),
                "repeat": Out(PAYLOAD_BITS, init=1),
                "ended": In(1),
                "fault": In(Fault),
                "quiet": In(1),
                "activity": In(Activity),
                "saturated": In(range(config.lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        action, fault = Signal(len(Action)), Signal(Fault)
        start, abort, acknowledge = action
        counters = {"saturations": self.saturated}
        counters |= {f"cycles_{each.name.lower()}": self.busy & (self.activity == each) for each in Activity}
        counts = {name: Signal(32, name=name, reset_less=True) for name in counters}
        m.d.sync += [counts[name].eq(counts[name] + increment) for name, increment in counters.items()]

        with m.If(acknowledge):
            m.d.sync += self.interrupt.eq(0)
        with m.If(self.running):
            with m.If(self.ended | abort | (self.fault != Fault.NONE)):
                m.d.sync += [self.running.eq(0), fault.eq(self.fault)]
            with m.If(abort):
                m.d.sync += fault.eq(Fault.ABORTED)
        with m.Elif(self.busy):
            with m.If(self.quiet):
                m.d.sync += [self.busy.eq(0), self.interrupt.eq(1)]
        with m.Elif(start):
            m.d.sync += [self.running.eq(1), self.busy.eq(1), self.interrupt.eq(0), fault.eq(Fault.NONE)]
        with m.If(ResetSignal(allow_reset_less=True) | (start & ~self.busy)):
            m.d.sync += [count.eq(0) for count in counts.values()]

        self._write(m, action)
        self._read(
            m,
            {
                "identity": IDENTITY,
                "fingerprint": fingerprint(self.config),
                "status": Cat(self.busy, self.interrupt),
                "fault": fault,
                "base": self.base_page << PAGE_BITS,
                "size": self.pages << PAGE_BITS,
                "repeat": self.repeat,
                **counts,
                **dataclasses.asdict(self.config),
            },
        )
        return m

    def _write(self, m: Module, action: Signal) -> None:
        bus = self.bus
        m.d.sync += [action.eq(0), bus.awready.eq(bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid)]
        m.d.comb += bus.wready.eq(bus.awready)
        with m.If(bus.awready):
            m.d.sync += bus.bvalid.eq(1)
        with m.Elif(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        lowest_bits = {
            "control": (action, 0),
            "base": (self.base_page, PAGE_BITS),
            "size": (self.pages, PAGE_BITS),
            "repeat": (self.repeat, 0),
        }
        with m.If(bus.awready), m.Switch(bus.awaddr[2:]):
            for name, (register, lowest) in lowest_bits.items():
                with m.Case(REGISTERS[name].offset // 4), m.If(~self.busy | (name == "control")):
                    for byte, strobe in enumerate(bus.wstrb):
                        low, high = (max(8 * each, lowest) for each in (byte, byte + 1))
                        with m.If(strobe):
                            m.d.sync += register[low - lowest : high - lowest].eq(bus.wdata[low:high])

    def _read(self, m: Module, values: dict[str, Any]) -> None:
        bus = self.bus
        m.d.comb += bus.arready.eq(~bus.rvalid)
        with m.If(bus.arvalid & bus.arready):
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(0)]
            with m.Switch(bus.araddr[2:]):
                for name, value in values.items():
                    with m.Case(REGISTERS[name].offset // 4):
                        m.d.sync += bus.rdata.eq(value)
        with m.Elif(bus.rready):
            m.d.sync += bus.rvalid.eq(0)
