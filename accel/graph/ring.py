"""The last frames of a stream, kept on the device."""

from __future__ import annotations

import numpy as np

from accel.graph.elements import where
from accel.graph.shapes import put, windows
from accel.graph.tensor import Tensor
from accel.graph.variables import state
from accel.ir.format import Format


def history(name: str, frame: Tensor, length: int) -> tuple[Tensor, dict[Tensor, Tensor]]:
    """Keep a tensor's last values on the device. Runs before the first count as zeros.

    Each frame is written twice, `length` rows apart, so that the frames always lie in order somewhere in the
    ring and reading them copies nothing.

    Args:
        name: Names the ring's two states.
        frame: The tensor to keep.
        length: How many runs to keep it for, this one included.

    Returns:
        The frames, oldest first, and the updates that the graph needs to keep them.
    """
    if length == 1:
        return frame[None], {}
    ring = state(f"{name}.ring", np.zeros((2 * length, *frame.shape)), frame)
    head = state(f"{name}.head", 0, Format(length.bit_length(), 0, signed=False))
    filled = put(put(ring, head, frame), head + length, frame)
    spans = windows(filled[1:], (length,), axes=0)
    frames = spans[head].transpose(-1, *range(frame.ndim))
    return frames, {ring: filled, head: where(head < length - 1, head + 1, 0)}
