"""Pictures of flow, in the colours of the Middlebury benchmark (Baker and others, 2011)."""

from __future__ import annotations

import numpy as np

_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_PLACES = np.cumsum([0, 15, 6, 4, 11, 13, 6]) / 54
"""Where each hue lies on the wheel. The eye tells more shades between some than between others."""

_ROWS_AT_ONCE = 64
"""A whole frame would take over 100 bytes a pixel on the way."""


def colour_wheel(vectors: np.ndarray, full_speed: float) -> np.ndarray:
    """Draw a flow: white at rest, a pure hue at `full_speed`, and darker past it. Red is rightwards.

    Args:
        vectors: [y, x, 2], in pixels (right, down).
        full_speed: The pixels a frame that get a pure hue.

    Returns:
        A uint8 picture [y, x, 3].

    Example:
        >>> accel.flow.colour_wheel(np.array([[[0.0, 0.0], [2.0, 0.0]]]), full_speed=2).tolist()
        [[[255, 255, 255], [255, 0, 0]]]
    """
    if vectors.ndim == 3 and len(vectors) > _ROWS_AT_ONCE:
        starts = range(0, len(vectors), _ROWS_AT_ONCE)
        return np.concatenate([colour_wheel(vectors[y : y + _ROWS_AT_ONCE], full_speed) for y in starts])
    u, v = vectors[..., 0], vectors[..., 1]
    turn = np.arctan2(v, u) / (2 * np.pi) % 1
    speed = np.hypot(u, v) / full_speed
    strength, shade = np.minimum(speed, 1), np.where(speed > 1, 0.75, 1)
    planes = [shade * (1 - strength * (1 - np.interp(turn, _PLACES, hue))) for hue in _HUES.T]
    return np.rint(255 * np.stack(planes, axis=-1)).astype(np.uint8)
