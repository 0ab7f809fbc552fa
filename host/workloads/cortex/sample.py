"""Seeded video for targets and trials."""

from __future__ import annotations

import numpy as np


def drifting_textures(frames: int, size: tuple[int, int], seed: int | np.random.Generator = 0) -> np.ndarray:
    """Generate a video of two blotchy sheets that slide over each other, one right and one down.

    Args:
        frames: How many. Each sheet moves a pixel a frame.
        size: (rows, columns).
        seed: A number, or a source of randomness.

    Returns:
        uint8 frames [time, y, x].
    """
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(seed).normal(size=(2, *size))
    first, second = gaussian_filter(noise, (0, 2, 2), mode="wrap") * 5
    video = [np.roll(first, frame, axis=1) + np.roll(second, frame, axis=0) for frame in range(frames)]
    return np.rint(127.5 + 127.5 * np.tanh(np.array(video) / 2)).astype(np.uint8)
