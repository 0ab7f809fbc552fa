"""Reductions as plain loops, for those that are no matrix product worth packing."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace

from accel.ir.expr import Load, Reduce, walk
from accel.ir.primitives import ADD
from accel.opencl.source import Code
from accel.opencl.values import LANES, Point, Value, is_wide, literal, total_kind, type_name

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


def _unrolling(reduction: Reduce, position: int, lanes: int) -> int:
    operations = (
        math.prod(reduction.extents[position:]) * len(walk([reduction.body])) * max(lanes // LANES, 1)
    )
    return reduction.extents[position] if operations <= UNROLLED_OPERATIONS else 1


def reduce(point: Point, reduction: Reduce, axis: int | None) -> Value:
    """The reduction's value at a point, with vectors along the point's axis or else along a reduced one."""
    if point.axis is not None and point.lanes > LANES and (factors := filter_factors(reduction, point.axis)):
        return _filter(point, reduction, *factors)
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
            inside = f"CONVERT({kind}{LANES}, lanes_below({inner.valid}))"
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
