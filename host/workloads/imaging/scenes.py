"""Generated pictures whose right answers are known."""

from __future__ import annotations

import numpy as np

from accel.host.workloads.textures import moving_texture


def texture(
    random: np.random.Generator, size: tuple[int, int], bits: int = 8, channels: int = 1
) -> np.ndarray:
    """Generate a picture with detail at every scale, down to its last bit.

    Args:
        random: The source of randomness.
        size: (rows, columns).
        bits: 8 or 16.
        channels: How many, each with its own texture.

    Returns:
        uint8 or uint16: [y, x] for one channel, and otherwise [y, x, channel].
    """
    picture = np.dstack([moving_texture(random, (1, *size))[0] for _ in range(channels)])
    if bits == 16:
        picture = picture.astype(np.uint16) << 8 | random.integers(0, 256, picture.shape, np.uint16)
    return picture if channels > 1 else picture[..., 0]


def stereo_pair(
    random: np.random.Generator, size: tuple[int, int], disparities: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Generate two views of two boards before a wall, with noise and unequal exposure.

    Args:
        random: The source of randomness.
        size: (rows, columns).
        disparities: All true disparities are under this.

    Returns:
        The left and right views in uint8, and the left view's true disparities.
    """
    height, width = size
    left, right, truth = np.zeros((3, height, width))
    y, x = np.indices(size, sparse=True)
    boards = [(0.15, 0.5, 0.5, np.inf), (0.45, 0.35, 0.45, 0.2), (0.8, 0.65, 0.75, 0.15)]
    for nearness, row, column, reach in boards:
        shift = nearness * (disparities - 1)
        views = moving_texture(random, (2, height, width), (-shift, 0))
        rows = abs(y / height - row) < reach
        seen = [rows & (abs((x + offset) / width - column) < reach) for offset in (0, shift)]
        left[seen[0]], right[seen[1]], truth[seen[0]] = views[0][seen[0]], views[1][seen[1]], shift
    noisy = np.rint(random.normal([left, 0.9 * right + 10])).clip(0, 255).astype(np.uint8)
    return noisy[0], noisy[1], truth


def emblem(side: int) -> np.ndarray:
    """Draw a target for the detector: a dark ring with a diagonal cross.

    Args:
        side: In pixels.

    Returns:
        A square picture in uint8.
    """
    y, x = (np.indices((side, side)) + 0.5) / side * 2 - 1
    radius = np.hypot(x, y)
    distance = np.minimum(abs(radius - 0.7), np.where(radius < 0.7, abs(abs(x) - abs(y)) / np.sqrt(2), 1))
    return np.rint(220 - 190 * np.clip((0.12 - distance) * side / 2 + 0.5, 0, 1)).astype(np.uint8)
