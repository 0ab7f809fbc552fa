"""A node's expressions as wires, once for each of its lanes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from accel.dataflow.circuits import arithmetic
from accel.dataflow.circuits.arithmetic import Term
from accel.dataflow.circuits.circuit import BUDGET_NS, Accumulator, Circuit, Op, Wire, carry_ns
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.products import add_products
from accel.dataflow.circuits.tables import constant_wires, interpolated, look_up
from accel.dataflow.network.nodes import Access, Calculation, Operand, width_of
from accel.errors import InputError
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.view import Shape


class Datapath:
    """Adds a node to a circuit. `arriving` has each access's wires, as an array of lanes."""

    def __init__(
        self, circuit: Circuit, node: Calculation, folding: Folding, arriving: Mapping[Access, np.ndarray]
    ) -> None:
        self._circuit, self._node, self._folding, self._arriving = circuit, node, folding, arriving
        self._loaded = {expr: self._operand(operand) for expr, operand in node.operands.items()}
        self.saturations: list[Wire] = []
        """A flag for each value that may saturate in a beat."""

    def results(self) -> list[list[Wire]]:
        """For each of the node's streams, a wire for each lane."""
        if self._node.fold:
            return [self._reduced()]
        lanes = [self._values(lane) for lane in np.ndindex(self._folding.lanes)]
        return [list(wires) for wires in zip(*lanes, strict=True)]

    def _operand(self, operand: Operand) -> np.ndarray:
        circuit, folding, constant = self._circuit, self._folding, operand.constant
        parts = [self._arriving[access] for access in operand.accesses]
        if constant and operand.shift:
            walk = circuit.walk(folding.moves(constant.strides), constant.offset)

            def gathered(shift: Wire, offset: int) -> Wire:
                address = circuit.add(circuit.plus(walk, offset), shift)
                if constant.data is None:
                    return address
                address = circuit.within(address, 0, len(constant.data) - 1)
                return look_up(circuit, address, constant.data[: address.high + 1, None])[0]

            shifts, offsets = self._operand(operand.shift), folding.offsets(constant.strides)
            parts.append(np.asarray(np.frompyfunc(gathered, 2, 1)(shifts, offsets)))
        elif constant:
            parts.append(constant_wires(circuit, folding, constant))
        joined = parts[0] if len(parts) == 1 else np.frompyfunc(self._one_of, len(parts), 1)(*parts)
        return np.broadcast_to(joined, folding.lanes)

    def _one_of(self, *parts: Wire) -> Wire:
        """All parts but one are zero."""
        total = arithmetic.total(self._circuit, map(Term, parts))
        return self._circuit.within(total, min(part.low for part in parts), max(part.high for part in parts))

    def _reduced(self) -> list[Wire]:
        circuit, node, folding = self._circuit, self._node, self._folding
        (body,), (stream,) = node.values, node.streams
        own = [axis for axis in range(len(node.extents)) if axis not in node.terms]
        places = np.arange(math.prod(folding.lanes)).reshape(folding.lanes).transpose([*own, *node.terms])
        places = places.reshape(math.prod(folding.lanes[axis] for axis in own), -1)
        starts = None
        if factors := factors_of(node):
            first, second = (self._loaded[factor].ravel()[places] for factor in factors)
            weights = node.operands[factors[1]]
            sums, starts = add_products(circuit, first, second, weights, folding, node.terms)
        else:
            terms = [self._values(lane)[0] for lane in np.ndindex(folding.lanes)]
            sums = [self._folded([terms[place] for place in row]) for row in places]
        starts = starts or [circuit.constant(0 if node.fold is p.ADD else body.low)] * len(sums)
        loops = [loop for loop, axis in enumerate(folding.moving) if axis in node.terms]
        if not loops:
            return [
                circuit.within(self._folded([*pair]), stream.low, stream.high) for pair in zip(sums, starts)
            ]
        circuit.gives, is_first = circuit.at(Op.LAST, loops), circuit.at(Op.FIRST, loops)
        accumulator = Accumulator(node.fold is p.ADD, math.prod(folding.steps[node.terms.stop :]))
        # A sum may wrap on the way, as long as its end fits. A maximum has to hold each of its terms.
        bounds = (stream.low, stream.high) if accumulator.adds else (body.low, body.high)
        takes_ns = carry_ns(width_of(*bounds)) + (0 if accumulator.adds else BUDGET_NS / 2)
        return [
            circuit.wire(Op.ACCUMULATE, [term, is_first, start], accumulator, bounds, takes_ns, 0.0)
            for term, start in zip(sums, starts, strict=True)
        ]

    def _folded(self, terms: list[Wire]) -> Wire:
        if self._node.fold is p.ADD:
            return arithmetic.total(self._circuit, map(Term, terms))
        return arithmetic.tree(terms, lambda one, other: arithmetic.greater(self._circuit, one, other))

    def _values(self, lane: Shape) -> list[Wire]:
        wires: dict[ir.Expr, Wire] = {}
        for expr in ir.walk(self._node.values):
            if isinstance(expr, ir.Const):
                wire = self._circuit.constant(expr.value)
            elif isinstance(expr, ir.Lookup):
                assert expr.table.data is not None
                wire = interpolated(self._circuit, wires[expr.args[0]], expr.table.data)
            elif isinstance(expr, ir.Apply):
                wire = self._shortcut(expr, wires) or self._applied(expr, *(wires[arg] for arg in expr.args))
            else:
                wire = self._loaded[expr][lane]
            wires[expr] = self._circuit.within(wire, expr.low, expr.high)
        return [wires[value] for value in self._node.values]

    def _shortcut(self, expr: ir.Apply, wires: dict[ir.Expr, Wire]) -> Wire | None:
        """For the forms that programs spell out in several operations, and hardware does in fewer."""
        circuit, inner = self._circuit, expr.args[0]
        if expr.primitive is p.ADD:
            return arithmetic.total(circuit, [term for arg in expr.args for term in self._terms(arg, wires)])
        if ir.constant_operand(expr, p.LESS) == 1 and ir.is_apply(inner, p.ABS):
            term = ir.constant_operand(inner.args[0], p.ADD)
            return circuit.equal(wires[inner.args[0].args[0] if term else inner.args[0]], -(term or 0))
        for outer, opposite in ((p.MIN, p.MAX), (p.MAX, p.MIN)):
            if ir.constant_operand(expr, outer) is not None:
                is_nested = any(ir.constant_operand(inner, each) is not None for each in (outer, opposite))
                return arithmetic.clamp(
                    circuit, wires[inner.args[0] if is_nested else inner], expr.low, expr.high
                )[0]
        return None

    def _terms(self, expr: ir.Expr, wires: dict[ir.Expr, Wire]) -> list[Term]:
        """An operand of a sum. One with a negative factor is subtracted, and not negated first."""
        factor = ir.constant_operand(expr, p.MUL)
        if factor is not None and factor < 0 and (-factor).bit_count() == 1:
            return [Term(self._circuit.left(wires[expr.args[0]], (-factor).bit_length() - 1), -1)]
        return [Term(wires[expr])]

    def _applied(self, expr: ir.Apply, *args: Wire) -> Wire:
        circuit, primitive, zero = self._circuit, expr.primitive, self._circuit.constant(0)
        if primitive is p.SATURATE:
            clamped, is_outside = arithmetic.clamp(circuit, args[0], args[1].low, args[2].low)
            self.saturations.append(is_outside)
            return clamped
        if primitive is p.AND:
            return circuit.both(args[0], args[1], (expr.low, expr.high))
        if primitive is p.ABS:
            return circuit.select(circuit.less(args[0], zero), circuit.add(zero, args[0], -1), args[0])
        if primitive in _BUILDERS:
            return _BUILDERS[primitive](circuit, *args)  # type: ignore[operator]
        if primitive.amaranth is None:
            raise InputError(f"the primitive '{primitive}' has no `amaranth` form, which hardware needs")
        return circuit.wire(Op.PRIMITIVE, args, primitive, (expr.low, expr.high), BUDGET_NS)


_BUILDERS = {
    p.MUL: arithmetic.product,
    p.MIN: arithmetic.lesser,
    p.MAX: arithmetic.greater,
    p.LESS: Circuit.less,
    p.SELECT: Circuit.select,
    p.SHIFT: arithmetic.shift_right,
    p.ROUND: arithmetic.rounded_shift,
    p.BIT_LENGTH: arithmetic.bit_length,
}


def factors_of(node: Calculation) -> list[ir.Expr] | None:
    """The two operands of a sum of products. A constant one comes second."""
    (body, *_) = node.values
    if node.fold is not p.ADD or not ir.is_apply(body, p.MUL) or not set(body.args) <= set(node.operands):
        return None
    return sorted(body.args, key=lambda factor: not node.operands[factor].all_accesses)
