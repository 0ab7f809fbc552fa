"""Lower a real-valued graph to an integer program. Importing a module here registers its rules."""

from __future__ import annotations

from accel.graph import ops
from accel.graph.computation import Computation, Ranges
from accel.graph.lower import indexing, maps, reductions, shapes, variables  # noqa: F401
from accel.graph.lower.lowering import Lowering, holding
from accel.graph.rewriting import rewrite
from accel.graph.tensor import Tensor
from accel.ir.format import Format
from accel.ir.fuse import optimise
from accel.ir.program import Program


def expanded(computation: Computation, ranges: Ranges) -> Computation:
    """With each named function replaced by its formula in fixed point."""

    def expand(old: Tensor, new: Tensor) -> Tensor:
        if not isinstance(new.op, ops.Function):
            return new
        # A formula may itself use named functions.
        formula = new.op.formula(*new.args)
        return rewrite([formula], expand, known=new.args)[formula]

    return computation.rewritten(expand, ranges)


def lower(
    computation: Computation, ranges: Ranges, *, fuse: bool = True, unmeasured: bool = False
) -> Program:
    """The integer program. Open formats come from `ranges`, or else from what can be proved.

    A program that stays `unmeasured` is refused if a proved format is sure to be too coarse.
    """
    ranges = dict(ranges)
    computation = expanded(computation, ranges)
    outputs, updates = computation.outputs, computation.updates
    lowering = Lowering(updates, ranges, unmeasured)
    lowering.block([*outputs.values(), *updates.values()], [*updates])
    for name, tensor in outputs.items():
        value = lowering.value(tensor)
        format = holding(value)
        if value.expr.low >= 0 and format.bits == 17:
            # A 16-bit picture, which a processor then writes as such.
            format = Format(16, format.fraction, signed=False)
        view = lowering.port(name, tensor.shape, format, "output")
        lowering.out.write(view, tensor.shape, value)
    pending = {state: new for state, new in updates.items() if new not in lowering.in_place}
    lowering.assign(list(pending), list(pending.values()))
    return Program(lowering.ports, optimise(lowering.out.steps) if fuse else tuple(lowering.out.steps))
