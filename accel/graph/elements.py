"""The functions of each element that backends compute directly: limits, choices, powers of two and tables."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.tensor import Operand, Tensor, as_tensor, checked_format, elementwise
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.ir.primitives import Primitive


def minimum(a: Operand, b: Operand) -> Tensor:
    """The lesser of each pair of elements.

    Args:
        a: A tensor, an array or a number.
        b: Another, which broadcasts against `a`.

    Returns:
        A tensor of the broadcast shape.
    """
    return elementwise("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Tensor:
    """The greater of each pair of elements.

    Args:
        a: A tensor, an array or a number.
        b: Another, which broadcasts against `a`.

    Returns:
        A tensor of the broadcast shape.
    """
    return elementwise("maximum", a, b)


def clip(x: Operand, low: Operand, high: Operand) -> Tensor:
    """Limit values on purpose. Unlike saturation, this is part of the graph's meaning and is not counted.

    Args:
        x: The values.
        low: The least result.
        high: The greatest result, which wins where it is under `low`.

    Returns:
        A tensor of the broadcast shape.
    """
    return minimum(maximum(x, low), high)


def relu(x: Operand) -> Tensor:
    """The rectifier.

    Args:
        x: The values.

    Returns:
        `x` where it is positive, and 0 elsewhere.
    """
    return maximum(x, 0)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """Choose between two values for each element. Both are computed.

    Args:
        condition: Usually a comparison. Any value but zero counts as true.
        a: The result where it is true.
        b: The result elsewhere.

    Returns:
        A tensor of the shape that all three broadcast to.
    """
    return elementwise("where", condition, a, b)


def equal(a: Operand, b: Operand) -> Tensor:
    """Compare elements, as `a == b` does.

    Args:
        a: A tensor, an array or a number.
        b: Another, which broadcasts against `a`.

    Returns:
        1 where they are equal, and 0 elsewhere.
    """
    return as_tensor(a) == b


def sign(x: Operand) -> Tensor:
    """The sign of each element.

    Args:
        x: The values.

    Returns:
        -1, 0 or 1.
    """
    x = as_tensor(x)
    return (x > 0) - (x < 0)


def floor(x: Operand) -> Tensor:
    """Round down. Of a quotient by a constant, such as `x / 10` or a mean, this is exact.

    Args:
        x: The values.

    Returns:
        The greatest whole numbers that do not exceed them.
    """
    return elementwise("floor", x)


def exponent(x: Operand) -> Tensor:
    """The position of each element's leading bit.

    Args:
        x: The values.

    Returns:
        `floor(log2(x))`. Where `x` is not positive, that of half the smallest step of its format.
    """
    return elementwise("exponent", x)


def ldexp(x: Operand, power: Operand, format: Format | None = None) -> Tensor:
    """Multiply by a power of two that is computed at run time.

    Args:
        x: The values.
        power: The exponents, which are rounded down.
        format: That of the result, of at most 32 bits. Without one it has 16 calibrated bits, or 32 proved.

    Returns:
        `x * 2**floor(power)`, rounded once.
    """
    return elementwise(ops.Ldexp(checked_format(format)), x, power)


def apply(primitive: Primitive, a: Operand, b: Operand, fraction: int = 0) -> Tensor:
    """Apply a primitive of your own. Compiling checks its `bounds` against its NumPy form.

    Args:
        primitive: A function of two integers.
        a: Its first operand.
        b: Its second.
        fraction: The integers count steps of `2**-fraction`, operands and result alike.

    Returns:
        A tensor of the broadcast shape.
    """
    return elementwise(ops.Custom(primitive, Format(VALUE_BITS, fraction)), a, b)


def table(
    x: Operand,
    function: Callable[[np.ndarray], np.ndarray],
    domain: tuple[float, float] | None = None,
    format: Format | None = None,
) -> Tensor:
    """Any NumPy function of one value, as up to 256 interpolated segments with 16-bit results.

    An operand with at most 256 possible values gets an entry for each. Where samples show that even segments
    are too coarse, compiling takes segments that follow the operand's exponent.

    Args:
        x: The operand.
        function: Maps an array to another, each value alone.
        domain: Outside it the function keeps its end values. Without one, the table covers the calibrated
            or proved range.
        format: That of the results. Without one, it is the finest that holds them.

    Returns:
        A tensor of the shape of `x`.

    Raises:
        GraphError: If `function` is not callable, the domain is empty, or the format exceeds 16 signed bits.

    Example:
        >>> graph = accel.Graph({"y": accel.table(accel.input("x", 2), np.cbrt)})
        >>> graph.evaluate({"x": [8, 27]})["y"].round(6)
        array([2., 3.])
    """
    if not callable(function):
        raise GraphError(f"a table takes a tensor and then a function, not {function!r}")
    if domain is not None and not domain[0] < domain[1]:
        raise GraphError(f"a table's domain runs from low to high, unlike {domain}")
    entries = Format(OPERAND_BITS)
    if (format := checked_format(format)) and (format.low < entries.low or format.high > entries.high):
        raise GraphError(f"a table's results are signed 16-bit numbers, which {format} exceeds")
    return elementwise(ops.Table(function, domain, format), x)
