"""The whole engine."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Mux, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import BY_ACTIVITY, UNITS, Unit
from accel.engine.config import EngineConfig
from accel.engine.registers import Activity, Fault
from accel.hdl.buffer import fill
from accel.hdl.compute.lanes import Lanes
from accel.hdl.compute.matrix import Matrix
from accel.hdl.control.dispatch import Dispatcher
from accel.hdl.control.registers import Registers
from accel.hdl.transfer.axi import full_signature, lite_signature
from accel.hdl.transfer.load import Loader
from accel.hdl.transfer.local import LocalMemory
from accel.hdl.transfer.port import Port
from accel.hdl.transfer.store import Storer

COMPONENTS = (Loader, Matrix, Lanes, Storer)
"""The hardware of each unit."""

TRACE = wiring.Signature({"busy": Out(1), "activity": Out(Activity), "kernel_done": Out(1)})
"""What each cycle is charged to, for a simulation or a logic analyser. It may be left open."""


class Engine(wiring.Component):
    """An AXI4 manager for memory, AXI4-Lite registers and a level interrupt, all in the `sync` domain.

    The dispatcher and the units are held in reset between runs, so no run sees another's state.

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
        dispatch = Dispatcher(config)
        units: dict[Unit, Any] = {kind.unit: kind(config) for kind in COMPONENTS}
        load, matrix, lanes, store = (
            units[each] for each in (Unit.LOAD, Unit.MATRIX, Unit.LANES, Unit.STORE)
        )
        blocks = {unit.name.lower(): block for unit, block in units.items()} | {"dispatch": dispatch}
        load_bus, store_bus = load.bus, store.bus
        if config.local_bytes:
            blocks["local"] = local = LocalMemory(config)
            wiring.connect(m, load.bus, local.load)
            wiring.connect(m, store.bus, local.store)
            m.d.comb += [local.loading.eq(load.local), local.storing.eq(store.local)]
            load_bus, store_bus = local.far_load, local.far_store
        for name, block in blocks.items():
            m.submodules[name] = ResetInserter(~registers.running)(block)

        self._join_units(m, dispatch, units)
        wiring.connect(m, wiring.flipped(self.s_axi), registers.bus)
        wiring.connect(m, port.bus, wiring.flipped(self.m_axi))
        wiring.connect(m, dispatch.fetch, port.fetch)
        wiring.connect(m, load_bus, port.load)
        wiring.connect(m, store_bus, port.store)
        wiring.connect(m, lanes.drain, matrix.drain)
        fill(m, store.results, lanes.results)
        m.d.comb += [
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
        return m

    def _join_units(self, m: Module, dispatch: Dispatcher, units: dict[Unit, Any]) -> None:
        """The ports that every unit has."""
        for unit, block in units.items():
            wiring.connect(m, getattr(dispatch.words, unit.name.lower()), block.words)
            m.d.comb += dispatch.done[unit].eq(block.done)
            m.d.comb += [port.eq(count) for port, count in zip(block.finished, dispatch.finished)]
            for name in (memory.name.lower() for memory in UNITS[unit].reads):
                fill(m, getattr(block, name), getattr(units[Unit.LOAD].writes, name))
        m.d.sync += self.trace.activity.eq(Activity.CONTROL)
        for unit in reversed(BY_ACTIVITY):
            with m.If(units[unit].working):
                m.d.sync += self.trace.activity.eq(UNITS[unit].activity)
