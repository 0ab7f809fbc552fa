"""The whole design of an ECP5 board, from pin to pin."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import ClockDomain, ClockSignal, Elaboratable, Module, ResetSignal, Signal
from amaranth.lib import cdc, io, wiring

from accel.hdl.boards.arbiter import Arbiter
from accel.hdl.boards.board import Board
from accel.hdl.boards.link.bridge import Bridge
from accel.hdl.boards.pll import pll_for
from accel.hdl.boards.sdram import Controller
from accel.hdl.engine import Engine

TOP = "accel"


class Top(Elaboratable):
    """The design is in reset until the PLL has locked. The first LED shows that the engine is busy."""

    def __init__(self, board: Board) -> None:
        self.board = board

    def elaborate(self, platform: Any) -> Module:
        m, board = Module(), self.board
        self._clocks(m, platform)
        m.submodules.engine = engine = Engine(board.engine_to_build())
        m.submodules.bridge = bridge = Bridge(divisor=board.divisor, word_bits=board.sdram.word_bits)
        m.submodules.arbiter = arbiter = Arbiter(word_bits=board.sdram.word_bits)
        m.submodules.controller = controller = Controller(board.sdram, clock_mhz=board.clock_mhz)
        wiring.connect(m, bridge.registers, engine.s_axi)
        wiring.connect(m, bridge.memory, arbiter.host)
        wiring.connect(m, engine.m_axi, arbiter.bus)
        wiring.connect(m, arbiter.memory, controller.port)

        uart = platform.request("uart", 0, dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.submodules.led = led = io.Buffer("o", platform.request("led", 0, dir="-"))
        m.d.comb += [bridge.rx.eq(rx.i), tx.o.eq(bridge.tx), led.o.eq(engine.trace.busy)]
        self._sdram_pins(m, platform.request("sdram", 0, dir="-"), controller.pins)
        if ("esp32", 0) in platform.resources:
            self._hold_esp32(m, platform.request("esp32", 0, dir="-"))
        return m

    def _clocks(self, m: Module, platform: Any) -> None:
        m.domains.sync = ClockDomain()
        m.domains.sdram = ClockDomain(reset_less=True)
        m.submodules.oscillator = oscillator = io.Buffer("i", platform.request(platform.default_clk, dir="-"))
        pll, locked = pll_for(platform.default_clk_frequency / 1e6, self.board.clock_mhz), Signal()
        m.submodules.pll = pll.instance(oscillator.i, ClockSignal(), ClockSignal("sdram"), locked)
        m.submodules.reset = cdc.FFSynchronizer(~locked, ResetSignal(), init=1, stages=3)

    def _hold_esp32(self, m: Module, esp32: Any) -> None:
        """With its GPIO 0 low, the stock firmware of a ULX3S's ESP32 loads its own bitstream over this one.

        That pin is L2 up to version 3.0 of the board. On 3.1 it is F1, which the platform knows as `en`.
        """
        for name in ("gpio0", "en"):
            if hasattr(esp32, name):
                m.submodules[f"esp32_{name}"] = buffer = io.Buffer("o", getattr(esp32, name))
                m.d.comb += buffer.o.eq(1)

    def _sdram_pins(self, m: Module, chip: Any, pins: Any) -> None:
        """Every pin has its register in the I/O cell, so its timing does not depend on placement."""
        m.submodules.sdram_clock = clock = io.DDRBuffer("o", chip.clk, o_domain="sdram")
        m.submodules.sdram_data = data = io.FFBuffer("io", chip.dq)
        m.d.comb += [clock.o.eq(0b01), data.o.eq(pins.written), data.oe.eq(pins.drive), pins.read.eq(data.i)]
        outputs = dict(zip(("ras", "cas", "we"), pins.command))
        outputs |= {"ba": pins.bank, "a": pins.address, "dqm": pins.mask, "cs": 1, "clk_en": ~ResetSignal()}
        for name, value in outputs.items():
            m.submodules[f"sdram_{name}"] = buffer = io.FFBuffer("o", getattr(chip, name))
            m.d.comb += buffer.o.eq(value)


def prepare(board: Board, **options: Any) -> Any:
    """Amaranth's plan for the design: its files and the tools' commands. `options` are the platform's."""
    platform = board.open_platform()
    # A clock that cannot be made is refused before anything is elaborated.
    pll_for(platform.default_clk_frequency / 1e6, board.clock_mhz)
    return platform.prepare(Top(board), TOP, emit_src=False, **options)
