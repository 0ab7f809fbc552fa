"""Focused volumes, kept in memory up to a cap so that most data sets are decoded once."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

from accel.algorithms.isa.recipe import Recipe
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, check_clips, silent
from accel.host.workloads.isa.patches.volumes import Volume, recording, recordings, volumes

CAP_BYTES = 512 << 20

_LOCK = threading.Lock()
"""Not a cache's own, so that a cache can be sent to another process."""


class VolumeCache:
    """Clips' volumes, for as many as fit in `cap` bytes. The others are decoded whenever they are read."""

    def __init__(self, cap: int = CAP_BYTES) -> None:
        self.room = cap
        self._held: dict[tuple[Clip, str, Recipe], list[Volume]] = {}

    def read(self, clip: Clip, modality: str, recipe: Recipe) -> Iterable[Volume]:
        return self._held.get((clip, modality, recipe)) or volumes(clip, modality, recipe)

    def for_worker(self, clip: Clip, recipe: Recipe) -> tuple[Clip, VolumeCache]:
        """A clip and a cache of it alone, to be sent to a worker."""
        moved, part = clip.absolute(), VolumeCache(0)
        for modality in ("image", "depth"):
            if held := self._held.get((clip, modality, recipe)):
                part._held[moved, modality, recipe] = held
        return moved, part

    def preload(
        self,
        clips: Sequence[Clip],
        recipe: Recipe,
        needed: Sequence[str] = (),
        *,
        skip_bad: bool = False,
        progress: Progress = silent,
    ) -> tuple[list[Clip], list[str]]:
        """The clips that can be read and have the `needed` modalities, and the messages of the others."""

        def load(clip: Clip) -> None:
            for modality in needed:
                recording(clip, modality)
            lengths = [
                self._hold(clip, modality, recipe) or clip.frame_count for modality in recordings(clip)
            ]
            clip.check_depth_length(lengths[0], lengths[-1])

        usable, skipped = check_clips(clips, load, skip_bad=skip_bad, progress=progress)
        return list(usable), skipped

    def _hold(self, clip: Clip, modality: str, recipe: Recipe) -> int:
        """Keep a recording's volumes and return its length, or return 0 if there is no room."""
        key, held = (clip, modality, recipe), []
        if key not in self._held:
            if self.room <= 0:
                return 0
            for volume in volumes(clip, modality, recipe):
                with _LOCK:
                    self.room = max(self.room - volume.levels.nbytes, 0)
                if not self.room:
                    return 0
                held.append(volume)
            self._held[key] = held
        return self._held[key][-1].stop
