"""What a training step keeps for its backward pass goes to memory in 16 bits, and not as exact sums."""

from __future__ import annotations

from collections.abc import Sequence

from accel.graph import ops
from accel.graph.computation import Computation
from accel.graph.rewriting import on, rewrite
from accel.graph.tensor import Tensor, ordered
from accel.ir.format import OPERAND_BITS
from accel.quantisation.structure import behind_views, is_map, is_padding, is_view


def narrowed(step: Computation, loss: Tensor, parameters: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """What each of the step's tensors becomes. What follows the last product keeps its width."""
    forwards = ordered([loss])
    learned, summed = set(parameters), set()
    for tensor in forwards:
        if isinstance(tensor.op, ops.Contract) or any(arg in learned for arg in tensor.args):
            learned.add(tensor)
        if isinstance(tensor.op, ops.Contract):
            summed.add(tensor)
    hidden = set(ordered(arg for product in summed for arg in product.args))
    weights = set(parameters)

    def is_stored(tensor: Tensor) -> bool:
        readers = step.readers[tensor]
        if len(readers) != 1:
            return True
        (reader,) = readers
        if isinstance(reader.op, ops.Reshape):
            return is_stored(reader)
        return (
            is_view(reader) or isinstance(reader.op, ops.Assemble | ops.RowFunction) or is_second_sum(tensor)
        )

    def is_second_sum(tensor: Tensor) -> bool:
        """A kernel finishes one product, so where two are added, one waits in memory."""
        (reader,) = step.readers[tensor]
        return is_map(reader, "add") and reader.args[1] is tensor and all(map(holds_a_sum, reader.args))

    def holds_a_sum(tensor: Tensor) -> bool:
        if len(step.readers[tensor]) > 1:
            return False
        is_plain = isinstance(tensor.op, ops.Map | ops.Reshape)
        return tensor in summed or (is_plain and any(map(holds_a_sum, tensor.args)))

    operands = {behind_views(arg)[0] for product in summed for arg in product.args} & weights
    rounded: dict[Tensor, Tensor] = {}

    def rule(old: Tensor, new: Tensor) -> Tensor:
        if is_view(old) and old in hidden and old.args[0] in operands:
            # One 16-bit copy serves both passes. The optimiser reads the parameter itself.
            copy = rounded.setdefault(old.args[0], old.args[0].narrow())
            return Tensor(new.op, [copy], new.shape)
        is_computed = old.args and not is_view(old) and not isinstance(old.op, ops.Repeat)
        return new.narrow() if is_computed and old in hidden and old in learned and is_stored(old) else new

    return rewrite([*step.updates, *step.roots], rule)


def sharing_borders(step: Computation) -> dict[Tensor, Tensor]:
    """What each tensor becomes once the other readers of a padded tensor read the inside of that copy."""
    borders = {x.args[0]: x for x in step.tensors if is_padding(x) and isinstance(x.args[0].op, ops.Narrow)}
    padded: dict[Tensor, Tensor] = {}

    def rule(old: Tensor, new: Tensor) -> Tensor:
        if old in borders and len(step.readers[old]) > 1:
            border = borders[old]
            assert isinstance(border.op, ops.Assemble)
            whole = padded[border] = on(border, [new])
            return whole[tuple(slice(start, start + n) for start, n in zip(border.op.origins[0], old.shape))]
        return padded.get(old, new)

    return rewrite([*step.updates, *step.roots], rule)


def stored(gradient: Tensor) -> Tensor:
    """In memory, so that the optimiser's long formula does not constrain the tiling of the product.

    Kernels of one shape are fused, so a flat kernel stands between the two. It negates, as a mere copy of a
    stored tensor would be left out.
    """
    if isinstance(gradient.op, ops.Constant):
        return gradient
    word = ops.Narrow(None, 2 * OPERAND_BITS, stored=True)
    flat = Tensor(word, [gradient], gradient.shape).reshape(-1)[:]
    return -Tensor(word, [-flat], flat.shape).reshape(gradient.shape)
