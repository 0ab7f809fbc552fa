"""Focused volumes, kept in memory up to a cap so that most data sets are decoded once."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from accel.algorithms.isa.recipe import Recipe
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, check_clips, silent
from accel.host.workloads.isa.patches.volumes import (
    Decoding,
    Volume,
    check_size,
    recording,
    recordings,
    volumes,
    volumes_of_views,
)

CAP_BYTES = 512 << 20

_LOCK = threading.Lock()
"""Not a cache's own, so that a cache can be sent to another process."""


Stream = tuple[str, Recipe]
"""A modality, as a recipe shows it."""


def _key(clip: Clip, modality: str, recipe: Recipe) -> Hashable:
    """Recipes that differ only in how they learn share their volumes."""
    return clip, Decoding.of(modality, recipe), recipe.focus, recipe.view, recipe.reach


class VolumeCache:
    """Clips' volumes, for as many as fit in `cap` bytes. The others are decoded whenever they are read."""

    def __init__(self, cap: int = CAP_BYTES) -> None:
        self.room = cap
        self._held: dict[Hashable, list[Volume]] = {}

    def read(self, clip: Clip, modality: str, recipe: Recipe) -> Iterable[Volume]:
        return self._held.get(_key(clip, modality, recipe)) or volumes(clip, modality, recipe)

    def for_worker(self, clip: Clip, streams: Sequence[Stream]) -> tuple[Clip, VolumeCache]:
        """A clip and a cache of it alone, to be sent to a worker."""
        moved, part = clip.absolute(), VolumeCache(0)
        for stream in streams:
            if held := self._held.get(_key(clip, *stream)):
                part._held[_key(moved, *stream)] = held
        return moved, part

    def preload(
        self,
        clips: Sequence[Clip],
        streams: Callable[[Sequence[str]], Sequence[Stream]],
        *,
        skip_bad: bool = False,
        progress: Progress = silent,
    ) -> tuple[list[Clip], list[str]]:
        """The clips that give the `streams` for their recordings, and the messages of the others."""

        def load(clip: Clip) -> None:
            groups: dict[Decoding, list[Recipe]] = defaultdict(list)
            for modality, recipe in streams(list(recordings(clip))):
                check_size(recording(clip, modality), recipe)
                groups[Decoding.of(modality, recipe)].append(recipe)
            lengths = {x.modality: self._hold(clip, x.modality, recipes) for x, recipes in groups.items()}
            counts = [lengths.get(name) or part.frame_count for name, part in recordings(clip).items()]
            clip.check_depth_length(counts[0], counts[-1])

        usable, skipped = check_clips(clips, load, skip_bad=skip_bad, progress=progress)
        return list(usable), skipped

    def _hold(self, clip: Clip, modality: str, recipes: Sequence[Recipe]) -> int:
        """Keep a recording's volumes and return its length, or return 0 if there is no room."""
        keys, held = [_key(clip, modality, recipe) for recipe in recipes], []
        if not all(key in self._held for key in keys):
            if self.room <= 0:
                return 0
            for views in volumes_of_views(clip, modality, recipes):
                with _LOCK:
                    self.room = max(self.room - sum(volume.levels.nbytes for volume in views), 0)
                if not self.room:
                    return 0
                held.append(views)
            self._held.update(zip(keys, map(list, zip(*held))))
        return self._held[keys[0]][-1].stop
