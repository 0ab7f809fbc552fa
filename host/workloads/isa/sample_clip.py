"""The built-in sample: a simulated camera that pans, rolls and zooms over scikit-learn's two photographs."""

from __future__ import annotations

import math

import numpy as np

DESCRIPTION = "a simulated camera moving over scikit-learn's two sample photographs"


def camera_clips(frames: int = 150, height: int = 120, width: int = 160) -> dict[str, np.ndarray]:
    """Make the built-in sample video: a simulated camera that pans, rolls and zooms over two photographs.

    Args:
        frames: The length of each clip.
        height: The rows of a frame.
        width: Its columns.

    Returns:
        Grey uint8 clips, (time, y, x), under the names of scikit-learn's photographs.

    Example:
        >>> {name: clip.shape for name, clip in accel.camera_clips(4, 24, 32).items()}
        {'china': (4, 24, 32), 'flower': (4, 24, 32)}
    """
    from importlib.metadata import distribution

    from PIL import Image

    clips = {}
    for name in ("china", "flower"):
        # Importing scikit-learn for two files would take longer than training on them.
        path = distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg")
        with Image.open(str(path)) as file:
            photograph = file.convert("L").reduce(2)
        views = []
        for frame in range(frames):
            # The four periods are different primes, so that the motion does not repeat.
            roll, zoom = 0.25 * math.sin(frame / 29), 0.9 + 0.1 * math.sin(frame / 17)
            x = photograph.width / 2 + 60 * math.sin(frame / 31)
            y = photograph.height / 2 + 25 * math.sin(frame / 13)
            cos, sin = zoom * math.cos(roll), zoom * math.sin(roll)
            left, top = x - (cos * width - sin * height) / 2, y - (sin * width + cos * height) / 2
            matrix = (cos, -sin, left, sin, cos, top)
            view = photograph.transform(
                (width, height), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
            views.append(np.asarray(view))
        clips[name] = np.stack(views)
    return clips
