"""Flow from a clip on disk to files."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel.algorithms.arguments import positive
from accel.algorithms.flow.model import FlowModel
from accel.errors import InputError
from accel.files import refuse_overwriting
from accel.host.devices.base import Device
from accel.host.files.pictures import PICTURES, check_suffix
from accel.host.files.video import Clip, open_clip
from accel.host.files.video.writing import VIDEOS
from accel.host.workloads.flow import outputs
from accel.host.workloads.flow.colours import colour_wheel
from accel.host.workloads.flow.estimator import Flow, flow_at, flow_stream

DEFAULT_RATE = 25.0


@dataclass(frozen=True)
class Summary:
    """`digest` is the SHA-256 of the vectors, as `.flo` files hold them."""

    frames: int
    mean_speed: float
    mean_confidence: float
    full_speed: float
    digest: str


@dataclass(frozen=True)
class FlowJob:
    """`inputs` is one clip, or pictures that are its frames. Without `frame`, every step is estimated."""

    inputs: Sequence[Path]
    output: Path
    picture: Path | None = None
    confidence: Path | None = None
    frame: int | None = None
    full_speed: float | None = None
    modality: str | None = None
    value_range: str | None = None

    def run(self, device: Device, model: FlowModel, progress: Callable[[int, int], None]) -> Summary:
        clips = [
            open_clip(path, modality=self.modality, value_range=self.value_range) for path in self.inputs
        ]
        if len(clips) > 1 and any(clip.header.frames > 1 for clip in clips):
            raise InputError("flow takes one clip, or pictures that are its frames; run each clip by itself")
        header = clips[0].header
        steps = 1 if self.frame is not None else sum(clip.header.frames for clip in clips) - 1
        paths = self._checked_paths(clips, steps)
        size, full_speed = (header.height, header.width), self.full_speed
        digest, totals, count = hashlib.sha256(), np.zeros(2), 0
        with ExitStack() as stack:
            writers = [
                stack.enter_context(outputs.writing(x, size, header.rate or DEFAULT_RATE)) for x in paths
            ]
            for count, flow in enumerate(self._flows(clips, device, model), 1):
                self._check_room(paths, count)
                speed = np.sqrt(np.square(flow.vectors[..., 0]) + np.square(flow.vectors[..., 1]))
                # A video keeps one scale throughout, and its first frame says little about the rest.
                if not full_speed and steps == 1:
                    full_speed = max(float(np.percentile(speed, 99.5)), 0.5)
                full_speed = full_speed or math.hypot(*size) / 100
                for path, write in zip(paths, writers):
                    write((self.frame or 0) + count - 1, self._content(path, flow, full_speed))
                digest.update(np.ascontiguousarray(flow.vectors, "<f4"))
                totals += speed.mean(), flow.confidence.mean()
                progress(count, max(steps, count))
        mean_speed, mean_confidence = (totals / count).tolist()
        return Summary(count, mean_speed, mean_confidence, full_speed or 0, digest.hexdigest())

    def _content(self, path: Path, flow: Flow, full_speed: float) -> np.ndarray:
        if path == self.confidence:
            return np.rint(255 * flow.confidence).astype(np.uint8)
        return colour_wheel(flow.vectors, full_speed) if outputs.is_picture(path) else flow.vectors

    def _flows(self, clips: list[Clip], device: Device, model: FlowModel) -> Iterator[Flow]:
        frames = itertools.chain.from_iterable(clip.frames("grey16") for clip in clips)
        try:
            if self.frame is None:
                yield from flow_stream(frames, device, model)
            else:
                yield flow_at(frames, self.frame, device, model)
        except InputError as error:
            if any(str(path) in str(error) for path in self.inputs):
                raise
            raise InputError(f"{self.inputs[0]}: {error}") from None

    def _checked_paths(self, clips: list[Clip], steps: int) -> list[Path]:
        if self.full_speed is not None:
            positive(self.full_speed, "the full speed")
        if not outputs.is_folder(self.output):
            check_suffix(self.output, ".flo", *PICTURES, *VIDEOS)
        pictures = [path for path in (self.picture, self.confidence) if path]
        for path in pictures:
            check_suffix(path, *PICTURES, *VIDEOS)
        paths = [self.output, *pictures]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError(f"{paths[-1]}: is named for two results; give each its own path")
        sources = [x for clip in clips for x in (clip.path.iterdir() if clip.path.is_dir() else [clip.path])]
        for path in paths:
            refuse_overwriting(path, [*self.inputs, *sources])
        self._check_room(paths, steps)
        return paths

    @staticmethod
    def _check_room(paths: list[Path], steps: int) -> None:
        for path in paths:
            if steps > 1 and not outputs.holds_many(path):
                raise InputError(
                    f"{path}: holds one frame's flow; choose it with --frame, or write to a video or a folder"
                )
