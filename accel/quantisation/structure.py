"""Questions about a graph's structure that several passes ask, and constant arrays that follow its views."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from accel.graph import ops
from accel.graph.computation import Computation
from accel.graph.tensor import Tensor, ordered
from accel.ir.format import OPERAND_BITS, Format

_INDEX = Format(2 * OPERAND_BITS)
_COUNTERS = _INDEX, Format(1, signed=False)
"""The formats of a model's indices and of its booleans."""


class Output(ops.Op):
    """Marks an output, so that its format is chosen like any other operation's precision."""

    def real(self, shape: tuple[int, ...], *args: np.ndarray) -> np.ndarray:
        return args[0]


def values_of(tensor: Tensor) -> np.ndarray | None:
    return tensor.op.values if isinstance(tensor.op, ops.Constant) else None


def is_constant(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.Constant)


def is_map(tensor: Tensor, *functions: str) -> bool:
    """Whether it is one of these functions of each element, exact or named."""
    return isinstance(tensor.op, ops.Map | ops.Function) and tensor.op.label in functions


def with_constant(tensor: Tensor, *functions: str) -> tuple[Tensor, np.ndarray] | None:
    """The computed operand and the constant, if the tensor is one of these symmetric functions of the two."""
    if is_map(tensor, *functions):
        for computed, other in (tensor.args, tensor.args[::-1]):
            if (values := values_of(other)) is not None:
                return computed, values
    return None


def is_elementwise(tensor: Tensor) -> bool:
    kinds = ops.Map | ops.Function | ops.Table | ops.Ldexp | ops.Narrow | ops.Quantise | ops.Custom
    return isinstance(tensor.op, kinds) and not isinstance(tensor.op, ops.RowFunction | ops.Selection)


def is_padding(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.Assemble) and tensor.op.fill is not None


def is_view(tensor: Tensor) -> bool:
    """Whether it only rearranges, or pads, the elements of its one operand."""
    return isinstance(tensor.op, ops.Reindex | ops.Reshape) or is_padding(tensor)


def is_operation(tensor: Tensor) -> bool:
    """Whether it has values of its own, and so a precision: it is neither a view nor a constant."""
    return not (is_view(tensor) or is_constant(tensor))


def behind_views(tensor: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The tensor that holds the elements, and the views of it that lead here, in order."""
    views: list[Tensor] = []
    while is_view(tensor):
        views.insert(0, tensor)
        tensor = tensor.args[0]
    return tensor, views


def permutation(tensor: Tensor) -> list[int] | None:
    """The order of its operand's axes, if the tensor is a transpose. Axes of length 1 keep their order."""
    if not isinstance(tensor.op, ops.Reindex):
        return None
    source = tensor.args[0].shape
    if sorted(source) != sorted(tensor.shape) or any(sum(map(abs, step)) > 1 for step in tensor.op.steps):
        return None
    short = [axis for axis, extent in enumerate(source) if extent == 1]
    order = [step.index(1) if 1 in step else short.pop(0) if short else -1 for step in tensor.op.steps]
    is_whole = sorted(order) == list(range(len(source))) and tensor.shape == tuple(source[i] for i in order)
    return order if is_whole else None


def is_stated(tensor: Tensor) -> bool:
    """Whether its rounding is the user's or the model's choice: a format, or fewer than 16 bits."""
    if isinstance(tensor.op, ops.Narrow | ops.Input) and tensor.op.bits < OPERAND_BITS:
        return True
    return stated_format(tensor) is not None


def stated_format(tensor: Tensor) -> Format | None:
    first = tensor
    while isinstance(first.op, ops.Put):
        first = first.args[0]
    keeps_format = first is tensor or isinstance(first.op, ops.State | ops.Carry)
    return getattr(first.op, "format", None) if keeps_format else None


def is_open_narrow(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.Narrow) and not is_stated(tensor)


def layer_parts(tensor: Tensor) -> tuple[Tensor, np.ndarray] | None:
    """The computed operand and the weights, if the tensor is a product whose weights are ours to round."""
    if isinstance(tensor.op, ops.Contract):
        for computed, other in (tensor.args, tensor.args[::-1]):
            if (weights := values_of(other)) is not None:
                return computed, weights
    return None


def multiply_adds(tensor: Tensor) -> int:
    if not isinstance(tensor.op, ops.Contract):
        return 0
    return math.prod(np.broadcast_shapes(*(arg.shape for arg in tensor.args)))


def compact(values: ArrayLike) -> np.ndarray:
    """The array with length 1 along each axis on which it is constant. One value has no axes at all."""
    array = np.asarray(values, np.float64)
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.shape[axis] > 1 and (array.strides[axis] == 0 or np.allclose(array, first, 1e-14, 0)):
            array = first
    return array.reshape(()) if array.size == 1 else array


def lined_up(values: np.ndarray, ndim: int) -> np.ndarray:
    return values.reshape((1,) * (ndim - values.ndim) + values.shape)


def varying_axes(values: np.ndarray, ndim: int) -> set[int]:
    return {axis for axis, extent in enumerate(lined_up(values, ndim).shape) if extent > 1}


def through(view: Tensor, values: np.ndarray) -> np.ndarray:
    """An array that broadcasts against a view's operand, made to broadcast against the view."""
    if values.ndim == 0:
        return values
    source = view.args[0]
    if isinstance(view.op, ops.Assemble):
        values = lined_up(values, view.ndim)
        ends = zip(view.op.origins[0], source.shape, view.shape, values.shape)
        return np.pad(
            values, [(start, new - old - start) if n > 1 else (0, 0) for start, old, new, n in ends], "edge"
        )
    return compact(view.op.real(view.shape, np.broadcast_to(values, source.shape)))


def _gives_whole_numbers(tensor: Tensor) -> bool:
    """A quantised model's integers do not count, since they stand for real values."""
    is_counter = isinstance(tensor.op, ops.Input | ops.Narrow | ops.Carry) and tensor.op.format in _COUNTERS
    return is_counter or isinstance(tensor.op, ops.Argmax) or is_map(tensor, "less", "floor", "floor_divide")


def _exact_operands(tensor: Tensor) -> tuple[Tensor, ...]:
    """The operands that make the tensor whole if they all are. None if it need not be even then."""
    op = tensor.op
    if isinstance(op, ops.Take):
        return tensor.args[:1]
    if isinstance(op, ops.ScatterAdd) or is_map(tensor, "where"):
        return tensor.args[1:]
    if isinstance(op, ops.Assemble):
        return tensor.args if (op.fill or 0) % 1 == 0 else ()
    moves = isinstance(op, ops.Reindex | ops.Reshape | ops.Fold)
    return tensor.args if moves or is_map(tensor, "add", "multiply", "minimum", "maximum", "absolute") else ()


class Structure:
    """What lies before and after each tensor of a computation."""

    def __init__(self, computation: Computation) -> None:
        self.computation = computation
        self.tensors = computation.all_tensors
        self.readers = computation.readers

    def _spreading_forward(self, sources: type | tuple[type, ...]) -> set[Tensor]:
        found: set[Tensor] = set()
        for tensor in self.tensors:
            results = tensor.op.results if isinstance(tensor.op, ops.Repeat) else ()
            if isinstance(tensor.op, sources) or not found.isdisjoint([*tensor.args, *results]):
                found.add(tensor)
        return found

    @cached_property
    def computed(self) -> set[Tensor]:
        """The tensors that depend on an input, a state or a loop's variable."""
        return self._spreading_forward((ops.Input, ops.State, ops.Carry))

    @cached_property
    def after_product(self) -> set[Tensor]:
        return self._spreading_forward(ops.Contract)

    @cached_property
    def whole(self) -> set[Tensor]:
        """Indices, counts and flags: the results of exact arithmetic on what can only be whole numbers."""
        found: set[Tensor] = set()

        def is_whole(x: Tensor) -> bool:
            if (values := values_of(x)) is None:
                return x in found or _gives_whole_numbers(x)
            return np.abs(values).max() <= _INDEX.high and np.array_equal(values, np.rint(values))

        for tensor in self.tensors:
            # Computed operands come first, so that weights are seldom searched.
            operands = sorted(_exact_operands(tensor), key=is_constant)
            if isinstance(tensor.op, ops.Selection) or (operands and all(map(is_whole, operands))):
                found.add(tensor)
        return found

    def _before_product(self, barriers: tuple[type, ...]) -> set[Tensor]:
        found: set[Tensor] = set()
        for tensor in reversed(self.tensors):
            if isinstance(tensor.op, ops.Contract) or (
                tensor in found and not isinstance(tensor.op, barriers)
            ):
                found.update(tensor.args)
        return found

    @cached_property
    def before_product(self) -> set[Tensor]:
        return self._before_product(())

    @cached_property
    def feeds_product(self) -> set[Tensor]:
        """The tensors that reach a product without being normalised, or rounded by the model, on the way."""
        return self._before_product((ops.RowFunction, ops.Selection, ops.Quantise))

    def is_in_head(self, tensor: Tensor) -> bool:
        """Whether it follows a product, and no other follows it."""
        return tensor in self.after_product and tensor not in self.before_product

    def uses(self, tensor: Tensor) -> list[tuple[Tensor, list[Tensor]]]:
        """Each operation that reads the tensor's elements, with the views through which it does."""
        found = []
        for reader in self.readers[tensor]:
            if is_view(reader):
                found += [(user, [reader, *views]) for user, views in self.uses(reader)]
            else:
                found.append((reader, []))
        return found

    @cached_property
    def argument(self) -> dict[Tensor, Tensor]:
        """For a tensor that is a function of each element of one other, that other, as far back as it goes.

        This finds an activation however an exporter spells it: `x * sigmoid(x)`, or GELU from `erf`.
        """
        found: dict[Tensor, Tensor] = {}
        for tensor in self.tensors:
            if is_elementwise(tensor) and not is_stated(tensor):
                sources = {found.get(arg, arg) for arg in tensor.args if not is_constant(arg)}
                if len(sources) == 1 and (source := sources.pop()).shape == tensor.shape:
                    found[tensor] = source
        return found


def function_between(argument: Tensor, tensor: Tensor, points: np.ndarray) -> np.ndarray:
    """The values of a function of each element of `argument`, where that has the values `points`."""
    known = {argument: points}
    for each in ordered([tensor], known):
        values, args = values_of(each), [known[arg] for arg in each.args]
        with np.errstate(all="ignore"):
            shape = np.broadcast_shapes(*(arg.shape for arg in args))
            known[each] = each.op.real(shape, *args) if values is None else compact(values)
    return known[tensor]
