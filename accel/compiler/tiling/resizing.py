"""Resizing on the array.

Along one axis, each new element is a weighted sum of a few old ones: the product with a constant matrix that
is zero outside a band. Cut into blocks along that band, it needs no gather, and moves whole rows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accel.compiler.tiling.transfers import spans
from accel.compiler.tiling.windows import MOST_SLICES, along, gathered_axis
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.axes import sliced, with_views
from accel.ir.expr import Expr, Load
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.splitting import substituted
from accel.ir.view import Buffer, View, contraction_bounds

MOST_REPEATS = 8
"""An element repeated more often than this makes a row that is worth a burst of its own."""
LONGEST_BAND = 1024
"""Blocks that reach more old elements are not tried."""


class _Linear(NamedTuple):
    """A sum of gathered elements and a constant, each with a weight for every place along the axis."""

    weights: dict[Load, np.ndarray]
    constant: np.ndarray

    def plus(self, other: _Linear) -> _Linear:
        loads = self.weights | other.weights
        weights = {load: self.weights.get(load, 0) + other.weights.get(load, 0) for load in loads}
        return _Linear(
            {load: np.asarray(each) for load, each in weights.items()}, self.constant + other.constant
        )

    def times(self, factor: np.ndarray) -> _Linear:
        return _Linear({load: each * factor for load, each in self.weights.items()}, self.constant * factor)


def as_products(config: EngineConfig, kernel: Kernel) -> list[Kernel] | None:
    """A map that resizes one axis, by repeating or by interpolating, as a contraction for each block."""
    kernel = _with_repeats_gathered(config, kernel)
    axis = gathered_axis(kernel)
    found = _weighted_sum(kernel, axis) if axis is not None else None
    if axis is None or found is None:
        return None
    total, weights = found
    views, length = [load.view for load in weights], kernel.shape[axis]
    sources = {(view.buffer, view.strides[:axis], view.strides[axis + 1 :]) for view in views}
    image = views[0].buffer
    if len(sources) > 1 or not image.low <= 0 <= image.high:
        return None
    places = np.array([_places(view, kernel, axis) for view in views])
    factors = np.array(list(weights.values()))
    unit = max(int(np.gcd.reduce(places - places.min(), None)), 1)

    # A block is as long as leaves the array no slower than its drain.
    band = int(np.ptp(places)) // unit + 1
    block = length * config.multipliers // config.lanes // band // config.columns * config.columns
    block = max(block - config.columns, round_up(ceil_div(length, MOST_SLICES), config.columns))
    kernels = []
    for start, count in spans(length, block):
        part = np.s_[:, start : start + count]
        first, terms = int(places[part].min()), int(np.ptp(places[part])) // unit + 1
        if terms > LONGEST_BAND:
            return None
        matrix = np.zeros((count, terms), np.int64)
        np.add.at(matrix, (np.arange(count), (places[part] - first) // unit), factors[part])
        strides = (*views[0].strides[:axis], 0, *views[0].strides[axis + 1 :], unit)
        product = _product(kernel, axis, start, matrix, View(image, first, strides))
        whole = substituted(kernel, total, product)
        factors_of = whole.reduction.factors if whole.reduction else None
        if not factors_of or any(view.dynamic for view in whole.reads):
            return None
        if max(factor.bits for factor in factors_of) > config.operand_bits:
            return None
        kernels.append(sliced(whole, axis, start, count))
    return kernels


def _places(gather: View, kernel: Kernel, axis: int) -> np.ndarray:
    assert gather.dynamic is not None
    steps = gather.strides[axis] * np.arange(kernel.shape[axis])
    return gather.offset + steps + along(gather.dynamic, kernel, axis)


def _product(kernel: Kernel, axis: int, start: int, matrix: np.ndarray, image: View) -> Expr:
    """The sums for the places from `start` on, each of which has a row of the matrix."""
    rank, (count, terms) = len(kernel.shape), matrix.shape
    common = max(int(np.gcd.reduce(matrix, None)), 1)
    strides = (*(terms * (each == axis) for each in range(rank)), 1)
    weights = View(Buffer.constant(kernel.name, matrix // common), 0, strides)
    extents = (*kernel.shape[:axis], count, *kernel.shape[axis + 1 :], terms)
    bounds = contraction_bounds(weights, image, extents, rank)
    body = ir.apply(p.MUL, ir.load(replace(weights, offset=-start * terms)), ir.load(image))
    return ir.apply(p.MUL, ir.reduce(p.ADD, (terms,), body, bounds), common)


def _weighted_sum(kernel: Kernel, axis: int) -> tuple[Expr, dict[Load, np.ndarray]] | None:
    """The last of a kernel's expressions that is a sum of gathered elements by constants, and those."""
    zeros = np.zeros(kernel.shape[axis], np.int64)
    forms: dict[Expr, _Linear] = {}
    for expr in ir.walk(kernel.values):
        if isinstance(expr, ir.Const):
            forms[expr] = _Linear({}, zeros + expr.value)
        elif isinstance(expr, Load) and expr.view.dynamic:
            forms[expr] = _Linear({expr: zeros + 1}, zeros)
        elif isinstance(expr, Load) and expr.view.buffer.role == "constant":
            if not any(stride for each, stride in enumerate(expr.view.strides) if each != axis):
                forms[expr] = _Linear({}, along(expr.view, kernel, axis))
        elif expr.args and all(arg in forms for arg in expr.args):
            operands = sorted((forms[arg] for arg in expr.args), key=lambda form: len(form.weights))
            if ir.is_apply(expr, p.ADD):
                forms[expr] = operands[0].plus(operands[1])
            elif ir.is_apply(expr, p.MUL) and not operands[0].weights:
                forms[expr] = operands[1].times(operands[0].constant)
    sums = [(expr, form.weights) for expr, form in forms.items() if form.weights and not form.constant.any()]
    return sums[-1] if sums else None


def _with_repeats_gathered(config: EngineConfig, kernel: Kernel) -> Kernel:
    """A map that writes each element a few times in a row, with one axis for both and a gather along it."""
    if kernel.reduction or len(kernel.reads) != 1 or len(kernel.writes) != 1 or len(kernel.shape) < 2:
        return kernel
    (source,), (result,), (*outer, length, repeats) = kernel.reads, kernel.writes, kernel.shape
    if source.strides[-1] or result.strides[-2:] != (repeats, 1) or repeats > MOST_REPEATS:
        return kernel
    # Rows of the image may have been joined, so the axis is cut into rows that fill the array.
    widths = [width for width in range(1, 2 * config.columns + 1) if length % width == 0]
    width = max(widths, key=lambda each: (each / round_up(each * repeats, config.columns), each))
    offsets = Buffer.constant(kernel.name, np.arange(width * repeats) // repeats * source.strides[-2])
    table = View(offsets, 0, (*[0] * len(outer), 0, 1))

    def change(view: View) -> View:
        cut = view.moved(lambda strides: (0, (*strides[:-2], strides[-2] * width, strides[-1])))
        return replace(cut, dynamic=table) if view == source else cut

    return with_views(kernel, (*outer, length // width, width * repeats), change)
