"""A controller for a 16-bit SDR SDRAM."""

from __future__ import annotations

import enum
import math
from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.hdl.boards.chip import Sdram
from accel.hdl.parts import delayed, flag_pipeline, registered

CAS_LATENCY = 3
BURST = 2
MODE = (CAS_LATENCY << 4) | (BURST.bit_length() - 1)
"""The mode register: the latency in bits 4 to 6, and the logarithm of the burst's length in bits 0 to 2."""
ALL_BANKS = 1 << 10
"""Address bit 10 makes a precharge close every bank."""
BANKS = 4
FIRST_REFRESHES = 8

READ_DELAY = CAS_LATENCY + BURST + 3
"""From a read's issue to its word: the chip's share, and two registers each way less the clock's lead."""

TAG = data.StructLayout({"host": 1, "last": 1})


class Command(enum.IntEnum):
    """Which of RAS, CAS and WE are asserted, from bit 0 up."""

    NONE = 0b000
    ACTIVATE = 0b001
    READ = 0b010
    REFRESH = 0b011
    PRECHARGE = 0b101
    WRITE = 0b110
    LOAD_MODE = 0b111


def word_signature(word_bits: int) -> wiring.Signature:
    """Accesses to 32-bit words, done in order. A read is answered with its `tag`, and cannot be held up."""
    request = data.StructLayout({"word": word_bits, "write": 1, "data": 32, "strobes": 4, "tag": TAG})
    answer = data.StructLayout({"data": 32, "tag": TAG})
    return wiring.Signature(
        {
            "requests": Out(stream.Signature(request)),
            "answers": In(stream.Signature(answer, always_ready=True)),
        }
    )


class _Timer:
    """Keeps commands apart. It is a shift register, so that `expired` comes straight from a flip-flop."""

    def __init__(self, m: Module, name: str, longest: int) -> None:
        self._m, self._bits = m, Signal(longest, name=name)
        self.expired = ~self._bits[0]
        m.d.sync += self._bits.eq(self._bits >> 1)

    def hold(self, cycles: int) -> None:
        self._m.d.sync += self._bits.eq(self._bits >> 1 | ((1 << (cycles - 1)) - 1))


class Controller(wiring.Component):
    """Moves a word every two cycles, which fills the data bus. Rows stay open until a miss or a refresh.

    From the low bits up, an address is column, bank and row. Each of the `pins` needs one more register.

    Ports:
        port: Requests, and each read's answer `READ_DELAY` cycles after it is taken.
        pins: The chip's signals, active high.
    """

    def __init__(self, chip: Sdram, *, clock_mhz: float) -> None:
        self.chip, self.period = chip, 1000 / clock_mhz
        pins = {
            "command": Out(Command),
            "bank": Out(2),
            "address": Out(chip.row_bits),
            "mask": Out(2),
            "drive": Out(1),
            "written": Out(16),
            "read": In(16),
        }
        super().__init__({"port": In(word_signature(chip.word_bits)), "pins": Out(wiring.Signature(pins))})

    def _cycles(self, nanoseconds: float) -> int:
        return max(1, math.ceil(nanoseconds / self.period))

    def elaborate(self, platform: Any) -> Module:
        m, chip, pins = Module(), self.chip, self.pins
        requests = self.port.requests
        fields = {"column": chip.column_bits - 1, "bank": 2, "row": chip.row_bits}
        at, writing = data.StructLayout(fields)(requests.payload.word), requests.payload.write
        rows, opened = Signal(data.ArrayLayout(chip.row_bits, BANKS), reset_less=True), Signal(BANKS)
        hit, in_use, configured = Signal(), Signal(), Signal()
        owed, refreshing = self._refreshes(m)

        # A row stays open long enough that tRC and tRRD hold whichever bank comes next.
        row_cycles = max(self._cycles(chip.t_ras), self._cycles(chip.t_rc) - self._cycles(chip.t_rp))
        opening_cycles = max(self._cycles(chip.t_rcd), self._cycles(chip.t_rrd) - BURST)
        recovery_cycles = BURST - 1 + max(2, self._cycles(chip.t_wr))
        turn_cycles = CAS_LATENCY + BURST + 1
        anything = _Timer(m, "anything", self._cycles(max(chip.t_rfc, chip.t_rp, chip.t_rcd, chip.t_rrd)))
        closing = _Timer(m, "closing", max(row_cycles, recovery_cycles))
        turning = _Timer(m, "turning", turn_cycles)

        def issue(command: Command, address: Any, cycles: int = 1) -> None:
            m.d.sync += [pins.command.eq(command), pins.address.eq(address)]
            anything.hold(cycles)

        m.d.sync += [pins.command.eq(Command.NONE), pins.bank.eq(at.bank)]
        with m.If(anything.expired), m.FSM():
            with m.State("look"):
                m.d.sync += in_use.eq(opened.bit_select(at.bank, 1))
                m.d.sync += hit.eq(
                    Cat(opened[i] & (at.bank == i) & (rows[i] == at.row) for i in range(BANKS)).any()
                )
                with m.If(owed != 0):
                    m.next = "close all"
                with m.Elif(requests.valid & configured):
                    m.next = "act"
            with m.State("act"):
                with m.If(hit):
                    with m.If(turning.expired | ~writing):
                        m.d.comb += requests.ready.eq(1)
                        with m.If(writing):
                            issue(Command.WRITE, at.column * BURST)
                            closing.hold(recovery_cycles)
                        with m.Else():
                            issue(Command.READ, at.column * BURST)
                            turning.hold(turn_cycles)
                        m.next = "look"
                with m.Elif(~in_use):
                    issue(Command.ACTIVATE, at.row, opening_cycles)
                    closing.hold(row_cycles)
                    m.d.sync += hit.eq(1)
                    for bank in range(BANKS):
                        with m.If(at.bank == bank):
                            m.d.sync += [rows[bank].eq(at.row), opened[bank].eq(1)]
                with m.Elif(closing.expired):
                    issue(Command.PRECHARGE, 0, self._cycles(chip.t_rp))
                    m.d.sync += in_use.eq(0)
            with m.State("close all"), m.If(closing.expired):
                issue(Command.PRECHARGE, ALL_BANKS, self._cycles(chip.t_rp))
                m.d.sync += opened.eq(0)
                m.next = "refresh"
            with m.State("refresh"):
                with m.If(owed != 0):
                    issue(Command.REFRESH, 0, self._cycles(chip.t_rfc))
                    m.d.comb += refreshing.eq(1)
                with m.Else():
                    with m.If(~configured):
                        issue(Command.LOAD_MODE, MODE, 2)
                        m.d.sync += [pins.bank.eq(0), configured.eq(1)]
                    m.next = "look"
        self._move(m, requests.ready & writing, requests.ready & ~writing, configured)
        return m

    def _refreshes(self, m: Module) -> tuple[Signal, Signal]:
        """How many refreshes are owed, none during power-up, and the pulse that pays one."""
        # One cycle less each time makes up for a refresh that has to wait its turn.
        interval = int(self.chip.t_ref / (1 << self.chip.row_bits) / self.period) - 1
        power_up = self._cycles(self.chip.t_power_up)
        timer, due, powered = Signal(range(max(power_up, interval) + 1), init=power_up), Signal(), Signal()
        owed, paid = Signal(range(FIRST_REFRESHES + 2)), Signal()
        m.d.sync += [timer.eq(timer - 1), due.eq(timer == 1), owed.eq(owed + due - paid)]
        with m.If(due):
            m.d.sync += [timer.eq(interval - 1), powered.eq(1)]
            with m.If(~powered):
                m.d.sync += owed.eq(FIRST_REFRESHES)
        return owed, paid

    def _move(self, m: Module, writing: Any, reading: Any, configured: Signal) -> None:
        pins, request, answers = self.pins, self.port.requests.payload, self.port.answers
        upper, upper_mask = (
            registered(m, request.data[16:], "upper"),
            registered(m, ~request.strobes[2:], "upper_mask"),
        )
        second = flag_pipeline(m, writing, 1, "writing")[1]
        m.d.sync += [pins.drive.eq(writing | second), pins.written.eq(request.data[:16])]
        m.d.sync += pins.mask.eq((~request.strobes[:2] & writing.replicate(2)) | (~configured).replicate(2))
        with m.If(second):
            m.d.sync += [pins.written.eq(upper), pins.mask.eq(upper_mask)]

        high = registered(m, pins.read, "high")
        m.d.comb += [
            answers.valid.eq(flag_pipeline(m, reading, READ_DELAY, "reading")[-1]),
            answers.payload.data.eq(Cat(registered(m, high, "low"), high)),
            answers.payload.tag.eq(delayed(m, request.tag.as_value(), READ_DELAY, "tag")),
        ]
