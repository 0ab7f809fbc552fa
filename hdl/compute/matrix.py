"""The matrix unit: it streams operands from `A` and `B` through the array."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Const, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import Unit
from accel.engine.config import EngineConfig
from accel.hdl.buffer import Buffer, fill
from accel.hdl.compute.array import array_type, cell_layout
from accel.hdl.parts import flag_pipeline, kept
from accel.hdl.sequencer import Sequencer
from accel.hdl.unit import UnitComponent


def cell_delay(config: EngineConfig) -> int:
    """Cycles from the lanes' decision to take a cell until they must name it."""
    return Buffer.delay + array_type(config).delay - 2


def drain_signature(config: EngineConfig) -> wiring.Signature:
    """The array as the lanes see it. `full` and `release` run `cell_delay` cycles ahead of `take`."""
    return wiring.Signature(
        {
            "full": In(1),
            "release": Out(1),
            "take": Out(1),
            "cell": Out(cell_layout(config)),
            "sums": In(signed(config.accumulator_bits)).array(config.lanes),
        }
    )


class Matrix(UnitComponent):
    """One outer product a cycle. A tile's last product waits until the lanes release the tile before it.

    Both sides decide at the start of pipelines of equal length, so neither pipeline ever stalls.

    A tile's sums are held `Buffer.delay + Array.delay` cycles after its last product is issued.

    It works in each cycle that issues a product, or pads an odd count of them, and is done a cycle later.

    Ports:
        drain: The finished tile, for the lanes.
    """

    unit = Unit.MATRIX

    def __init__(self, config: EngineConfig) -> None:
        super().__init__(config, {"drain": In(drain_signature(config))})

    def elaborate(self, platform: Any) -> Module:
        m, config, drain = Module(), self.config, self.drain
        m.submodules.sequencer = sequencer = Sequencer(
            self.descriptor, streams="ab", queue_words=config.queue_words
        )
        operand, slots = signed(config.operand_bits), config.port_elements
        m.submodules.a = a = Buffer(words=config.a_words, banks=config.a_banks, slots=slots, shape=operand)
        m.submodules.b = b = Buffer(
            words=config.b_words,
            banks=config.b_banks,
            slots=slots,
            shape=operand,
            phased=True,
            skipping=config.b_stride > 1,
        )
        m.submodules.array = array = array_type(config)(config)
        wiring.connect(m, wiring.flipped(self.words), sequencer.words)
        fill(m, [*a.write, *b.write], [*self.a, *self.b])

        tile_ends = sequencer.group_ending
        pause = self._pause(m, sequencer) if config.packing > 1 else Const(0)
        m.d.comb += [
            sequencer.clear.eq(self.has_waited(sequencer.next)),
            sequencer.advance.eq(
                kept(m, sequencer.active & ~pause & (~tile_ends | ~drain.full | drain.release), "multiply")
            ),
            a.address.eq(sequencer.at.a),
            b.address.eq(sequencer.at.b),
            b.phase_pitch.eq(sequencer.now.b_phase),
            b.skip.eq(getattr(sequencer.now, "b_skips", 0)),
            self.working.eq(sequencer.advance | pause),
        ]
        with m.If(sequencer.advance & tile_ends):
            m.d.sync += drain.full.eq(1)
        with m.Elif(drain.release):
            m.d.sync += drain.full.eq(0)
        m.d.sync += self.done.eq(sequencer.advance & sequencer.ending)

        m.d.comb += [
            array.valid.eq(flag_pipeline(m, sequencer.advance, Buffer.delay, "valid")[-1]),
            array.last.eq(flag_pipeline(m, tile_ends, Buffer.delay, "last")[-1]),
            array.take.eq(drain.take),
            array.cell.eq(drain.cell),
            *(port.eq(value) for port, value in [*zip(array.a, a.data), *zip(array.b, b.data)]),
            *(port.eq(value) for port, value in zip(drain.sums, array.sums)),
        ]
        return m

    def _pause(self, m: Module, sequencer: Sequencer) -> Any:
        """A packed array takes two cycles for a pair, so a tile's lone last product leaves it one more."""
        waiting, ended = Signal(), Signal()
        ends = waiting | sequencer.group_ending
        m.d.sync += ended.eq(sequencer.advance & ends)
        with m.If(sequencer.advance):
            m.d.sync += waiting.eq(~ends)
        return sequencer.active & sequencer.group_ending & ended
