"""Rewrites that keep a kernel's values in 16 bits, of which a processor's vectors hold twice as many."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from accel.ir.axes import coalesced, with_views
from accel.ir.expr import Expr, apply, const, load, rewrite
from accel.ir.primitives import ADD, MUL
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View
from accel.opencl.source import UnsignedShorts
from accel.opencl.values import BITS, kind_holding

MOST_TAPS = 9
"""Those of a 3 x 3 filter."""


_narrowed: WeakKeyDictionary[Buffer, Buffer] = WeakKeyDictionary()


def stored(buffer: Buffer) -> Buffer:
    """The buffer as a processor keeps it."""
    if kind_holding(buffer.low, buffer.high, 8) != "ushort" or isinstance(buffer, UnsignedShorts):
        return buffer
    return _narrowed.setdefault(buffer, UnsignedShorts(**vars(buffer)))


def narrowed(kernel: Kernel) -> Kernel:
    kernel = _with_taps_written_out(kernel)
    if all(stored(buffer) is buffer for buffer in kernel.buffers):
        return kernel
    return with_views(kernel, kernel.shape, _stored_view)


def _stored_view(view: View) -> View:
    return replace(view, buffer=stored(view.buffer), dynamic=view.dynamic and _stored_view(view.dynamic))


def _with_taps_written_out(kernel: Kernel) -> Kernel:
    """A short constant filter as plain sums, if they fit 16 bits: dot-product instructions give 32."""
    total, rank = kernel.reduction, len(kernel.shape)
    if total is None or total.factors is None or math.prod(total.extents) > MOST_TAPS:
        return kernel
    taps, signal = sorted(
        (factor.view for factor in total.factors), key=lambda view: any(view.strides[:rank])
    )
    if taps.buffer.role != "constant" or any(taps.strides[:rank]) or taps.dynamic:
        return kernel
    if BITS[kind_holding(total.low, total.high, 16)] > 16:
        return kernel
    weights = taps.buffer.initial()

    def term(index: tuple[int, ...]) -> Expr:
        tap, sample = (
            view.moved(lambda strides: (int(np.dot(index, strides[rank:])), strides[:rank]))
            for view in (taps, signal)
        )
        return apply(MUL, load(sample), const(weights[tap.offset]))

    written = functools.reduce(functools.partial(apply, ADD), map(term, np.ndindex(total.extents)))
    return coalesced(kernel.storing(rewrite(kernel.values, lambda expr: written if expr is total else expr)))
