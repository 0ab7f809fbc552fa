"""QONNX's quantisers, which Brevitas and QKeras write for FINN and hls4ml.

Each rounds to integers of any width, and gives the real values that those stand for. The integers keep that
width in the program.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from accel.errors import GraphError
from accel.frontends import quantised
from accel.frontends.onnx.registry import QUANTISED_CONSTANTS, Node, Value, operator
from accel.graph.elements import floor, maximum, minimum, sign
from accel.graph.tensor import Tensor, as_tensor
from accel.ir.format import Format

DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
WIDEST = 32

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "FLOOR": floor,
    "CEIL": lambda x: -floor(-x),
    "DOWN": quantised.truncated,
    "UP": lambda x: -sign(x) * floor(-abs(x)),
    "HALF_UP": lambda x: sign(x) * floor(abs(x) + 0.5),
    "HALF_DOWN": lambda x: -sign(x) * floor(0.5 - abs(x)),
}
"""Besides rounding to even. Up is away from zero, and down is towards it."""


def _names(*kinds: str) -> list[str]:
    return [f"{domain}.{kind}" for domain in DOMAINS for kind in kinds]


def _format(bits: np.ndarray, signed: int) -> Format:
    if bits.size != 1 or bits.item() not in range(1, WIDEST + 1):
        raise GraphError(f"its width must be one whole number of bits, from 1 to {WIDEST}")
    return Format(int(bits.item()), signed=bool(signed))


def _steps(x: Value, scale: np.ndarray, zero: np.ndarray) -> Tensor:
    """Weights are divided in their own precision, which decides those that lie half-way."""
    if not (scale > 0).all():
        raise GraphError("its scale is not positive")
    return as_tensor(x / scale + zero) if isinstance(x, np.ndarray) else x * (1 / np.float64(scale)) + zero


def _integers(steps: Tensor, format: Format, narrow: int, mode: str, *, has_halves: bool = True) -> Tensor:
    """A `narrow` range lacks the lowest signed value, or the highest unsigned one."""
    if mode.upper() not in ("ROUND", "HALF_EVEN"):
        if mode.upper() not in _ROUNDINGS:
            raise GraphError(f"rounding_mode={mode} is not supported")
        steps, has_halves = _ROUNDINGS[mode.upper()](steps), False
    whole = quantised.quantise(steps, 1, 0, format, to_even=has_halves)
    if not narrow:
        return whole
    return _held(maximum(whole, format.low + 1) if format.signed else minimum(whole, format.high - 1), format)


def _held(whole: Tensor, format: Format) -> Tensor:
    """Weights stay plain constants until a product takes them."""
    return whole.narrow(format) if quantised.constant_values(whole) is None else whole


def _signs(x: Tensor) -> Tensor:
    """1 from zero on, and -1 below."""
    return _held(1 - 2 * (x < 0), Format(2))


@operator(*_names("Quant", "IntQuant"))
def quant(
    node: Node,
    x: Value,
    scale: np.ndarray,
    zero: np.ndarray,
    bits: np.ndarray,
    *,
    narrow: int = 0,
    signed: int = 1,
    rounding_mode: str = "ROUND",
) -> Tensor:
    """One signed bit stands for -1 or 1."""
    steps, format = _steps(x, scale, zero), _format(bits, signed)
    if format == Format(1):
        return quantised.dequantise(_signs(steps), scale, zero)
    has_halves = isinstance(x, np.ndarray) or quantised.is_power_of_two(scale)
    whole = _integers(steps, format, narrow, rounding_mode, has_halves=has_halves)
    return quantised.dequantise(whole, scale, zero)


@operator(*_names("BipolarQuant"))
def bipolar_quant(node: Node, x: Value, scale: np.ndarray) -> Tensor:
    return _signs(as_tensor(x)) * scale


@operator(*_names("Trunc"))
def trunc(
    node: Node,
    x: Tensor,
    scale: np.ndarray,
    zero: np.ndarray,
    input_bits: np.ndarray,
    fifth: np.ndarray,
    output_bits: np.ndarray | None = None,
    *,
    narrow: int = 0,
    signed: int = 1,
    rounding_mode: str = "FLOOR",
) -> Tensor:
    """Drop an integer's low bits. The `fifth` input is the new scale or, in the first version, the width."""
    whole = quantised.quantise(_steps(x, scale, zero), 1, 0, Format(WIDEST), to_even=False)
    if output_bits is None:
        bits = _format(fifth, signed).bits
        dropped = _format(input_bits, signed).bits - bits
        # This version does not say whether the integers have a sign, so the format holds either kind.
        kept = _integers(whole * 2.0**-dropped, Format(bits + 1), 0, rounding_mode)
        return quantised.dequantise(kept, scale, zero)
    divisor = 2.0 ** np.rint(np.log2(np.float64(fifth) / scale))
    kept = _integers(whole * (1 / divisor), _format(output_bits, signed), narrow, rounding_mode)
    return quantised.dequantise(kept, fifth, zero / divisor)


def _register_for_weights(function: Callable[..., Tensor], *kinds: str) -> None:
    def weights(*inputs: Any, **settings: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs start with the weights, their scale and any zero point."""
        values = quantised.constant_values(function(None, *inputs, **settings))
        assert values is not None
        is_whole = not any(np.any(zero % 1) for zero in inputs[2:3])
        return values, np.broadcast_to(inputs[1].astype(np.float64), values.shape) if is_whole else None

    QUANTISED_CONSTANTS.update(dict.fromkeys(_names(*kinds), weights))


_register_for_weights(quant, "Quant", "IntQuant")
_register_for_weights(bipolar_quant, "BipolarQuant")
