"""Telling the pictures that training draws, which a later run may replace, from the user's own."""

from __future__ import annotations

from pathlib import Path

TAG = {"Software": "accel train"}
"""The PNG text that marks them."""


def is_drawn_here(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return TAG.items() <= picture.info.items()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
