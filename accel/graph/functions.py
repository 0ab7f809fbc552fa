"""Named functions of each element. Each stays one operation, with its true meaning, until it is lowered."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from accel.errors import GraphError
from accel.graph import formulas, ops
from accel.graph.elements import maximum, minimum, where
from accel.graph.tensor import Operand, Tensor, as_tensor, checked_format, elementwise
from accel.ir.format import Format

NEARLY_LINEAR = 2.0**-8
"""Under this, an odd function's cubic term is less than one step of 16 bits beside its linear one."""


def _rounded_to(
    format: Format | None, name: str, meaning: Callable[..., np.ndarray], formula: Callable[..., Tensor]
) -> ops.Function:
    return ops.Function(name, meaning, partial(formula, format=format), format=checked_format(format))


def _logistic(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def sigmoid(x: Operand) -> Tensor:
    """The logistic function.

    Args:
        x: The values.

    Returns:
        `1 / (1 + exp(-x))`.
    """
    return elementwise(ops.Function("sigmoid", _logistic, formulas.sigmoid, lambda x: 1 / (1 + exp(-x))), x)


def tanh(x: Operand) -> Tensor:
    """The hyperbolic tangent.

    Args:
        x: The values.

    Returns:
        Values from -1 to 1.
    """

    def definition(x: Tensor) -> Tensor:
        return where(abs(x) < NEARLY_LINEAR, x, 1 - 2 / (1 + exp(2 * x)))

    return elementwise(ops.Function("tanh", np.tanh, formulas.tanh, definition), x)


def sqrt(x: Operand, format: Format | None = None) -> Tensor:
    """The square root.

    Args:
        x: The values. Negative ones count as 0.
        format: That of the result, if calibration is not to choose it.

    Returns:
        A tensor of the same shape.
    """
    return elementwise(_rounded_to(format, "sqrt", lambda x: np.sqrt(np.maximum(x, 0)), formulas.sqrt), x)


def rsqrt(x: Operand, format: Format | None = None) -> Tensor:
    """The reciprocal of the square root.

    Args:
        x: Positive values.
        format: That of the result, if calibration is not to choose it.

    Returns:
        `1 / sqrt(x)`.
    """
    formula = partial(formulas.rsqrt, format=format)
    function = ops.Function(
        "rsqrt", lambda x: x**-0.5, formula, lambda x: 1 / sqrt(x), checked_format(format)
    )
    return elementwise(function, x)


def _quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(
        top, bottom, out=np.zeros(np.broadcast_shapes(top.shape, bottom.shape)), where=bottom != 0
    )


def divide(a: Operand, b: Operand, format: Format | None = None) -> Tensor:
    """Divide, as `a / b` does.

    Args:
        a: The dividend.
        b: The divisor. Where a tensor is 0, the result is 0.
        format: That of the result, if calibration is not to choose it.

    Returns:
        A tensor of the broadcast shape.

    Raises:
        GraphError: If `b` is a constant that holds a zero.
    """
    bottom = as_tensor(b)
    if not isinstance(bottom.op, ops.Constant):
        return elementwise(_rounded_to(format, "divide", _quotient, formulas.divide), a, bottom)
    if not bottom.op.values.all():
        raise GraphError("division by a constant zero")
    quotient = elementwise(ops.Function("divide", np.divide, formulas.divide), a, bottom)
    return quotient.narrow(format) if format else quotient


def reciprocal(x: Operand, format: Format | None = None) -> Tensor:
    """The reciprocal.

    Args:
        x: The values.
        format: That of the result, if calibration is not to choose it.

    Returns:
        `1 / x`, and 0 where `x` is 0.
    """
    return divide(1, x, format)


def exp(x: Operand, format: Format | None = None) -> Tensor:
    """The exponential. Compiled without samples, its results are held from `2**-40` to `2**40`.

    Args:
        x: The values.
        format: That of the result, if calibration is not to choose it.

    Returns:
        A tensor of the same shape.
    """
    return elementwise(_rounded_to(format, "exp", np.exp, formulas.exp), x)


def log(x: Operand) -> Tensor:
    """The natural logarithm.

    Args:
        x: Positive values.

    Returns:
        A tensor of the same shape.
    """
    return elementwise(ops.Function("log", np.log, formulas.log), x)


def _angle(y: Tensor, x: Tensor) -> Tensor:
    """`atan2` by a table of `atan(r) / r`, which keeps a small angle's relative precision."""
    across, up = abs(x), abs(y)
    ratio = minimum(across, up) / maximum(across, up)
    bend = ops.Table(lambda r: np.arctan(r + 1e-30) / (r + 1e-30), (0.0, 1.0), None)
    return formulas.in_quadrant(ratio * elementwise(bend, ratio), y, x, across < up)


def atan2(y: Operand, x: Operand) -> Tensor:
    """The angle of the point (x, y).

    Args:
        y: Its second coordinate.
        x: Its first.

    Returns:
        Radians, from -pi to pi.
    """
    # Adding zero turns a negative zero, which fixed point lacks, into a positive one.
    function = ops.Function("atan2", lambda y, x: np.arctan2(y + 0.0, x + 0.0), formulas.atan2, _angle)
    return elementwise(function, y, x)


def atan(x: Operand) -> Tensor:
    """The inverse tangent.

    Args:
        x: The values.

    Returns:
        Radians, from -pi/2 to pi/2.
    """
    return atan2(x, 1)


def sin(x: Operand) -> Tensor:
    def definition(x: Tensor) -> Tensor:
        return where(abs(x) < NEARLY_LINEAR, x, formulas.periodic(x, np.sin))

    return elementwise(
        ops.Function("sin", np.sin, partial(formulas.periodic, function=np.sin), definition), x
    )


def cos(x: Operand) -> Tensor:
    return sin(as_tensor(x) + math.pi / 2)


def stop_gradient(x: Operand) -> Tensor:
    """Let `grad` take a tensor for a constant.

    Args:
        x: The values.

    Returns:
        The same values.
    """
    return elementwise(ops.Function("stop_gradient", np.asarray, as_tensor, as_tensor), x)
