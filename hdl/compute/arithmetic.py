"""A lane's arithmetic unit, in which the built-in primitives share one adder.

For all but `add`, the second operand is inverted, so that the adder subtracts and its sign compares.
The other results are then the first operand, the second, or the bits that they share.

A reduction feeds each result back within one cycle, so that loop is kept short. Both of the adder's operands
come straight from registers, and its carry chain goes on for two more places to decide which one is taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.extensions import ALU
from accel.hdl.parts import named, registered
from accel.ir import primitives as p
from accel.ir.format import VALUE_BITS

VALUE = signed(VALUE_BITS)


class Arithmetic(wiring.Component):
    """`result` is the primitive of `value` and a second operand, a cycle later.

    Ports:
        primitive: A place in `primitives`. Like `d` and `feedback`, it comes a cycle before `value`.
        d: The second operand, unless `feedback` makes that the sum, least or greatest of the cycle before.
        condition: What `select` chooses by.
        combine: If low, the result is `value`.
    """

    def __init__(self, primitives: Sequence[p.Primitive]) -> None:
        self.primitives = primitives
        super().__init__(
            {
                "primitive": In(range(len(primitives))),
                "d": In(VALUE),
                "feedback": In(1),
                "value": In(VALUE),
                "condition": In(1),
                "combine": In(1),
                "result": Out(VALUE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, value, result = Module(), self.value, Signal(VALUE, reset_less=True)
        m.d.comb += self.result.eq(result)
        inverts = self.primitive.matches(*(place for place, each in enumerate(ALU) if each is not p.ADD))
        carry = registered(m, inverts, "inverted")
        other = Signal(VALUE, reset_less=True)
        chosen = {
            each: registered(m, self.primitive == place, f"is_{each.name}") & self.combine
            for place, each in enumerate(self.primitives)
        }
        compares = chosen[p.MIN] | chosen[p.MAX] | chosen[p.LESS]
        unless_carried = chosen[p.MAX] | chosen[p.LESS] | chosen[p.AND] | chosen[p.SELECT] & ~self.condition
        # A 1 in the place below the lowest carries in, which completes the negation. With the signs flipped,
        # a carry out means that `value` is not the lesser. Only a comparison passes it on to the last place.
        left = Cat(1, value[:-1], ~value[-1], compares, unless_carried)
        right = Cat(carry, other[:-1], ~other[-1])
        places = named(m, left + right, "places", len(left))
        total, takes_second = places[1 : 1 + VALUE_BITS], places[-1]

        first = named(m, Mux(chosen[p.ADD], total, value), "first", VALUE)
        bits = named(m, Mux(takes_second, Mux(chosen[p.AND], first & ~other, ~other), first), "bits", VALUE)
        m.d.sync += other.eq(Mux(self.feedback, bits, self.d) ^ inverts.replicate(VALUE_BITS))
        m.d.sync += result.eq(Mux(chosen[p.LESS], takes_second, bits))
        for each in self.primitives[len(ALU) :]:
            assert each.amaranth is not None
            with m.If(chosen[each]):
                m.d.sync += result.eq(each.amaranth(value, other, self.condition))
        return m
