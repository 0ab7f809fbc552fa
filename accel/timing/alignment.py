"""What is known of offsets that depend on data: the power of two that divides them all."""

from __future__ import annotations

import numpy as np

from accel.compiler.memory import element_bytes
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.program import Program, kernels
from accel.ir.view import Buffer

COARSEST = 1 << 12
"""No burst is longer, so a coarser alignment makes no difference."""


def _alignment(value: int) -> int:
    """The largest power of two that divides a value, up to `COARSEST`."""
    value |= COARSEST
    return value & -value


def offset_alignments(program: Program) -> list[int]:
    """For each kernel, the bytes of which every offset of its gathers and scatters is a multiple."""
    written: dict[Buffer, int] = {}

    def of_buffer(buffer: Buffer) -> int:
        if buffer.role == "constant":
            return _alignment(int(np.bitwise_or.reduce(buffer.initial())))
        return written.get(buffer, 1) if buffer.role == "temporary" else 1

    found = []
    for kernel, _ in kernels(program.steps):
        moved = [view for view in kernel.reads + kernel.writes if view.dynamic]
        sizes = [of_buffer(view.parts()[-1].buffer) * element_bytes(view.buffer) for view in moved]
        found.append(min([*sizes, COARSEST]))
        alignments: dict[ir.Expr, int] = {}
        for expr in ir.walk(kernel.values):
            if isinstance(expr, ir.Const):
                alignments[expr] = _alignment(expr.value)
            elif isinstance(expr, ir.Load):
                alignments[expr] = of_buffer(expr.view.buffer)
            elif ir.is_apply(expr, p.MUL):
                alignments[expr] = _alignment(alignments[expr.args[0]] * alignments[expr.args[1]])
            else:
                alignments[expr] = (
                    min(alignments[each] for each in expr.args) if ir.is_apply(expr, p.ADD) else 1
                )
        for store in kernel.stores:
            buffer = store.view.buffer
            written[buffer] = min(written.get(buffer, COARSEST), alignments[store.value])
    return found
