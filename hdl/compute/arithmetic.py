"""A lane's arithmetic unit, in which the built-in primitives share one adder.

For all but `add`, the second operand is inverted, so that the adder subtracts and its sign compares.
The other results are then the first operand, the second, or the bits that they share.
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
        d: The second operand, unless `feedback` makes that the result of the cycle before.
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
        other = Mux(registered(m, self.feedback, "feeds_back"), self.result, registered(m, self.d, "d"))
        other = named(m, other ^ carry.replicate(VALUE_BITS), "other", VALUE)
        chosen = {
            each: registered(m, self.primitive == place, f"is_{each.name}") & self.combine
            for place, each in enumerate(self.primitives)
        }
        # A 1 in the place below the lowest carries in, which completes the negation.
        total = named(m, (Cat(1, value).as_signed() + Cat(carry, other).as_signed())[1:], "total")
        less = total[-1]

        def when(primitive: p.Primitive, condition: Any) -> Any:
            return chosen[primitive] & condition

        takes_second = when(p.MIN, ~less) | when(p.MAX, less) | when(p.SELECT, ~self.condition)
        first = named(m, Mux(chosen[p.ADD], total, value), "first", VALUE)
        second = named(m, takes_second | chosen[p.AND], "keeps_second")
        bits = Mux(second, Mux(chosen[p.AND], first & ~other, ~other), first)
        m.d.sync += result.eq(Mux(chosen[p.LESS], less, bits))
        for each in self.primitives[len(ALU) :]:
            assert each.amaranth is not None
            with m.If(chosen[each]):
                m.d.sync += result.eq(each.amaranth(value, other, self.condition))
        return m
