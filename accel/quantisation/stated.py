"""Telling whether a graph states its own scales, so that it needs no samples."""

from __future__ import annotations

from accel.graph import ops
from accel.graph.computation import Computation, Ranges
from accel.graph.tensor import Tensor
from accel.quantisation.structure import (
    Structure,
    behind_views,
    is_map,
    is_stated,
    is_view,
    stated_format,
    with_constant,
)


def stated_ranges(computation: Computation) -> Ranges | None:
    """The range of each input, if those and every product's operands are rounded as the graph itself says."""
    structure = Structure(computation)
    known = {tensor for tensor in structure.tensors if tensor not in structure.computed}
    for tensor in structure.tensors:
        keeps_steps = is_view(tensor) or isinstance(tensor.op, ops.Assemble | ops.Take | ops.Fold)
        keeps_steps |= is_map(tensor, "minimum", "maximum", "where", "less", "floor", "divide") or bool(
            with_constant(tensor, "add", "multiply")
        )
        if (
            getattr(tensor.op, "format", None)
            or isinstance(tensor.op, ops.State)
            or (keeps_steps and known.issuperset(tensor.args))
        ):
            known.add(tensor)
        elif isinstance(tensor.op, ops.Carry) or (
            isinstance(tensor.op, ops.Contract) and not known.issuperset(tensor.args)
        ):
            return None
    ranges = {tensor: _range_of(structure, tensor) for tensor in computation.inputs.values()}
    found = {tensor: ends for tensor, ends in ranges.items() if ends}
    return found if len(found) == len(ranges) else None


def is_all_integer(computation: Computation) -> bool:
    """Whether it has a product, and its inputs and outputs all have formats of its own."""
    ends = [*computation.inputs.values(), *(behind_views(x)[0] for x in computation.outputs.values())]
    has_product = any(isinstance(tensor.op, ops.Contract) for tensor in computation.all_tensors)
    return has_product and all(map(stated_format, ends))


def _range_of(structure: Structure, tensor: Tensor) -> tuple[float, float] | None:
    """That of its format, or the range that the quantisers after it tell apart."""
    if format := getattr(tensor.op, "format", None):
        return float(format.real(format.low)), float(format.real(format.high))
    ends: list[float] = []
    for user, _ in structure.uses(tensor):
        parts = with_constant(user, "add", "multiply")
        if not (parts or is_stated(user)) or not (after := _range_of(structure, user)):
            return None
        if parts is None:
            ends += after
        elif is_map(user, "add"):
            ends += [after[0] - parts[1].max(), after[1] - parts[1].min()]
        elif parts[1].all():
            ends += [
                float(each) for end in after for each in ((end / parts[1]).min(), (end / parts[1]).max())
            ]
    return (min(ends), max(ends)) if ends else None
