"""Each operation of a graph in floating point, built on the arithmetic in `floating`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from accel.graph import ops
from accel.graph.elements import clip, floor, minimum, where
from accel.graph.tensor import Tensor, constant, node, ordered
from accel.ir.format import OPERAND_BITS, Format
from accel.quantisation import floating
from accel.quantisation.floating import MANTISSA, Floating
from accel.quantisation.structure import is_open_narrow, values_of

Range = tuple[float, float]

TABLE_OCTAVES = 32
TABLE_SEGMENTS = (16, 32, 64, 128, 256, 512)
"""For each octave. The fewest are taken that keep the table within `TABLE_ERROR`."""

TABLE_ERROR = 2.0**-14

_ARITHMETIC: dict[str, Callable[..., Floating]] = {
    "add": floating.add,
    "multiply": floating.multiply,
    "divide": floating.divide,
    "sqrt": floating.sqrt,
    "exp": floating.exp,
    "log": floating.log,
    "floor": floating.whole_part,
    "absolute": lambda x: Floating(floating.shifted(abs(x.mantissa), 0), x.power),
    "exponent": lambda x: Floating.of(x.power),
    "less": lambda a, b: Floating.of(a.key() < b.key()),
    "minimum": lambda a, b: floating.choose(a.key() < b.key(), a, b),
    "maximum": lambda a, b: floating.choose(a.key() < b.key(), b, a),
    "where": lambda condition, a, b: floating.choose(condition.mantissa, a, b),
}
_STRUCTURAL = ops.Reindex | ops.Reshape | ops.Assemble | ops.Contract | ops.Fold | ops.Argmax | ops.Table


def has_wide_form(tensor: Tensor) -> bool:
    op = tensor.op
    if isinstance(op, ops.Map | ops.Function):
        return op.label in _ARITHMETIC or getattr(op, "definition", None) is not None
    return isinstance(op, _STRUCTURAL | ops.Ldexp) or is_open_narrow(tensor)


def wide(tensor: Tensor, args: Sequence[Floating], seen: Range | None = None) -> Floating:
    """The tensor, given its operands. `seen` is the range of the first, which a table needs."""
    op = tensor.op
    if isinstance(op, ops.Function) and op.definition:
        return _by_definition(op.definition(*tensor.args), dict(zip(tensor.args, args)), seen)
    if isinstance(op, ops.Map | ops.Function):
        return _ARITHMETIC[op.label](*args).each(lambda part: part.broadcast_to(tensor.shape))
    if isinstance(op, ops.Assemble):
        return _assembled(op, args, tensor.shape)
    if isinstance(op, ops.Contract):
        return _contracted(tensor, args)
    if isinstance(op, ops.Ldexp):
        return floating.ldexp(*args)
    (x,) = args
    if isinstance(op, ops.Fold) and not op.maximum:
        return floating.total(x, tensor.ndim)
    if isinstance(op, ops.Fold | ops.Argmax):
        best = node(op, [x.key()], tensor.shape)
        return Floating.of(best) if isinstance(op, ops.Argmax) else Floating.from_key(best)
    if isinstance(op, ops.Table):
        return _tabulated(op, x, seen)
    return x if isinstance(op, ops.Narrow) else x.each(lambda part: node(op, [part], tensor.shape))


def _by_definition(result: Tensor, known: dict[Tensor, Floating], seen: Range | None) -> Floating:
    first = next(iter(known))
    for tensor in ordered([result], known):
        if (values := values_of(tensor)) is not None:
            known[tensor] = Floating.constant(values)
        else:
            known[tensor] = wide(
                tensor, [known[x] for x in tensor.args], seen if tensor.args[0] is first else None
            )
    return known[result]


def _assembled(op: ops.Assemble, pieces: Sequence[Floating], shape: tuple[int, ...]) -> Floating:
    fills = (None, None) if op.fill is None else map(float, Floating.split(op.fill))
    mantissa, power = (
        node(replace(op, fill=fill, bits=2 * OPERAND_BITS), parts, shape)
        for fill, parts in zip(fills, zip(*(piece.parts for piece in pieces)))
    )
    return Floating(mantissa, power)


def _contracted(tensor: Tensor, args: Sequence[Floating]) -> Floating:
    """Each row shares an exponent, and its 30-bit mantissas are multiplied as two planes of 15 bits."""
    kept, operands = tensor.ndim, list(args)
    terms = range(kept, tensor.args[0].ndim)
    for place, arg in enumerate(tensor.args):
        if (weights := values_of(arg)) is not None:
            # Each term's weights lend their exponent to the other operand, so that rows align by products.
            sizes = Floating.split(np.abs(weights).max(tuple(range(kept)), keepdims=True))[1]
            other = operands[1 - place]
            power = other.power + sizes
            operands[1 - place] = Floating(other.mantissa.broadcast_to(power.shape), power)
            mantissa, own = Floating.split(np.ldexp(weights, -sizes))
            operands[place] = Floating(constant(mantissa), constant(own))
    powers = [x.power.max(terms, keepdims=True) for x in operands]
    (a_high, a_low), (b_high, b_low) = (_planes(x.aligned(power)) for x, power in zip(operands, powers))
    products = [
        node(tensor.op, pair, tensor.shape) for pair in ((a_high, b_low), (a_low, b_high), (a_high, b_high))
    ]
    power = powers[0] + powers[1]
    return Floating.of(sum(products[1:], products[0]), power.reshape(power.shape[:kept]))


def _planes(x: Tensor) -> tuple[Tensor, Tensor]:
    places = MANTISSA.fraction - (OPERAND_BITS - 1)
    high = floor(x * 2.0**places) * 2.0**-places
    low = clip(x - high, 0, 2.0**-places - 2.0**-MANTISSA.fraction)
    return high.narrow(Format(OPERAND_BITS, places)), low.narrow(Format(OPERAND_BITS, MANTISSA.fraction))


def _tabulated(op: ops.Table, x: Floating, seen: Range | None) -> Floating:
    """Segments that follow the operand's exponent. The lowest octave reaches down to 0."""
    low, high = op.domain or seen or (0.0, 1.0)
    lowest = math.frexp(max(-low, high))[1] + 2 - TABLE_OCTAVES
    for segments in TABLE_SEGMENTS:
        places = np.arange(2 * TABLE_OCTAVES * segments + 1) / (2 * segments)
        octaves = np.floor(places)
        sizes = np.ldexp(
            np.where(octaves > 0, np.ldexp(places % 1 + 1, octaves.astype(int) - 1), places), lowest
        )
        points = np.stack([sizes, -sizes])
        with np.errstate(all="ignore"):
            values = np.nan_to_num(op.real(points.shape, points), posinf=0.0, neginf=0.0)
        knots, middles = values[:, ::2], values[:, 1::2]
        is_used = (low <= points[:, 1::2]) & (points[:, 1::2] <= high)
        scale = np.maximum(np.abs(middles), np.median(np.abs(middles[is_used])) if is_used.any() else 0)
        if (np.abs((knots[:, 1:] + knots[:, :-1]) / 2 - middles) <= TABLE_ERROR * scale)[is_used].all():
            break
    octave = x.power - lowest
    size = abs(x.mantissa)
    place = where(octave < 0, floating.shifted(size, minimum(octave, 0)), octave + size) * segments
    count = TABLE_OCTAVES * segments
    format = Format(count.bit_length() - 1 + OPERAND_BITS - 1, OPERAND_BITS - 1, signed=False)
    place = (minimum(place, count - 2.0**-format.fraction) if op.domain else place).narrow(format)
    index = floor(place) + (x.mantissa < 0) * count
    start, rise = (
        Floating.constant(entries.ravel()).each(lambda part: part.take(index))
        for entries in (knots[:, :-1], np.diff(knots))
    )
    part = clip(place - floor(place), 0, 1 - 2.0**-format.fraction)
    return floating.add(start, Floating.of(rise.mantissa * part, rise.power))
