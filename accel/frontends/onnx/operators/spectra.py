"""Fourier transforms, each as one matrix product. A last axis holds the real and any imaginary part."""

from __future__ import annotations

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Ints, Node, check_size, integers, operator
from accel.graph.reductions import einsum
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor


def _waves(bins: int, samples: int, length: int) -> np.ndarray:
    """The forward transform of a signal of `length`, as a complex matrix (bins, samples)."""
    if length < 1:
        raise GraphError(f"its length is {length}")
    check_size([bins, 2, samples, 2])
    # Rounding makes the zeros at quarter turns exact.
    return np.exp(-2j * np.pi * (np.outer(np.arange(bins), np.arange(samples)) % length) / length).round(15)


def _transformed(x: Tensor, matrix: np.ndarray, *, parts: int = 2) -> Tensor:
    """(..., samples, 1 or 2) to (..., bins, parts)."""
    if x.shape[-1] > 2:
        raise GraphError(f"the last axis holds a real or a complex number, not {x.shape[-1]} values")
    real = np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])[:parts, : x.shape[-1]]
    return einsum("fosi,...si->...fo", real.transpose(2, 0, 3, 1), x)


@operator("DFT")
def fourier_transform(
    node: Node,
    x: Tensor,
    dft_length: np.ndarray | None = None,
    axis: Ints | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    (along,) = x.axes((1 if node.opset < 20 else -2) if axis is None else integers(axis))
    if along == x.ndim - 1:
        raise GraphError("its last axis holds the parts of a number, and cannot be transformed")
    is_half_given = bool(inverse and onesided)
    default = 2 * (x.shape[along] - 1) if is_half_given else x.shape[along]
    (length,) = [default] if dft_length is None else integers(dft_length)
    samples = min(x.shape[along], length // 2 + 1 if is_half_given else length)
    matrix = _waves(length // 2 + 1 if onesided and not inverse else length, samples, length)
    if is_half_given:
        # A bin stands for its mirror image too, unless it is its own.
        matrix = matrix * np.where(2 * np.arange(samples) % length, 2, 1)
    order = [*(other for other in range(x.ndim - 1) if other != along), along, x.ndim - 1]
    signal = x.transpose(order)[..., :samples, :]
    result = _transformed(signal, matrix.conj() / length if inverse else matrix, parts=2 - is_half_given)
    return result.transpose(np.argsort(order).tolist())


@operator("STFT")
def short_time_transform(
    node: Node,
    x: Tensor,
    frame_step: np.ndarray,
    window: np.ndarray | None = None,
    frame_length: np.ndarray | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    # PyTorch leaves out the last axis of a real signal.
    x = x[..., None] if x.ndim == 2 else x
    default = x.shape[1] if window is None else window.size
    (length,), (step,) = [default] if frame_length is None else integers(frame_length), integers(frame_step)
    if x.ndim != 3 or (window is not None and window.shape != (length,)):
        raise GraphError(f"it takes a signal (batch, samples, 1 or 2), and a window of {length} values")
    frames = windows(x, length, stride=step, axes=1).transpose(0, 1, 3, 2)
    matrix = _waves(length // 2 + 1 if onesided else length, length, length)
    return _transformed(frames, matrix if window is None else matrix * window)
