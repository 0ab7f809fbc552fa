"""Gradients of a graph, as more graph.

Gradients shrink as training goes, and no fixed format follows them. But the backward pass is linear in the
slope that enters it. So where that slope first meets a product, it is divided by a power of two that is found
at run time from its largest element, and the results are multiplied by that power again, into 32 bits.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import exponent, maximum
from accel.graph.gradients.rules import backward, has_gradient
from accel.graph.rewriting import unrolled
from accel.graph.tensor import Tensor, constant, elementwise, ordered
from accel.ir.format import OPERAND_BITS

Slopes = dict[Tensor, Tensor]

_ROUNDED = ops.Narrow(None, OPERAND_BITS, unbiased=True)
_TO_UNIT = ops.Ldexp(None)
_FROM_UNIT = ops.Ldexp(None, bits=2 * OPERAND_BITS)


def grad(loss: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Differentiate a scalar. The results are ordinary tensors, whose scale is followed at run time.

    Rounding passes a gradient on unchanged. Floors, comparisons and indices pass on none. Where a maximum is
    tied, the first element gets it all. A loop is written out.

    Args:
        loss: A tensor with one element.
        tensors: What to differentiate by: inputs, states, or anything computed from them.

    Returns:
        A gradient for each, of its shape. It is zero if the loss does not depend on the tensor.

    Raises:
        GraphError: If the loss has several elements, a tensor is a constant, or the way from one to the
            loss leads through a primitive of your own.

    Example:
        >>> x = accel.input("x", 2)
        >>> (slope,) = accel.grad((x * x).sum(), [x])
        >>> accel.Graph({"slope": slope}).evaluate({"x": [1, -3]})["slope"]
        array([ 2., -6.])
    """
    if not isinstance(loss, Tensor) or loss.size != 1:
        raise GraphError(f"a gradient is of a tensor with one element, not {loss!r}; take its sum or mean")
    if isinstance(tensors, Tensor):
        raise GraphError("grad takes a list of tensors, as in grad(loss, [w])")
    tensors = list(tensors)
    for tensor in tensors:
        if not isinstance(tensor, Tensor) or isinstance(tensor.op, ops.Constant):
            raise GraphError(f"{tensor!r} is a constant, which is folded away; make it an input or a state")
    written_out = unrolled([loss])
    loss, targets = written_out[loss], [written_out.get(tensor, tensor) for tensor in tensors]
    walk = _Backward(loss, targets)
    head = walk.passed({loss: constant(np.ones(loss.shape))}, walk.head)
    entering = {x: slope for x, slope in head.items() if x not in walk.head and walk.places(x)}
    power = _power_of(entering.values())
    if power is not None:
        entering = {x: elementwise(_TO_UNIT, slope, -power) for x, slope in entering.items()}
    body = walk.passed(entering, [x for x in walk.order if x not in walk.head])

    def gradient(target: Tensor) -> Tensor:
        parts = [head[target]] if target in head and target not in entering else []
        if target in body:
            parts.append(body[target] if power is None else elementwise(_FROM_UNIT, body[target], power))
        return sum(parts[1:], parts[0]) if parts else constant(np.zeros(target.shape))

    return [gradient(target) for target in targets]


def _power_of(slopes: Iterable[Tensor]) -> Tensor | None:
    """The exponent of the largest slope. None if they are known before the program runs."""
    peaks = [abs(slope).max() for slope in slopes]
    if all(isinstance(peak.op, ops.Constant) for peak in peaks):
        return None
    return exponent(functools.reduce(maximum, peaks))


class _Backward:
    """`order` runs from the loss back to the inputs. `head` is the part of it that follows every product."""

    def __init__(self, loss: Tensor, targets: Sequence[Tensor]) -> None:
        self._targets, self._moved = set(targets), set(targets)
        forwards = ordered([loss])
        for tensor in forwards:
            if self.places(tensor):
                self._moved.add(tensor)
        self.order, self._known = forwards[::-1], set(forwards)
        body = {x for x in forwards if isinstance(x.op, ops.Contract) and x in self._moved}
        for tensor in self.order:
            if tensor in body:
                body.update(tensor.args)
        self.head = dict.fromkeys(x for x in self.order if x not in body)

    def places(self, tensor: Tensor) -> list[int]:
        """The operands through which a target moves the tensor."""
        return [i for i, arg in enumerate(tensor.args) if arg in self._moved and has_gradient(tensor, i)]

    def passed(self, slopes: Slopes, through: Collection[Tensor]) -> Slopes:
        """The slopes, once those of the tensors in `through` have been passed back in turn."""
        slopes = dict(slopes)
        for tensor in through:
            if tensor not in slopes:
                continue
            slope, places = slopes[tensor], self.places(tensor)
            if len(places) > 1 or isinstance(tensor.op, ops.Contract | ops.Fold | ops.RowFunction):
                slope = self._stored(tensor, slope)
            for place in places:
                source, part = backward(tensor.op, tensor, place, slope, self._targets)
                slopes[source] = self._stored(source, slopes[source]) + part if source in slopes else part
                for made in ordered([slopes[source]], self._known):
                    made.source = f"{tensor.name or tensor.source} (backward)"
                    self._known.add(made)
        return slopes

    def _stored(self, tensor: Tensor, slope: Tensor) -> Tensor:
        """A slope that goes through memory does so in 16 bits, once it has been scaled."""
        if tensor in self.head or isinstance(slope.op, ops.Constant):
            return slope
        return Tensor(_ROUNDED, [slope], slope.shape)
