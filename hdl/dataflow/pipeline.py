"""A circuit as a pipeline between streams.

The whole pipeline moves or stands still together. A result that is not taken at once waits in a register of
its own, and the pipeline stops only when a second one is ready behind it. So it can take a beat in every
cycle, and its `enable` does not depend on the `ready` of what follows.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value, signed

from accel.dataflow.circuits.cells import needed_widths
from accel.dataflow.circuits.circuit import Circuit, Op, Wire
from accel.dataflow.network.nodes import width_of
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.memories import ram, rom
from accel.ir.format import VALUE_BITS


def shape_of(low: int, high: int) -> Shape:
    return Shape(width_of(low, high), signed=low < 0)


class Pipeline:
    """Adds a circuit to a module. It takes a beat, which is `fire`, whenever it can and `is_offered` is 1.

    `source` gives what a circuit cannot make itself: an INPUT's value, or a READ's word for an address.
    """

    def __init__(self, m: Module, circuit: Circuit, is_offered: Any) -> None:
        self._m, self._circuit = m, circuit
        self.enable, self.fire = Signal(name="enable"), Signal(name="fire")
        m.d.comb += self.fire.eq(is_offered & self.enable)
        self.loops = Loops(m, circuit.loops, self.fire)
        self._widths = needed_widths(circuit)
        self._copies: dict[Wire, list[Value]] = {}
        self._registers = 0
        self._valids = [self.fire, *(Signal(name=f"valid{stage + 1}") for stage in range(circuit.latency))]
        with m.If(self.enable):
            m.d.sync += [later.eq(earlier) for earlier, later in itertools.pairwise(self._valids)]

    def finish(self, source: Callable[..., Value], output: Any, fields: Sequence[Any]) -> Value:
        """Drive a stream with a field for each result. Returns the saturations in each cycle."""
        m, circuit, latency = self._m, self._circuit, self._circuit.latency
        for number, wire in enumerate(self._widths):
            if wire.op not in (Op.CONSTANT, Op.LEFT):
                args = [self._at(arg, wire.stage) for arg in wire.args]
                value = source(wire, *args) if wire.op in (Op.INPUT, Op.READ) else self._value(wire, args)
                self._copies[wire] = [self._named(wire, value, f"{wire.op.name.lower()}{number}")]
        is_ready = self._valids[-1] & (self._at(circuit.gives, latency) if circuit.gives else 1)
        is_held, offered = Signal(name="is_held"), {}
        m.d.comb += [output.valid.eq(is_held | is_ready), self.enable.eq(~(is_held & is_ready))]
        m.d.sync += is_held.eq(output.valid & ~output.ready)
        for number, wire in enumerate(dict.fromkeys(wire for lanes in circuit.results for wire in lanes)):
            result = self._at(wire, latency)
            held = Signal(result.shape(), name=f"held{number}", reset_less=True)
            offered[wire] = Mux(is_held, held, result)
            m.d.sync += held.eq(offered[wire])
        for field, lanes in zip(fields, circuit.results, strict=True):
            width = len(Value.cast(field)) // len(lanes)
            m.d.comb += Value.cast(field).eq(Cat(_resized(offered[wire], width) for wire in lanes))
        saturated = self._at(circuit.saturated, latency) if circuit.saturated else Const(0)
        return Mux(self.enable & self._valids[-1], saturated, 0)

    def _shape(self, wire: Wire) -> Shape:
        return Shape(self._widths[wire], signed=wire.low < 0)

    def _named(self, wire: Wire, value: Value, name: str) -> Value:
        """Wiring stays an expression. Logic gets a signal, so that it is built once."""
        if wire.op in (Op.FIELD, Op.INPUT, Op.READ, Op.ROM) or isinstance(value, Signal):
            bits = _resized(value, self._widths[wire])
            return bits.as_signed() if wire.low < 0 else bits
        signal = Signal(self._shape(wire), name=name)
        self._m.d.comb += signal.eq(value)
        return signal

    def _register(self, wire: Wire, value: Value) -> Signal:
        self._registers += 1
        register = Signal(self._shape(wire), name=f"register{self._registers}", reset_less=True)
        self._m.d.sync += register.eq(Mux(self.enable, value, register))
        return register

    def _at(self, wire: Wire, stage: int) -> Value:
        """A wire's value in a stage, through as many registers as that takes."""
        if wire.is_constant:
            return Const(wire.low)
        if wire.op is Op.LEFT:
            return self._at(wire.args[0], stage).shift_left(wire.detail)
        copies = self._copies[wire]
        while len(copies) <= stage - wire.ready:
            copies.append(self._register(wire, copies[-1]))
        return copies[stage - wire.ready]

    def _value(self, wire: Wire, args: list[Value]) -> Value:
        match wire.op:
            case Op.WALK:
                return self.loops.walk(wire.detail, self._shape(wire))
            case Op.FIRST:
                return self.loops.are_first(wire.detail)
            case Op.LAST:
                return self.loops.are_last(wire.detail)
            case Op.FIELD:
                return args[0].shift_right(wire.detail)
            case Op.JOIN:
                return Cat(map(_resized, args, wire.detail))
            case Op.MULTIPLY:
                return self._register(wire, args[0] * args[1])
            case Op.CHOOSE:
                return _chosen(_resized(args[0], 2), args[1:])
            case Op.ROM:
                return self._rom(wire, args[0])
            case Op.ACCUMULATE:
                return self._accumulator(wire, *args)
            case Op.PRIMITIVE:
                operands = [_resized(arg, VALUE_BITS).as_signed() for arg in args]
                return wire.detail.amaranth(*[*operands, Const(0, signed(VALUE_BITS))][:2], Const(0))
        return _OPERATORS[wire.op](*args)

    def _rom(self, wire: Wire, address: Value) -> Value:
        self._m.submodules += (memory := rom(wire.detail))
        port = memory.read_port(domain="sync" if wire.detail.is_block else "comb")
        self._m.d.comb += port.addr.eq(address)
        if wire.detail.is_block:
            self._m.d.comb += port.en.eq(self.enable)
        return port.data

    def _accumulator(self, wire: Wire, term: Value, is_first: Value, start: Value) -> Value:
        m, length, shape = self._m, wire.detail.length, Shape(wire.bits, signed=wire.low < 0)
        takes = self.enable & self._valids[wire.stage]
        total, following = Signal(shape, name="total", reset_less=True), Signal(shape, name="next_total")
        before: Value = total
        if length > 1:
            m.submodules += (memory := ram(shape, length, self._circuit.technology.ram(wire.bits, length)))
            write, read, turn = memory.write_port(), memory.read_port(), Signal(range(length), name="turn")
            m.d.comb += [write.addr.eq(turn), write.data.eq(following), write.en.eq(takes)]
            m.d.comb += read.addr.eq(Mux(takes, Mux(turn == length - 1, 0, turn + 1), turn))
            m.d.sync += turn.eq(read.addr)
            before = read.data
        if wire.detail.adds:
            m.d.comb += following.eq(Mux(is_first, start, before) + term)
        else:
            m.d.comb += following.eq(Mux(is_first | (before < term), term, before))
        with m.If(takes):
            m.d.sync += total.eq(following)
        return total


_OPERATORS: dict[Op, Callable[[Value, Value], Value]] = {
    # Yosys turns adders in a row into full adders, which take more LUTs than carry chains. It does not see
    # through a spare low bit, and removes that later.
    Op.ADD: lambda first, second: (first.shift_left(1) + second.shift_left(1)).shift_right(1),
    Op.SUBTRACT: lambda first, second: (first.shift_left(1) - second.shift_left(1)).shift_right(1),
    Op.LESS: lambda first, second: first < second,
    Op.EQUAL: lambda first, second: first == second,
    Op.AND: lambda first, second: first & second,
}


def _resized(value: Value, width: int) -> Value:
    """The low bits of a value, which goes on upwards with its sign or with zeros."""
    if len(value) >= width:
        return value[:width]
    return Cat(value, (value[-1] if value.shape().signed else Const(0)).replicate(width - len(value)))


def _chosen(index: Value, options: Sequence[Value]) -> Value:
    pairs = [Mux(index[0], *options[start : start + 2][::-1]) for start in range(0, len(options) - 1, 2)]
    halves = [*pairs, *options[2 * len(pairs) :]]
    return Mux(index[1], halves[1], halves[0]) if len(halves) > 1 else halves[0]
