"""The lane unit: it drains the array, and runs maps and reductions."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from accel.engine.commands import (
    LANE_DELAY,
    LANE_SPACING,
    LANE_STREAMS,
    PHASED,
    SUM_READ_DELAY,
    Memory,
    Source,
    Unit,
    capacity,
    lane_delay,
)
from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT, Buffer, fill, write_signature
from accel.hdl.compute import lane as datapath
from accel.hdl.compute.array import array_type, next_cell
from accel.hdl.compute.lane import Lane
from accel.hdl.compute.matrix import cell_delay, drain_signature
from accel.hdl.compute.memories import Sums, Tables
from accel.hdl.compute.socket import Sockets
from accel.hdl.parts import delayed, flag_pipeline, kept, named, registered, rotated
from accel.hdl.sequencer import Sequencer
from accel.hdl.unit import UnitComponent


def source_stage(config: EngineConfig) -> int:
    """Stages count from the cycle that issues an element. Its operands reach the lanes at this one."""
    return cell_delay(config) + array_type(config).read_delay


class Lanes(UnitComponent):
    """A vector of `lanes` elements a cycle, written `lane_delay` cycles after it is issued.

    Commands follow each other through the pipeline with no gap. Their settings travel beside the first
    element, in hops of `LANE_SPACING` stages, so commands must start at least that far apart.

    It works in each cycle that issues a vector or waits for a user's unit, and is done with a command's last
    write.

    Ports:
        drain: The array's finished tile.
        results: Writes into the store unit's output memory.
        saturated: How many elements the clamp counted in a cycle.
    """

    unit = Unit.LANES

    def __init__(self, config: EngineConfig) -> None:
        ports = {
            "drain": Out(drain_signature(config)),
            "results": Out(write_signature((config.out_words - 1).bit_length())).array(config.lanes),
            "saturated": Out(range(config.lanes + 1)),
        }
        super().__init__(config, ports)
        self.source_stage = source_stage(config)
        self.delay = self.source_stage + Lane.delay
        if (self.delay, Sums.delay + Lane.delay) != (lane_delay(config), LANE_DELAY - SUM_READ_DELAY):
            raise RuntimeError("the lanes' pipeline does not have the delays that the compiler plans for")
        self.sequencer = Sequencer(
            self.descriptor, streams=(*LANE_STREAMS, "out"), queue_words=config.queue_words
        )
        self.sockets = Sockets(config.units, config.lanes, self.source_stage) if config.units else None

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.sequencer = self.sequencer
        wiring.connect(m, wiring.flipped(self.words), self.sequencer.words)
        self._issue(m)
        lanes = [Lane(self.config) for _ in range(self.config.lanes)]
        stage = self.source_stage + datapath.FEEDBACK_STAGE
        reduces = self._setting(m, "reduce", stage - 1)
        feedback = registered(m, reduces & ~self._opening[stage - 1], "feedback")
        opens = delayed(m, reduces & self._opening[stage - 1], 1, "opens")
        combine = registered(m, self._setting(m, "arithmetic", stage) & ~opens, "combine")
        for index, lane in enumerate(lanes):
            m.submodules[f"lane{index}"] = lane
            m.d.comb += [
                lane.array.eq(self.drain.sums[index]),
                lane.feedback.eq(feedback),
                lane.combine.eq(combine),
            ]
        for stage, names in datapath.STAGES.items():
            for name in names:
                value = self._setting(m, name, self.source_stage + stage)
                m.d.comb += [getattr(lane.settings, name).eq(value) for lane in lanes]
        self._operands(m, lanes)
        self._sums(m, lanes)
        self._tables(m, lanes)
        self._results(m, lanes)
        if self.sockets is not None:
            self._own_units(m, lanes, self.sockets)
        return m

    def _issue(self, m: Module) -> None:
        sequencer, now, waiting = self.sequencer, self.sequencer.now, self.sequencer.next
        fresh, opening = Signal(), Signal(init=1)
        group_ends = sequencer.group_ending
        drains = waiting.a == Source.ARRAY
        if self.sockets is not None:
            drains &= waiting.unit == 0
        with m.If(sequencer.starting):
            from_array = registered(m, drains, "from_array")
        issues = sequencer.active & (~from_array | self.drain.full)
        if self.sockets is not None:
            issues &= self.sockets.ready
        m.d.comb += sequencer.advance.eq(kept(m, issues, "issue"))
        m.d.comb += self.drain.release.eq(
            kept(m, sequencer.active & from_array & self.drain.full & group_ends, "last_cell")
        )
        with m.If(sequencer.advance):
            m.d.sync += [fresh.eq(0), opening.eq(group_ends)]
        with m.If(sequencer.starting):
            m.d.sync += fresh.eq(1)

        self._valid = flag_pipeline(m, sequencer.advance, self.delay, "valid")
        self._first = flag_pipeline(m, sequencer.advance & fresh, self.delay, "first")
        self._opening = flag_pipeline(m, opening, self.delay, "opening")
        self._writing = flag_pipeline(
            m, sequencer.advance & (group_ends | ~now.reduce), self.delay, "writing"
        )
        last = flag_pipeline(m, sequencer.advance & sequencer.ending, self.delay, "last")
        empty = ~sequencer.active & ~self._valid[1:].any()
        m.d.comb += [
            sequencer.clear.eq(
                self.has_waited(waiting)
                & ~(fresh | self._first[1 : LANE_SPACING - 2].any())
                & (empty | ~waiting.fence)
            ),
            self.working.eq(sequencer.advance),
            self.done.eq(last[-1]),
        ]

        cell = Signal.like(self.drain.cell, reset_less=True)
        stage = cell_delay(self.config)
        draining = flag_pipeline(m, sequencer.advance & from_array, stage, "draining")
        with m.If(self._opening[stage - 1]):
            m.d.sync += cell.eq(0)
        with m.Elif(self._valid[stage - 1]):
            m.d.sync += cell.eq(next_cell(self.config, cell))
        m.d.comb += [self.drain.cell.eq(cell), self.drain.take.eq(draining[-1])]

    def _own_units(self, m: Module, lanes: list[Lane], sockets: Sockets) -> None:
        """They are fed what the lanes read from `X`, and their results stand in for the array's."""
        m.submodules.units = sockets
        sequencer, now, stage = self.sequencer, self.sequencer.now, self.source_stage
        m.d.comb += [
            sockets.unit.eq(now.unit),
            sockets.collects.eq(now.a == Source.ARRAY),
            sockets.issues.eq(sequencer.advance),
            sockets.setting.eq(self._setting(m, "d_fixed", stage)),
            sockets.last.eq(delayed(m, sequencer.ending & now.feed_ends, stage, "feed_ends")),
        ]
        m.d.comb += [element.eq(lane.x) for element, lane in zip(sockets.elements, lanes)]
        with m.If(sockets.collected):
            m.d.comb += [lane.array.eq(result) for lane, result in zip(lanes, sockets.results)]
        with m.If(sequencer.active & (now.unit != 0)):
            m.d.comb += self.working.eq(1)

    def _setting(self, m: Module, name: str, stage: int) -> Any:
        """A field of the command whose element is at `stage`."""
        value, reached = getattr(self.sequencer.now, name), 0
        while reached < stage:
            reached = min(reached + LANE_SPACING, stage)
            with m.If(self._first[reached - 1]):
                value = registered(m, value, f"{name}_at{reached}")
        return value

    def _row(self, m: Module, name: str, stage: int, moves: Signal) -> Signal:
        """A row of the sums, which are always read and written in order."""
        start = self._setting(m, name, stage - 1)
        row = Signal(len(start), name=f"{name}_row", reset_less=True)
        with m.If(self._first[stage - 1]):
            m.d.sync += row.eq(start)
        with m.Elif(moves[stage]):
            m.d.sync += row.eq(row + 1)
        return row

    def _operands(self, m: Module, lanes: list[Lane]) -> None:
        config, early = self.config, self.source_stage - Buffer.delay
        for name, memory in LANE_STREAMS.items():
            is_mask = memory is Memory.MASK
            m.submodules[name] = buffer = Buffer(
                words=capacity(config, memory),
                banks=config.lanes,
                slots=config.port_elements,
                shape=1 if is_mask else ELEMENT,
                phased=memory in PHASED,
                broadcast=not is_mask,
                aligned=is_mask,
            )
            fill(m, buffer.write, getattr(self, name))
            m.d.comb += buffer.address.eq(delayed(m, getattr(self.sequencer.at, name), early, name))
            if memory in PHASED:
                m.d.comb += buffer.phase_pitch.eq(self._setting(m, f"{name}_phase", early))
            if is_mask:
                self._count(m, lanes, Cat(buffer.data))
            else:
                m.d.comb += buffer.same.eq(self._setting(m, f"{name}_same", early))
                m.d.comb += [getattr(lane, name).eq(value) for lane, value in zip(lanes, buffer.data)]

    def _count(self, m: Module, lanes: list[Lane], mask: Any) -> None:
        counted = mask | (~self._setting(m, "masked", self.source_stage)).replicate(len(lanes))
        counted = delayed(
            m, counted & self._valid[self.source_stage].replicate(len(lanes)), datapath.TABLE_STAGE, "counted"
        )
        with m.If(self._valid[self.source_stage + datapath.TABLE_STAGE]):
            m.d.sync += self.saturated.eq(sum(lane.saturated & bit for lane, bit in zip(lanes, counted)))
        with m.Else():
            m.d.sync += self.saturated.eq(0)

    def _sums(self, m: Module, lanes: list[Lane]) -> None:
        written = self._row(m, "sum", self.delay, self._writing)
        for half in range(2):
            row = self._row(m, f"sum{half}", self.source_stage - Sums.delay, self._valid)
            enable = named(
                m, self._writing[-1] & self._setting(m, f"to_sum{half}", self.delay), f"write{half}"
            )
            for index, lane in enumerate(lanes):
                m.submodules[f"sums{half}_{index}"] = sums = Sums(self.config)
                m.d.comb += [sums.write.enable.eq(enable), sums.write.address.eq(written)]
                m.d.comb += [sums.write.data.eq(lane.result), sums.row.eq(row), lane.sums[half].eq(sums.data)]

    def _tables(self, m: Module, lanes: list[Lane]) -> None:
        table = (
            self._setting(m, "table", self.source_stage + datapath.TABLE_STAGE)
            if self.config.tables > 1
            else 0
        )
        rounds, shift = (
            self._setting(m, name, self.source_stage + datapath.TABLE_STAGE + 1)
            for name in ("table_round", "table_shift")
        )
        half = registered(m, rounds << shift >> 1, "table_half")
        for index, lane in enumerate(lanes):
            m.d.comb += lane.table_half.eq(half)
            m.submodules[f"tables{index}"] = tables = Tables(self.config)
            fill(m, tables.write, self.table)
            m.d.comb += [tables.table.eq(table), tables.segment.eq(lane.segment)]
            m.d.comb += [port.eq(point) for port, point in zip(lane.points, tables.points)]

    def _results(self, m: Module, lanes: list[Lane]) -> None:
        """A vector goes to any address, so that rows narrower than the array can lie with no gaps."""
        lane_bits = (len(lanes) - 1).bit_length()
        address = delayed(m, self.sequencer.at.out, self.delay - 1, "out")
        first, row = registered(m, address[:lane_bits], "out_bank"), address[lane_bits:]
        rows = [registered(m, each, "out_row", len(row)) for each in (row, row + 1)]
        back = registered(m, -address[:lane_bits], "out_turn", lane_bits)
        values = rotated(m, [lane.result[:16] for lane in lanes], [back] * len(lanes), "result")
        enable = named(m, self._writing[-1] & self._setting(m, "to_out", self.delay), "write_out")
        for index, (slot, value) in enumerate(zip(self.results, values)):
            m.d.comb += [
                slot.enable.eq(enable),
                slot.address.eq(Mux(first > index, rows[1], rows[0]) << lane_bits | index),
                slot.data.eq(value),
            ]
