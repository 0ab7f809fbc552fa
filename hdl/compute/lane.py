"""One lane's datapath.

It is a pipeline that never stalls. Stage 0 selects the operands, 1 adds `a` and `b`, 2 multiplies, 3 adds the
two products, 4 shifts, 5 rounds, 6 applies the primitive, 7 clamps, and 8 to 12 interpolate in the table. A
stage that a pass does not need lets the value through.
"""

from __future__ import annotations

import itertools
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import COEFFICIENT_BITS, FACTOR_BITS, Clamp, Source, Unit, descriptors
from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT
from accel.hdl.compute.arithmetic import VALUE, Arithmetic
from accel.hdl.parts import delay_line, delayed, either, named, registered, steered
from accel.ir.format import VALUE_BITS

Choice = tuple[tuple[Source, ...], Any]
"""The sources that give an operand this value."""

STAGES = {
    -1: ("a", "b", "m", "c", "n", "d", "s"),
    0: ("m_fixed", "c_fixed", "n_fixed", "d_fixed"),
    1: ("bit_length", "negate_m", "shift", "negate_s", "double_s"),
    5: ("round", "primitive"),
    7: ("clamp", "low", "high"),
    11: ("lookup",),
    12: ("table_shift",),
}
"""The stage at which the lane uses each field of its descriptor."""

FEEDBACK_STAGE = 5
TABLE_STAGE = 8
FINE_SHIFT_BITS = 1
"""The low bits of the shift's amount that are left to the stage that rounds, which has time to spare."""


class Lane(wiring.Component):
    """Finishes an element a cycle, `delay` cycles after its sources:

        table(clamp(primitive(shift((a + b) * m + c * n, s), d))) >> table_shift

    Each of `settings` must arrive at its stage in `STAGES`. At `FEEDBACK_STAGE`, `feedback` replaces d with
    the previous element's result; a cycle later, `combine` applies the primitive. At `TABLE_STAGE`,
    `saturated` says whether the clamp counted the element, and `segment` asks for the table's `points`.
    Those are due two cycles later with `table_half`, the term that rounds the table's shift.
    """

    delay = 13

    def __init__(self, config: EngineConfig) -> None:
        self.config, descriptor = config, descriptors(config)[Unit.LANES]
        fields = [descriptor.fields[name] for names in STAGES.values() for name in names]
        super().__init__(
            {
                "settings": In(wiring.Signature({f.name: Out(Shape(f.bits, f.signed)) for f in fields})),
                "table_half": In(15),
                "array": In(VALUE),
                "sums": In(VALUE).array(2),
                "x": In(ELEMENT),
                "y": In(ELEMENT),
                "z": In(ELEMENT),
                "feedback": In(1),
                "combine": In(1),
                "segment": Out(8),
                "points": In(ELEMENT).array(2),
                "saturated": Out(1),
                "result": Out(VALUE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, settings = Module(), self.settings
        a = self._operand(m, "a", VALUE, Source.ARRAY, self.array)
        b = self._operand(m, "b", VALUE)
        factor = self._operand(m, "m", signed(FACTOR_BITS), Source.FIXED, settings.m_fixed)
        c = self._operand(m, "c", ELEMENT, Source.FIXED, settings.c_fixed)
        n = self._operand(m, "n", signed(COEFFICIENT_BITS), Source.FIXED, settings.n_fixed)
        d = self._operand(m, "d", VALUE, Source.FIXED, settings.d_fixed)
        s = self._operand(m, "s", Shape(6))

        total = registered(m, Mux(settings.bit_length, _bit_length(m, a), a + b), "total", VALUE)
        s = Mux(settings.double_s, s << 1, s)
        amount = registered(m, _negated(s, settings.negate_s) + settings.shift, "amount", 6)
        factor = registered(m, _negated(factor, settings.negate_m), "factor", factor.shape())
        # The parts of a wide factor are unsigned, and a multiplier block's inputs are signed.
        part_bits = self.config.multiplier_bits - 1
        side = registered(m, _joined(_partial_products(m, n, c, part_bits, "side"), part_bits), "side", VALUE)
        lowest, *others = _partial_products(m, total, factor, part_bits, "main")
        # Two sums side by side and then one take less time than three in a row.
        halves = [named(m, lowest + side, "lower_sum", VALUE), _joined(others, part_bits)]
        linear = registered(m, _joined(halves, part_bits), "linear", VALUE)

        amount = delayed(m, amount, 2, "amount")
        fine, coarse = amount[:FINE_SHIFT_BITS], Cat(Const(0, FINE_SHIFT_BITS), amount[FINE_SHIFT_BITS:])
        # One extra low bit keeps the last bit shifted out, which decides the rounding.
        shifted = registered(m, (linear << 1) >> coarse, "shifted") >> registered(m, fine, "fine")
        rounded = registered(m, (shifted >> 1) + (shifted[0] & settings.round), "rounded", VALUE)
        m.submodules.arithmetic = arithmetic = Arithmetic(self.config.alu)
        m.d.comb += [
            arithmetic.primitive.eq(settings.primitive),
            arithmetic.d.eq(delay_line(m, d, FEEDBACK_STAGE - 1, "d")),
            arithmetic.feedback.eq(self.feedback),
            arithmetic.value.eq(rounded),
            arithmetic.condition.eq(delayed(m, c[0], 5, "condition")),
            arithmetic.combine.eq(self.combine),
        ]
        combined = arithmetic.result

        # What is clamped or looked up has 16 bits, so the others go round both stages.
        is_short = delayed(m, settings.clamp != Clamp.OFF, 4, "clamps") | settings.lookup
        short = self._table(m, self._clamp(m, combined))
        upper = registered(m, Mux(is_short, 0, delayed(m, combined[16:], 4, "upper")), "upper")
        upper = _filled(m, registered(m, is_short, "is_short") & short[-1], upper, "result_upper")
        m.d.comb += self.result.eq(Cat(registered(m, short, "result"), upper))
        return m

    def _operand(
        self, m: Module, name: str, shape: Shape, own: Source | None = None, own_value: Any = None
    ) -> Signal:
        """The value of the operand's source, or zero. Only this operand can read `own`.

        Each 16 bits are chosen apart, since fewer sources reach the higher ones, and a sign fills the rest.
        """
        source = getattr(self.settings, name)

        def among(*groups: tuple[Source, ...]) -> Signal:
            return registered(m, source.matches(*itertools.chain(*groups)), f"{name}_from")

        with_own: list[Choice] = [((own,), own_value)] if own is not None else []
        sums: list[Choice] = [((Source.SUM0,), self.sums[0]), ((Source.SUM1,), self.sums[1])]
        loaded: list[Choice] = [((Source.X,), self.x), ((Source.Y, Source.YZ), self.y), ((Source.Z,), self.z)]
        negative = either((among(names[:1]), value[-1]) for names, value in loaded)
        signs = [Const(0), negative, negative | among((Source.YZ,)) & self.z[-1]]
        reaching: list[list[Choice]] = [loaded, [((Source.YZ,), self.z)], []]
        pieces = []
        for low, halves, sign in zip(range(0, shape.width, 16), reaching, signs):
            width = min(16, shape.width - low)
            choices = [(names, value[low : low + width]) for names, value in sums + with_own]
            choices += [(names, value[:width]) for names, value in halves]
            pairs = zip(choices[::2], [*choices[1::2], choices[-1]])
            links = [(among(one[0], two[0]), one[1], two[1]) for one, two in pairs]
            chosen = steered(m, among(*(names for names, _ in choices[1::2])), links, f"{name}{low}")
            pieces.append(_filled(m, sign, chosen, f"{name}_bits{low}"))
        return named(m, Cat(pieces), f"operand_{name}", shape)

    def _clamp(self, m: Module, value: Signal) -> Signal:
        """The limits have 16 bits, so the value's other bits only need to be compared with its sign."""
        settings, short = self.settings, value[:16].as_signed()
        beyond = named(m, value[15:].any() & ~value[15:].all(), "beyond")
        enabled = settings.clamp != Clamp.OFF
        under = named(m, enabled & Mux(beyond, value[-1], short < settings.low), "under")
        over = named(m, enabled & Mux(beyond, ~value[-1], settings.high < short), "over")
        m.d.sync += self.saturated.eq((settings.clamp == Clamp.COUNTED) & (under | over))
        return registered(m, Mux(under, settings.low, Mux(over, settings.high, short)), "clamped", ELEMENT)

    def _table(self, m: Module, value: Signal) -> Signal:
        """The value's high byte picks a segment, and its low byte interpolates, as `interpolate` defines."""
        # Flipping the sign bit counts segments from the most negative value.
        m.d.comb += self.segment.eq(value[8:16] ^ 0x80)
        looked_up = delayed(m, value, 2, "looked_up")
        sloping = registered(m, looked_up, "sloping")
        start = registered(m, self.points[0] + self.table_half, "start", signed(17))
        slope = registered(m, self.points[1] - self.points[0], "slope")
        # The 128 below `start` rounds the interpolation.
        exact = registered(
            m, Cat(Const(128, 8), start).as_signed() + slope * sloping[:8], "exact", signed(25)
        )
        result = Mux(
            registered(m, self.settings.lookup, "looks_up"),
            (exact >> 8) >> self.settings.table_shift,
            registered(m, sloping, "bypassed"),
        )
        return named(m, result, "short", ELEMENT)


def _filled(m: Module, fill: Any, value: Any, name: str) -> Signal:
    """`value` a cycle later, or all ones after `fill`.

    That goes to the flip-flops' set pin, which takes no logic if they also start as ones.
    """
    ones = (1 << len(value)) - 1
    result = Signal(len(value), name=name, init=ones, reset_less=True)
    m.d.sync += result.eq(Mux(fill, ones, value))
    return result


def _negated(value: Any, negate: Any) -> Any:
    return (value ^ negate.replicate(len(value))) + negate


def _partial_products(m: Module, wide: Signal, narrow: Signal, part_bits: int, name: str) -> list[Signal]:
    """`narrow` times each part of `wide`, a cycle later, without what would lie above a value's 48 bits."""
    products = []
    for low in range(0, len(wide), part_bits):
        part = wide[low : low + part_bits]
        part = part.as_signed() if low + part_bits >= len(wide) else part
        width = min(len(part) + len(narrow), VALUE_BITS - low)
        products.append(registered(m, part * narrow, f"{name}_{low}", signed(width)))
    return products


def _joined(parts: list[Any], part_bits: int) -> Any:
    """The sum of parts that each weigh `2**part_bits` more than the one before."""
    lowest, *others = parts
    if not others:
        return lowest
    return Cat(lowest[:part_bits], (lowest >> part_bits) + _joined(others, part_bits)).as_signed()


def _bit_length(m: Module, value: Signal) -> Any:
    """Halves are joined in a tree, which keeps the logic shallow."""
    groups: list[tuple[Any, Any]] = [(bit, Cat()) for bit in (Const(1), *value[:-1])]
    while len(groups) > 1:
        pairs = zip(groups[::2], [*groups[1::2], (Const(0), Const(0, len(groups[0][1])))])
        groups = [
            (named(m, low | high, "any"), named(m, Cat(Mux(high, upper, lower), high), "position"))
            for (low, lower), (high, upper) in pairs
        ]
    return Mux(value[-1], 0, groups[0][1])
