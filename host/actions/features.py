"""One vector for a clip: learned descriptors, encoded by learned words, for each view and modality.

A clip is cut into segments of a few seconds. A segment's local descriptors are each assigned to the nearest
visual word, and summed by word. Such sums add up over segments, so a long clip streams. Normalised, weighted
and side by side, they are the clip's vector.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from accel import store
from accel.errors import InputError
from accel.host.actions.cache import Stream, VolumeCache
from accel.host.actions.codebook import Encoding, normalised
from accel.host.actions.settings import Settings, check_together, recipe_of, view_name
from accel.host.actions.views import View
from accel.host.devices import Device
from accel.host.devices.spreading import Result, leave_if_abandoned
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa.model import arrays_under
from accel.host.workloads.isa.patches.volumes import Volume, modalities

Sums = list[np.ndarray]
"""By word, for each stream."""

_PROFILE_WEIGHT = 0.5
"""Beside the actor from the front."""


@dataclass(frozen=True)
class Segment:
    """A few seconds of a clip."""

    seconds: float
    sums: Sums


@dataclass(frozen=True)
class Features:
    """What is learned without labels. `scene_share` weighs the whole scene against the views of the actor."""

    views: tuple[View, ...]
    scene_share: float = 0.5

    @classmethod
    def fit(
        cls,
        device: Device,
        clips: Sequence[Clip],
        cache: VolumeCache,
        settings: Settings,
        progress: Progress = silent,
    ) -> Features:
        sources = settings.views_for(modalities(clips))
        views = (
            View.fit(
                device,
                clips,
                cache,
                source,
                settings,
                partial(_named, progress, view_name(recipe_of(source))),
            )
            for source in sources
        )
        return cls(tuple(views))

    @property
    def encoding(self) -> Encoding:
        return self.views[0].encoding

    @property
    def weights(self) -> list[float]:
        """Each view's share. They add up to 1."""
        kinds = np.array([view.recipe.view for view in self.views])
        is_scene, own = kinds == "scene", np.where(kinds == "profile", _PROFILE_WEIGHT, 1.0)
        share = self.scene_share if 0 < is_scene.sum() < len(kinds) else float(is_scene[0])
        groups = np.where(is_scene, own[is_scene].sum(), own[~is_scene].sum())
        return list((own / groups * np.where(is_scene, share, 1 - share)).tolist())

    def in_use(self) -> Features:
        """Without the views that have no weight, which then cost nothing."""
        return replace(self, views=tuple(itertools.compress(self.views, self.weights)))

    @property
    def digest(self) -> str:
        """SHA-256 of the learned integers."""
        return store.digest({name: x for name, x in self.stored().arrays.items() if x.dtype.kind in "iu"})

    def streams(self, present: Sequence[str] = ()) -> list[Stream]:
        """What it reads of a clip, whichever recordings are present."""
        return [(modality, view.recipe) for view in self.views for modality in view.codebooks]

    @contextmanager
    def encoder(self, device: Device) -> Iterator[Callable[[Sequence[np.ndarray]], Sums]]:
        """Load the programs once. The function takes the levels of a volume for each stream."""
        with ExitStack() as stack:
            stages = [
                stack.enter_context(view.encoder(device, x)) for view in self.views for x in view.codebooks
            ]

            def encode(levels: Sequence[np.ndarray]) -> Sums:
                leave_if_abandoned()
                return [stage(each) for stage, each in zip(stages, levels)]

            yield encode

    def parts(self, sums: Sums) -> list[np.ndarray]:
        """A vector for each view, with its modalities side by side at equal weight."""
        each = (normalised(one, self.encoding) for one in sums)
        return [
            np.concatenate([next(each) for _ in view.codebooks]).astype(np.float32)
            / math.sqrt(len(view.codebooks))
            for view in self.views
        ]

    def joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """The views' vectors, or rows of them, as one."""
        return np.concatenate([x * math.sqrt(weight) for x, weight in zip(parts, self.weights) if weight], -1)

    def whole(self, segments: Iterator[Segment]) -> tuple[list[np.ndarray], float]:
        """A clip's `parts`, and the seconds of its first segment."""
        first = next(segments)
        sums = first.sums
        for segment in segments:
            sums = [a + b for a, b in zip(sums, segment.sums)]
        return self.parts(sums), first.seconds

    def vectors(
        self, device: Device, clips: Sequence[Clip], cache: VolumeCache, progress: Progress = silent
    ) -> np.ndarray:
        """One row for each clip."""
        return np.stack(
            [self.joined(x) for x, _ in self.summaries(device, clips, cache, self.whole, progress)]
        )

    def summaries(
        self,
        device: Device,
        clips: Sequence[Clip],
        cache: VolumeCache,
        summary: Callable[[Iterator[Segment]], Result],
        progress: Progress = silent,
    ) -> list[Result]:
        """The `summary` of each clip's stream of segments. Clips are shared out among the devices."""
        packed = [cache.for_worker(clip, self.streams()) for clip in clips]
        return in_order(
            device.each(partial(self._summarising, summary), packed), len(clips), "encoding", progress
        )

    @contextmanager
    def _summarising(
        self, summary: Callable[[Iterator[Segment]], Result], device: Device
    ) -> Iterator[Callable[[tuple[Clip, VolumeCache]], Result]]:
        """The job that each device gets."""
        with self.encoder(device) as encode:

            def segment(volumes: Sequence[Volume]) -> Segment:
                seconds = (volumes[0].stop - volumes[0].start) / volumes[0].rate
                return Segment(seconds, encode([volume.levels for volume in volumes]))

            def summarise(packed: tuple[Clip, VolumeCache]) -> Result:
                clip, cache = packed
                return summary(map(segment, zip(*(cache.read(clip, *stream) for stream in self.streams()))))

            yield summarise

    def checked_length(self) -> int:
        """That of a clip's vector, if the arrays suit each other."""
        return sum(view.checked_length() for view in self.in_use().views)

    def stored(self) -> store.Stored:
        """The first view stands at the top, where `IsaModel.load` finds its stack."""
        first, *others = (view.stored() for view in self.views)
        description = {"scene_share": self.scene_share, "other_views": [x.description for x in others]}
        arrays = {f"view{n}.{name}": x for n, view in enumerate(others, 2) for name, x in view.arrays.items()}
        return store.Stored(first.kind, first.description | description, first.arrays | arrays)

    @classmethod
    def restored(cls, stored: store.Stored) -> Features:
        others = [
            store.Stored(stored.kind, description, arrays_under(stored, f"view{number}."))
            for number, description in enumerate(stored.description.get("other_views", []), 2)
        ]
        views, share = tuple(map(View.restored, [stored, *others])), stored.description.get("scene_share", 0)
        check_together([view.recipe for view in views])
        if not 0 <= share <= 1 or len({view.encoding for view in views}) > 1:
            raise InputError("its views do not fit each other")
        return cls(views, share)


def in_order(
    results: Iterator[tuple[int, Result]], count: int, stage: str, progress: Progress
) -> list[Result]:
    """What `Device.each` gives, by the items' places."""
    found = {}
    for place, result in results:
        found[place] = result
        progress(stage, len(found), count, "")
    return [found[place] for place in range(count)]


def _named(progress: Progress, view: str, stage: str, done: int, total: int, remark: str) -> None:
    progress(f"{view}: {stage}", done, total, remark)
