"""Reductions as plain loops, for those that are no matrix product worth packing."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from accel.ir.expr import Load, Reduce, walk
from accel.ir.placement import round_up
from accel.ir.primitives import ADD
from accel.ir.view import Buffer, Shape, View
from accel.opencl.source import Code, word_table
from accel.opencl.values import LANES, Point, Value, is_wide, literal, total_kind, type_name

MOST_CHANNEL_TAPS = 49
"""Those of a 7 x 7 filter, as the code has a line for each."""

UNROLLED_OPERATIONS = 100
"""Vector operations up to which a loop is unrolled whole. More only slow the build."""


def valid_lanes(code: Code, extent: int, index: str) -> str:
    return code.let("int", f"min({extent} - {index}, {LANES}L)", "valid") if extent % LANES else str(LANES)


def filter_factors(reduction: Reduce, axis: int) -> tuple[Load, Load] | None:
    """The weights and the signal, if this is a narrow sum of products with one weight for a whole vector."""
    if reduction.factors is None or is_wide(reduction) or not reduction.extents:
        return None
    weights, signal = sorted(reduction.factors, key=lambda factor: abs(factor.view.strides[axis]))
    gathers = any(view.dynamic and view.dynamic.strides[axis] for view in (weights.view, signal.view))
    return (
        (weights, signal)
        if not gathers and weights.view.strides[axis] == 0 < signal.view.strides[axis]
        else None
    )


def channel_factors(reduction: Reduce, axis: int) -> tuple[Load, Load] | None:
    """The weights and the signal, if this is a short filter with its own constant weights for each lane."""
    if reduction.factors is None or not 1 < math.prod(reduction.extents) <= MOST_CHANNEL_TAPS:
        return None
    weights, signal = sorted(reduction.factors, key=lambda factor: factor.view.buffer.role != "constant")
    rank = len(weights.view.strides) - len(reduction.extents)
    moving = [each for each in range(rank) if weights.view.strides[each]]
    is_plain = weights.view.buffer.role == "constant" and not (weights.view.dynamic or signal.view.dynamic)
    return (weights, signal) if is_plain and moving == [axis] and signal.view.strides[axis] == 1 else None


def _unrolling(reduction: Reduce, position: int, lanes: int) -> int:
    operations = (
        math.prod(reduction.extents[position:]) * len(walk([reduction.body])) * max(lanes // LANES, 1)
    )
    return reduction.extents[position] if operations <= UNROLLED_OPERATIONS else 1


def reduce(point: Point, reduction: Reduce, shape: Shape, axis: int | None) -> Value:
    """Its value at a point of `shape`, with vectors along the point's axis or else along a reduced one."""
    if point.axis is not None and point.lanes > LANES and (factors := filter_factors(reduction, point.axis)):
        return _filter(point, reduction, *factors)
    if point.axis is not None and (factors := channel_factors(reduction, point.axis)):
        return _by_channel(point, reduction, shape[point.axis], *factors)
    code, rank, lanes = point.code, len(point.indices), 1 if axis is None else point.lanes
    kind = total_kind(reduction, 8 if lanes > LANES else 32)
    neutral = literal(0 if reduction.primitive is ADD else reduction.body.low).to(kind, lanes)
    total = code.let(type_name(kind, lanes), neutral, "total")
    within = point.axis is None and axis is not None
    inner = replace(point, axis=axis)
    with ExitStack() as loops:
        for position, extent in enumerate(reduction.extents):
            step = LANES if rank + position == axis else 1
            index = loops.enter_context(
                code.loop(0, extent, step, unroll=_unrolling(reduction, position, lanes))
            )
            valid = valid_lanes(code, extent, index) if step > 1 else inner.valid
            inner = replace(inner, indices=[*inner.indices, index], valid=valid)
        term = inner.evaluate([reduction.body])[0].to(kind, lanes)
        if within:
            inside = Value(f"lanes_below({inner.valid})", "int", LANES).to(kind, LANES)
            term = code.let(f"{kind}{LANES}", f"{inside} ? {term} : {neutral}")
        code.line(f"{total} = {reduction.primitive.opencl.format(total, term)};")
    if within:
        return point.let(f"{reduction.primitive.name}_across_{kind}({total})", kind)
    return Value(total, kind, lanes)


def _filter(point: Point, reduction: Reduce, weights: Load, signal: Load) -> Value:
    """Two terms in each instruction. Interleaving them shuffles the lanes, which is undone at the end."""
    code, (*outer, extent) = point.code, reduction.extents
    totals = [code.let("int32", 0, "total") for _ in range(point.lanes // 32)]

    def add(*terms: str) -> None:
        points = [replace(point, indices=[*indices, term]) for term in terms]
        pair = " | ".join(
            f"(uint)(ushort){each.load(weights.view).text} << {16 * place}"
            for place, each in enumerate(points)
        )
        vectors = [
            code.let(f"short{point.lanes}", each.load(signal.view).to("short", point.lanes))
            for each in points
        ]
        for total, half in zip(totals, (".lo", ".hi") if len(totals) > 1 else ("",)):
            code.line(f"{total} = dot_zipped({total}, {vectors[0]}{half}, {vectors[-1]}{half}, {pair});")

    with ExitStack() as loops:
        indices = list(point.indices)
        for position, count in enumerate(outer):
            indices.append(
                loops.enter_context(code.loop(0, count, unroll=_unrolling(reduction, position, point.lanes)))
            )
        with code.loop(0, extent - 1, 2, unroll=extent if extent <= 16 else 1) as term:
            add(term, f"({term} + 1)")
        if extent % 2:
            add(str(extent - 1))
    return point.let(
        f"(int{point.lanes})({', '.join(f'unzipped({total})' for total in totals)})", "int", point.lanes
    )


def _by_channel(point: Point, reduction: Reduce, channels: int, weights: Load, signal: Load) -> Value:
    """Two taps in each instruction. A wide sum takes the low and the high bytes of the weights apart."""
    assert point.axis is not None
    code, count = point.code, point.lanes // LANES
    table, pitch = _paired_weights(weights.view, reduction, point.axis, channels)
    first = code.let("__global const int *", f"{code.pointer(table)} + {point.indices[point.axis]}", "pairs")
    taps = [[*point.indices, *map(str, tap)] for tap in np.ndindex(reduction.extents)]
    totals = [[code.let("int16", 0, "total") for _ in range(count)] for _ in range(1 + is_wide(reduction))]
    for pair, start in enumerate(range(0, len(taps), 2)):
        loaded = [replace(point, indices=tap).load(signal.view) for tap in taps[start : start + 2]]
        shorts = [point.let(each.to("short", point.lanes), "short", point.lanes).parts() for each in loaded]
        for part in range(count):
            terms = code.let("int16", f"paired({shorts[0][part].text}, {shorts[-1][part].text})")
            for half, sums in enumerate(totals):
                address = f"{first} + {(pair * len(totals) + half) * pitch + part * LANES}"
                code.line(f"{sums[part]} = dot_shorts({sums[part]}, {terms}, LOAD(int, {address}));")
    low, *high = (point.let(f"(int{point.lanes})({', '.join(sums)})", "int", point.lanes) for sums in totals)
    if not high:
        return low
    parts = [each.to("long", point.lanes) for each in (low, *high)]
    return point.let(f"{parts[0]} + {parts[1]} * 256", "long", point.lanes)


def _paired_weights(view: View, reduction: Reduce, axis: int, lanes: int) -> tuple[Buffer, int]:
    """A table of words as [pair of taps, low or high bytes, lane], and the length of its rows."""
    rank, data = len(view.strides) - len(reduction.extents), view.buffer.initial()
    taps = view.offset + np.array(list(np.ndindex(reduction.extents))) @ view.strides[rank:]
    weights = np.zeros((round_up(len(taps), 2), round_up(lanes, LANES)), np.int16)
    weights[: len(taps), :lanes] = data[taps[:, None] + view.strides[axis] * np.arange(lanes)]
    halves = np.stack([weights & 255, weights >> 8] if is_wide(reduction) else [weights], 1)
    words = np.stack([halves[::2], halves[1::2]], -1).astype("<i2").view("<i4").ravel()
    return word_table("paired weights", words), weights.shape[1]
