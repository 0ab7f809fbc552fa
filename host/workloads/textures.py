"""Generated clips whose motion is known exactly."""

from __future__ import annotations

import numpy as np

WAVES = 400


def moving_texture(
    random: np.random.Generator,
    shape: tuple[int, int, int],
    velocity: tuple[float, float] = (1.0, -0.5),
    zoom: float = 0.0,
) -> np.ndarray:
    """Generate a clip of a texture that has detail at every scale, as natural pictures have.

    Args:
        random: The source of randomness.
        shape: (frames, rows, columns).
        velocity: The pixels (right, down) that every point moves from a frame to the next.
        zoom: A point also moves by this times its distance from the centre.

    Returns:
        uint8 frames [time, y, x].
    """
    count, height, width = shape
    frequency = np.exp(random.uniform(np.log(4 / max(height, width, 4)), np.log(1.6), WAVES))
    angle, phase = random.uniform(0, 2 * np.pi, (2, WAVES))
    x, y = np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2
    frames = np.empty(shape, np.uint8)
    for time in range(count):
        across = np.exp(1j * np.outer(frequency * np.cos(angle), x))
        down = np.exp(1j * (np.outer(y, frequency * np.sin(angle)) + phase))
        frames[time] = np.clip(np.rint(128 + 50 / np.sqrt(WAVES) * (down @ across).real), 0, 255)
        x, y = (x - velocity[0]) / (1 + zoom), (y - velocity[1]) / (1 + zoom)
    return frames


def texture_flow(size: tuple[int, int], velocity: tuple[float, float], zoom: float = 0.0) -> np.ndarray:
    """The flow [y, x, 2] of `moving_texture`."""
    y, x = (np.arange(extent) - (extent - 1) / 2 for extent in size)
    return np.stack(np.meshgrid(x * zoom + velocity[0], y * zoom + velocity[1]), axis=-1)


def angular_error(flow: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Degrees between the vectors (u, v, 1) of two flows [..., 2] (Barron, Fleet and Beauchemin)."""
    a, b = np.asarray(flow, np.float64), np.asarray(truth, np.float64)
    cosine = (1 + (a * b).sum(-1)) / np.sqrt((1 + (a * a).sum(-1)) * (1 + (b * b).sum(-1)))
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))
