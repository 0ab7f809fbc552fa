"""When anything happens in a video, and where an action is likely to begin or end."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import ndimage

from accel.host.workloads.isa.patches.depth import depth_levels
from accel.host.workloads.isa.patches.focus import resized

_THUMBNAIL = (24, 32)

_LAG_SECONDS, _WINDOW_SECONDS, _PAUSE_SECONDS = 0.16, 0.3, 0.8
"""Frames so far apart are compared, changes are averaged over so long, and a shorter pause ends nothing."""

_LEAST_GROWTH, _LEAST_CHANGE = 0.15, 64.0
"""By this share, and by this sum of squared levels, change over the lag exceeds that over one frame."""

_CUT_RATIO = 3
"""A cut changes the picture so many times as much as the frames around it."""


def thumbnails(frames: np.ndarray, modality: str) -> np.ndarray:
    """(frame, values): small levels, in which the sensor's noise has averaged out."""
    levels = depth_levels(frames[..., -1], False)[..., None] if modality == "depth" else frames[..., :3]
    if modality == "joint":
        levels = frames[..., :-1].astype(np.uint8)
    return np.asarray(resized(levels, _THUMBNAIL).mean(-1, dtype=np.float32).reshape(len(frames), -1))


def _change(pictures: np.ndarray, lag: int) -> np.ndarray:
    """For each frame, the sum of squared differences between two frames around it, `lag` apart."""
    sums = np.square(pictures[lag:] - pictures[:-lag], dtype=np.float64).sum(1)
    return np.pad(sums, ((lag + 1) // 2, lag // 2), "edge")


def active_stretches(pictures: np.ndarray, rate: float) -> list[tuple[int, int]]:
    """Where something moves. A movement's change grows with time, and that of noise or flicker does not."""
    lag = max(round(_LAG_SECONDS * rate), 2)
    if len(pictures) <= lag:
        return []
    window, pause = (min(max(round(x * rate), 1), len(pictures)) for x in (_WINDOW_SECONDS, _PAUSE_SECONDS))
    # A cut spoils `lag` frames, which a median over more than twice as many leaves out.
    near, far = (ndimage.median_filter(_change(pictures, x), max(window, 2 * lag + 1)) for x in (1, lag))
    active = far - near > np.maximum(_LEAST_GROWTH * near, _LEAST_CHANGE)
    if not active.any():
        return []
    for (part,) in ndimage.find_objects(ndimage.label(~active)[0]):
        active[part] = part.stop - part.start < pause
    return [(part.start, part.stop) for (part,) in ndimage.find_objects(ndimage.label(active)[0])]


def boundaries(pictures: np.ndarray, spacing: int) -> list[int]:
    """The two ends, and one frame in each `spacing`: a cut if there is one, or else the stillest."""
    found = [0]
    if len(pictures) > 1:
        change = _change(pictures, 1)
        jump = change / (ndimage.median_filter(change, 5) + _LEAST_CHANGE)
        calm = ndimage.uniform_filter1d(change, 3)
        for start, stop in itertools.pairwise([*range(1, len(pictures), spacing), len(pictures)]):
            is_cut = jump[start:stop].max() > _CUT_RATIO
            found.append(start + int(jump[start:stop].argmax() if is_cut else calm[start:stop].argmin()))
    return [*found, len(pictures)]
