"""Where a graph's values come from: inputs, states, and the variables of loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.rewriting import loop
from accel.graph.tensor import Operand, Tensor, as_tensor, checked_format
from accel.ir.format import OPERAND_BITS, Format


def input(
    name: str, shape: int | Sequence[int], format: Format | None = None, *, bits: int = OPERAND_BITS
) -> Tensor:
    """A tensor that the host writes.

    Args:
        name: What samples and sessions call it.
        shape: Its fixed shape.
        format: How its integers stand for real numbers. Without one, calibration chooses.
        bits: The width that calibration starts from. One under 16 is kept; others grow if they must.

    Returns:
        The tensor.

    Raises:
        GraphError: If the shape is not made of positive whole numbers.

    Example:
        >>> accel.input("image", (3, 32, 32), accel.Format(8, signed=False)).shape
        (3, 32, 32)
    """
    extents = np.atleast_1d(shape)
    if extents.size and extents.dtype.kind not in "iu":
        raise GraphError(f"shapes are fixed, so that of '{name}' takes whole numbers, unlike {shape}")
    return Tensor(ops.Input(name, checked_format(format), bits), [], extents)


def state(name: str, initial: ArrayLike, format: Format | Tensor) -> Tensor:
    """A tensor that stays on the device. A graph's `updates` give its value for the next run.

    Args:
        name: What sessions call it.
        initial: Its values before the first run.
        format: Its format, or a tensor that it must hold exactly.

    Returns:
        The tensor, as it is before each run.

    Raises:
        GraphError: If there is no format, or `initial` lies outside it.
    """
    values = np.array(initial, dtype=np.float64)
    if isinstance(format, Tensor):
        return Tensor(ops.State(name, None, values), [format], values.shape)
    if not checked_format(format):
        raise GraphError(f"the state '{name}' needs a format, as calibration cannot tell how far it will go")
    # One step of grace lets a format that ends just under 1 start at 1.
    low, high = format.real([format.low - 1, format.high + 1])
    if not ((low <= values) & (values <= high)).all():
        raise GraphError(
            f"the state '{name}' starts from {values.min():g} to {values.max():g}, "
            f"but its format {format} holds {format.real(format.low):g} to {high:g}"
        )
    return Tensor(ops.State(name, format, values), [], values.shape)


def repeat(
    count: int,
    body: Callable[..., Tensor | Sequence[Tensor]],
    *initial: Operand,
    formats: Sequence[Format | None] | None = None,
) -> tuple[Tensor, ...]:
    """Apply a function to its own results many times, on the device.

    Args:
        count: How many times.
        body: Takes one tensor for each variable, and returns their next values.
        *initial: The variables' first values.
        formats: One for each variable. Calibration chooses any that is None, over all the steps.

    Returns:
        The variables' last values.

    Raises:
        GraphError: If the body changes a variable's shape, or the count is under 1.

    Example:
        >>> (y,) = accel.repeat(3, lambda v: 2 * v, accel.input("x", ()))
        >>> float(accel.Graph({"y": y}).evaluate({"x": 1})["y"])
        8.0
    """
    starts = [as_tensor(value) for value in initial]
    if count < 1 or len(formats or starts) != len(starts):
        raise GraphError("a loop needs a count of at least 1, and one format for each variable or none")
    chosen = formats or [None] * len(starts)
    carries = [Tensor(ops.Carry(format), [], start.shape) for start, format in zip(starts, chosen)]
    returned = body(*carries)
    results = [as_tensor(x) for x in (returned if isinstance(returned, Sequence) else [returned])]
    taken, given = [x.shape for x in starts], [x.shape for x in results]
    if taken != given:
        raise GraphError(f"a loop's body takes shapes {taken} but returns {given}")
    finished = loop(count, carries, results, starts)
    return tuple(Tensor(ops.Result(position), [finished], x.shape) for position, x in enumerate(starts))
