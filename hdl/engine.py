"""The whole engine."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import LANE_STREAMS, Unit
from accel.engine.config import EngineConfig
from accel.engine.registers import Activity, Fault
from accel.hdl.buffer import fill
from accel.hdl.compute.lanes import Lanes
from accel.hdl.compute.matrix import Matrix
from accel.hdl.control.dispatch import Dispatcher
from accel.hdl.control.registers import Registers
from accel.hdl.transfer.axi import full_signature, lite_signature
from accel.hdl.transfer.load import Loader
from accel.hdl.transfer.port import Port
from accel.hdl.transfer.store import Storer

TRACE = wiring.Signature({"busy": Out(1), "activity": Out(Activity), "kernel_done": Out(1)})
"""What each cycle is charged to, for a simulation or a logic analyser. It may be left open."""


class Engine(wiring.Component):
    """An AXI4 manager for memory, AXI4-Lite registers and a level interrupt, all in the `sync` domain.

    The dispatcher and the four units are held in reset between runs, so no run sees another's state.

    Ports:
        m_axi: The memory that holds commands, operands and results.
        s_axi: The registers.
        interrupt: High from the end of a run until it is acknowledged, or another starts.
        trace: What each cycle is charged to, and a pulse as each kernel ends.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "m_axi": Out(full_signature(config.port_bits)),
                "s_axi": In(lite_signature()),
                "interrupt": Out(1),
                "trace": Out(TRACE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, config = Module(), self.config
        m.submodules.registers = registers = Registers(config)
        m.submodules.port = port = Port(config)
        dispatch, load, matrix, lanes, store = (
            kind(config) for kind in (Dispatcher, Loader, Matrix, Lanes, Storer)
        )
        units = {"load": load, "matrix": matrix, "lanes": lanes, "store": store}
        for name, block in (units | {"dispatch": dispatch}).items():
            m.submodules[name] = ResetInserter(~registers.running)(block)

        wiring.connect(m, wiring.flipped(self.s_axi), registers.bus)
        wiring.connect(m, port.bus, wiring.flipped(self.m_axi))
        wiring.connect(m, dispatch.fetch, port.fetch)
        wiring.connect(m, load.bus, port.load)
        wiring.connect(m, store.bus, port.store)
        wiring.connect(m, lanes.drain, matrix.drain)
        for name, unit in units.items():
            wiring.connect(m, getattr(dispatch.words, name), unit.words)
        for slots, name in ((matrix.a, "a"), (matrix.b, "b"), (store.index, "index")):
            fill(m, slots, getattr(load.writes, name))
        for name in (*LANE_STREAMS, "table"):
            fill(m, getattr(lanes, name), getattr(load.writes, name))
        fill(m, store.results, lanes.results)

        m.d.comb += [
            dispatch.done.eq(Cat(load.done, matrix.done, lanes.done, store.bus.completed.command)),
            *(
                count.eq(finished)
                for unit in (load, lanes)
                for count, finished in zip(unit.finished, dispatch.finished)
            ),
            matrix.loads_finished.eq(dispatch.finished[Unit.LOAD]),
            store.lanes_finished.eq(dispatch.finished[Unit.LANES]),
            dispatch.repeat.eq(registers.repeat),
            port.running.eq(registers.running),
            port.base_page.eq(registers.base_page),
            port.pages.eq(registers.pages),
            registers.ended.eq(dispatch.ended),
            registers.fault.eq(Mux(port.fault != Fault.NONE, port.fault, dispatch.fault)),
            registers.quiet.eq(port.quiet),
            registers.saturated.eq(lanes.saturated),
            registers.activity.eq(self.trace.activity),
            self.interrupt.eq(registers.interrupt),
            self.trace.busy.eq(registers.busy),
            self.trace.kernel_done.eq(store.bus.completed.kernel),
        ]
        m.d.sync += self.trace.activity.eq(Activity.CONTROL)
        causes = {
            Activity.ARRAY: matrix.multiplying,
            Activity.LANES: lanes.working,
            Activity.LOAD: load.busy,
            Activity.STORE: port.writing,
        }
        for activity, holds in reversed(causes.items()):
            with m.If(holds):
                m.d.sync += self.trace.activity.eq(activity)
        return m
