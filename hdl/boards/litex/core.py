"""The engine as a LiteX core, and what a board's system needs to serve it."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from litedram.frontend.axi import LiteDRAMAXI2Native
from liteeth.frontend import etherbone
from litex.gen import LiteXModule
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect import axi, stream, wishbone
from litex.soc.interconnect.csr import CSRStorage
from litex.soc.interconnect.csr_eventmanager import EventManager, EventSourceLevel
from migen import Array, Cat, ClockSignal, If, Instance, ResetSignal, Signal

from accel.engine.config import EngineConfig
from accel.engine.registers import BASE_ALIGNMENT
from accel.hdl.boards.litex.gate import Gate
from accel.hdl.boards.litex.protocol import RECORD_WORDS, REGISTERS_ADDRESS, SYSTEM_ADDRESS, System
from accel.hdl.boards.litex.widener import Widener
from accel.hdl.export.core import bus_pins
from accel.hdl.verilog import TOP

READ_WORDS = 32
"""Reads that LiteDRAM's front end keeps under way, which covers the latency of DDR3."""


class EngineCore(LiteXModule):
    """The module that `accel verilog` writes, with LiteX's buses: `memory` is AXI4, `registers` AXI4-Lite."""

    def __init__(self, config: EngineConfig) -> None:
        self.memory = axi.AXIInterface(data_width=config.port_bits)
        self.registers = axi.AXILiteInterface()
        self.ev = EventManager()
        self.ev.done = EventSourceLevel(name="done")
        self.ev.finalize()

        own, reset = axi.AXIInterface(data_width=config.port_bits), Signal()
        self.sync += reset.eq(ResetSignal())
        for name in ("aw", "w", "ar", "b", "r"):
            # Registers in both directions keep the engine's timing apart from the memory controller's.
            ends = [getattr(bus, name) for bus in (own, self.memory)]
            source, sink = reversed(ends) if name in ("b", "r") else ends
            buffer = stream.Buffer(source.description, pipe_ready=True)
            self.submodules += buffer
            self.comb += [source.connect(buffer.sink), buffer.source.connect(sink)]

        ports = {"i_aclk": ClockSignal(), "i_aresetn": ~(reset | ResetSignal())}
        for (name, pins), bus in zip(bus_pins(config).items(), (own, self.registers)):
            for pin in pins:
                channel = pin.role[:2] if pin.role.startswith("a") else pin.role[0]
                signal = getattr(getattr(bus, channel), pin.role.removeprefix(channel), Signal(pin.width))
                ports[f"{'o' if pin.is_output else 'i'}_{name}_{pin.role}"] = signal[: pin.width]
        self.specials += Instance(TOP, o_interrupt=self.ev.done.trigger, **ports)


class _DramStatus(LiteXModule):
    """The BIOS fills these in if the system has them under the name `ddrctrl`."""

    def __init__(self) -> None:
        self.init_done, self.init_error = CSRStorage(name="init_done"), CSRStorage(name="init_error")


class _SystemWords(LiteXModule):
    def __init__(self, dram: _DramStatus, memory: range) -> None:
        self.bus = bus = wishbone.Interface()
        owner, index = Signal(32), bus.adr[: (len(System) - 1).bit_length()]
        words = {
            System.OWNER: owner,
            System.DRAM: Cat(dram.init_done.storage, dram.init_error.storage),
            System.MEMORY_ADDRESS: memory.start,
            System.MEMORY_BYTES: len(memory),
        }
        self.sync += [
            bus.ack.eq(bus.cyc & bus.stb & ~bus.ack),
            bus.dat_r.eq(Array(words[each] for each in System)[index]),
            If(bus.cyc & bus.stb & bus.we & (index == System.OWNER.value), owner.eq(bus.dat_w)),
        ]


def _mend(core: Any) -> None:
    """Two faults of LiteEth 2024.12, which a host with one short request at a time never meets."""
    # In a record that both writes and reads, it takes the reply's tag for the first address to read.
    receiver = core.record.receiver
    receiver.fsm.act("RECEIVE_BASE_RET_ADDR", receiver.fifo.source.ready.eq(1))
    # Its queues take a packet's header again in each cycle that the packet's last word has to wait.
    for queue in (receiver.fifo, core.record.sender.fifo, core.probe.fifo):
        ends = queue.sink.valid & queue.sink.last & queue.payload_fifo.sink.ready
        queue.comb += queue.param_fifo.sink.valid.eq(ends)


class WithEngine:
    """Put this before a board's `BaseSoC` among a class's bases, and call `add_engine` on the system."""

    def add_sdram(self: Any, *arguments: Any, **settings: Any) -> None:
        """The engine has a port of its own, so a cache on the bus's way to the DRAM would go stale."""
        super().add_sdram(*arguments, **settings | {"l2_cache_size": 0})  # type: ignore[misc]

    def add_etherbone(self: Any, *arguments: Any, **settings: Any) -> None:
        """The longest records, a `Gate` before them, and little logic on the Ethernet's fast clock."""
        plain = etherbone.LiteEthEtherbone

        def gated(udp: Any, number: int, **options: Any) -> Any:
            self.etherbone_gate = gate = Gate(udp.crossbar.get_port(number, dw=32))
            crossbar = SimpleNamespace(dw=32, get_port=lambda *_, **__: gate)
            return plain(SimpleNamespace(crossbar=crossbar), number, **options)

        settings |= {"data_width": 32, "buffer_depth": RECORD_WORDS}
        # LiteX has no other way to put something between the UDP port and Etherbone.
        with mock.patch.object(etherbone, "LiteEthEtherbone", gated):
            super().add_etherbone(*arguments, **settings)  # type: ignore[misc]
        _mend(self.etherbone)

    def add_engine(self: Any, config: EngineConfig, verilog: Path) -> None:
        """Hosts get the top of the DRAM for the engine. Programs for the processor begin at the bottom."""
        self.engine = engine = EngineCore(config)
        self.platform.add_source(str(verilog))
        if self.irq.enabled:
            self.irq.add("engine", use_loc_if_exists=True)

        dram, crossbar = self.bus.regions["main_ram"], self.sdram.crossbar
        bus = engine.memory
        if crossbar.controller.data_width > config.port_bits:
            bus = axi.AXIInterface(data_width=crossbar.controller.data_width)
            self.engine_widener = Widener(engine.memory, bus)
        port = crossbar.get_port(data_width=bus.data_width)
        self.engine_port = LiteDRAMAXI2Native(bus, port, r_buffer_depth=READ_WORDS, base_address=dram.origin)

        memory = range(dram.origin, dram.origin + dram.size)[-config.memory_bytes :]
        self.add_constant("ENGINE_MEMORY_BASE", memory.start)
        self.add_constant("ENGINE_MEMORY_SIZE", len(memory))
        self.ddrctrl = _DramStatus()
        self.engine_system = _SystemWords(self.ddrctrl, memory)
        for name, slave, origin in (
            ("engine_registers", engine.registers, REGISTERS_ADDRESS),
            ("engine_system", self.engine_system.bus, SYSTEM_ADDRESS),
        ):
            self.bus.add_slave(name, slave, SoCRegion(origin=origin, size=BASE_ALIGNMENT, cached=False))
