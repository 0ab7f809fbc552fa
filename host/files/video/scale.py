"""The scale of numbers whose type has none: floating-point, signed and 32-bit ones.

By custom such pictures run from 0 to 1, 255 or 65535, and such depth is in metres or millimetres. A census
of the whole clip says which, but only if it leaves no doubt. A wide band of doubt lies between any two
readings, and a clip in it is refused with the option that settles it. So a few stray pixels can never turn
one reading into another. Black pixels fit every reading, and are not counted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.host.files.video.pixels import BYTE_RANGE, UNIT_RANGE, WORD_RANGE, Range

_STRAY_SHARE = 0.01
"""So many of the pixels may lie outside a range. They are read as black or white."""

_TELLING_SHARE = 0.05
_FEWEST_TELLING = 5
"""So many must be too bright for a smaller range, before a larger one is believed."""

_OVERSHOOT = {UNIT_RANGE: (-0.2, 1.5), BYTE_RANGE: (-51, 300), WORD_RANGE: (-300, 65535)}
"""What still counts as inside each range: filtered pictures overshoot it a little."""

_ROOM_METRES = 20
"""Real numbers up to here may be a dark picture from 0 to 255, a bright one from 0 to 1, or metres."""

_FARTHEST_METRES = 100
_DEPTH_MAJORITY = 0.75
"""Depth is in metres if this share of it is under 100, and in millimetres if as much is over."""

_UPPER_LIMITS = (0, _ROOM_METRES, _FARTHEST_METRES, *(high for _, high in _OVERSHOOT.values()))


class Census:
    """How many of a clip's numbers lie beyond each of the limits that tell its scale."""

    def __init__(self, path: Path, frames: Iterable[np.ndarray]) -> None:
        self.path = path
        self.above: Counter[float] = Counter()
        self.below: Counter[float] = Counter()
        self.total = self.not_finite = 0
        self.least, self.most, self.real = np.inf, -np.inf, False
        for frame in frames:
            self._count(frame)

    def _count(self, frame: np.ndarray) -> None:
        self.total += frame.size
        self.real |= frame.dtype.kind == "f"
        least, most = float(frame.min()), float(frame.max())
        if not np.isfinite([least, most]).all():
            finite = frame[np.isfinite(frame)]
            self.not_finite += frame.size - finite.size
            frame, least, most = finite, float(finite.min(initial=0)), float(finite.max(initial=0))
        self.least, self.most = min(self.least, least), max(self.most, most)
        self.above.update({x: int(np.count_nonzero(frame > x)) for x in _UPPER_LIMITS if x < most})
        lower_limits = (0, *(low for low, _ in _OVERSHOOT.values()))
        self.below.update({x: int(np.count_nonzero(frame < x)) for x in lower_limits if x > least})

    def evident_range(self) -> Range | None:
        """The customary range that the numbers fill, or None if there is any doubt."""
        counted = self.above[0] + self.below[0]
        telling = max(_TELLING_SHARE * counted, _FEWEST_TELLING)
        too_bright_for_unit = _ROOM_METRES if self.real else _OVERSHOOT[UNIT_RANGE][1]
        believed = {
            UNIT_RANGE: True,
            BYTE_RANGE: self.above[too_bright_for_unit] >= telling,
            WORD_RANGE: self.above[_OVERSHOOT[BYTE_RANGE][1]] >= telling,
        }
        for candidate, (low, high) in _OVERSHOOT.items():
            if believed[candidate] and self.below[low] + self.above[high] <= _STRAY_SHARE * counted:
                return candidate
        return None

    def brightness_range(self) -> Range:
        """The range of a picture. The error says what is in doubt, and which option settles it."""
        if self.not_finite > _STRAY_SHARE * self.total:
            raise InputError(
                f"{self.path}: has many pixels that are NaN or infinite; add --modality depth if they are "
                "holes in depth, or --range BLACK:WHITE to read NaN as black"
            )
        if found := self.evident_range():
            return found
        raise InputError(
            f"{self.path}: its numbers run from {self.least:.6g} to {self.most:.6g}, which does not say what "
            "is white; add --range, such as --range 255 or --range -1:1, or --modality depth if they are "
            "distances (in Python, value_range= and modality=)"
        )

    def millimetres_per_unit(self) -> int:
        """1000 for floating-point depth in metres, and 1 for that in millimetres."""
        far_share = self.above[_FARTHEST_METRES] / max(self.above[0], 1)
        if 1 - _DEPTH_MAJORITY < far_share < _DEPTH_MAJORITY:
            raise InputError(
                f"{self.path}: {far_share:.0%} of its depth is over {_FARTHEST_METRES}, so it may be in "
                "metres or in millimetres; save it as uint16, whose numbers are taken as they are"
            )
        return 1 if far_share >= _DEPTH_MAJORITY else 1000
