"""From clips to what a stack reads: volumes of 8-bit levels, shaped (time, y, x, channel)."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from accel.algorithms.isa.recipe import Recipe, Triple
from accel.errors import InputError, InputWarning
from accel.host.files.video import Clip, Mode
from accel.host.workloads.isa.patches import focus
from accel.host.workloads.isa.patches.depth import actor_alone, depth_levels, is_segmented, median_distance

SEGMENT_SECONDS = 4.0
"""A focused volume shows from two thirds to four thirds of this, unless the clip is shorter."""

USUAL_RATE = 25.0
"""Frames a second of clips that state none."""

_LONGEST_SCENE = 256
"""Frames, at the usual rate."""

_CHUNK_FRAMES = 32
"""About how far each volume without focus advances."""

_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 8, 512
"""Frames, whatever rate a file claims."""


@dataclass(frozen=True)
class Volume:
    """`levels` show the clip's frames from `start` up to `stop`, which pass at `rate` a second."""

    levels: np.ndarray
    start: int
    stop: int
    rate: float


def recordings(clip: Clip) -> dict[str, Clip]:
    """A clip's recordings by modality."""
    if clip.depth:
        return {"image": clip, "depth": clip.depth.as_depth}
    return {"depth" if clip.header.mode == "depth" else "image": clip}


def parts(modality: str) -> list[str]:
    """The recordings that a stack of this modality reads."""
    return ["image", "depth"] if modality == "joint" else [modality]


def stacks(recipe: Recipe, present: Sequence[str]) -> list[str]:
    """The modalities that a recipe learns a stack for, from clips with these recordings."""
    return ["joint"] if recipe.joint else ["depth"] if recipe.view == "profile" else list(present)


def modalities(clips: Sequence[Clip]) -> list[str]:
    """The recordings that all the clips have."""
    first = list(recordings(clips[0]))
    for clip in clips:
        if list(recordings(clip)) != first:
            raise InputError(
                f"{clip.path}: has {' and '.join(recordings(clip))}, but {clips[0].path} has "
                f"{' and '.join(first)}; give clips of one kind, and pair depth with --depth, "
                "or say which they are with --modality"
            )
    if presumed := next((clip for clip in clips if not clip.depth and clip.header.presumed), None):
        warnings.warn(
            f"{presumed.path}: has one channel of more than 8 bits, so it is read as depth; say so with "
            "--modality depth, or give a camera's white with --range, such as --range 4095",
            InputWarning,
            stacklevel=1,
        )
    return first


def recording(clip: Clip, modality: str) -> Clip:
    """A clip's recording of one modality, or the video of a joint one. The error says how to give it."""
    if modality == "joint":
        recording(clip, "depth")
        return recording(clip, "image")
    found = recordings(clip)
    if modality not in found:
        if modality == "depth":
            cure = "add --depth, or --modality depth if this is depth"
        elif clip.header.presumed:
            cure = "if this is a camera's video and not depth, give its white, such as --range 4095"
        else:
            cure = "give the video as input, and depth with --depth"
        raise InputError(f"{clip.path}: has no {modality} channel, which the model needs; {cure}")
    return found[modality]


def frame_size(clip: Clip, recipe: Recipe) -> tuple[int, int]:
    """A clip's (height, width) with the short side at most the recipe's size."""
    height, width = clip.header.height, clip.header.width
    short = min(height, width)
    if short <= recipe.size:
        return height, width
    return (height * recipe.size + short // 2) // short, (width * recipe.size + short // 2) // short


def check_size(clip: Clip, recipe: Recipe) -> None:
    """Raise if the frames are smaller than a patch. A focus scales any frame to its own size."""
    (height, width), (_, rows, columns) = frame_size(clip, recipe), recipe.reach
    if not recipe.focus and (height < rows or width < columns):
        raise InputError(
            f"{clip.path}: is too small: its frames are {width} x {height}, and a patch is "
            f"{columns} x {rows}; use larger video or a recipe with smaller windows"
        )


class Decoding(NamedTuple):
    """What decides a recipe's frames and their runs. Views that agree on it are decoded once."""

    modality: str
    colour: bool
    size: int
    chunks: tuple[Triple, Triple] | None

    @classmethod
    def of(cls, modality: str, recipe: Recipe) -> Decoding:
        chunks = None if recipe.focus else (recipe.reach, recipe.stride)
        return cls(modality, recipe.of(modality).colour, recipe.size, chunks)


def frames_of(clip: Clip, modality: str, recipe: Recipe) -> Iterator[np.ndarray]:
    """Frames as (y, x, channel), at the recipe's size. The last channel of a joint one is depth."""
    source = recording(clip, modality)
    check_size(source, recipe)
    size, streams = frame_size(source, recipe), []
    for part in parts(modality):
        mode: Mode = "depth" if part == "depth" else "rgb" if recipe.colour else "grey"
        streams.append(recording(clip, part).frames(mode, size))
    if modality == "joint":
        clip.check_depth_length(clip.frame_count, recording(clip, "depth").frame_count)
    return (np.dstack(frames) for frames in zip(*streams))


def shown(frames: np.ndarray, modality: str, recipe: Recipe, rate: float) -> np.ndarray:
    """A run of frames as the levels that a stack reads."""
    levels, depth = frames, frames[..., -1]
    if recipe.view == "profile":
        actor = actor_alone(depth)
        box = focus.Box.around(depth_levels(depth, True)[..., None], recipe, cut_out=is_segmented(depth))
        return focus.in_profile(actor, median_distance(actor), box, recipe)
    if modality != "image":
        nearness = depth_levels(depth, recipe.has_fixed_length)[..., None]
        levels = np.concatenate([frames[..., :-1].astype(np.uint8), nearness], axis=-1)
    if recipe.view == "scene":
        length = min(max(round(len(frames) * USUAL_RATE / rate), 1), _LONGEST_SCENE)
        return focus.whole_scene(levels, recipe, length)
    if recipe.focus:
        return focus.cropped_to_actor(levels, recipe, cut_out=modality == "depth" and is_segmented(depth))
    return levels


def volumes_of_views(clip: Clip, modality: str, recipes: Sequence[Recipe]) -> Iterator[list[Volume]]:
    """A stream that covers a recording of any length, with a volume for each recipe of one `Decoding`."""
    first, rate = recipes[0], clip.header.rate or USUAL_RATE
    frames = frames_of(clip, modality, first)
    for start, run in _segments(frames, segment_length(clip)) if first.focus else _chunks(frames, first):
        yield [Volume(shown(run, modality, each, rate), start, start + len(run), rate) for each in recipes]


def volumes(clip: Clip, modality: str, recipe: Recipe) -> Iterator[Volume]:
    """A stream of volumes that covers a recording of any length."""
    return (volume for (volume,) in volumes_of_views(clip, modality, [recipe]))


def segment_length(clip: Clip) -> int:
    """The frames that each focused volume is made from."""
    frames = round(SEGMENT_SECONDS * (clip.header.rate or USUAL_RATE))
    return min(max(frames, _SHORTEST_SEGMENT), _LONGEST_SEGMENT)


def chunk_advance(recipe: Recipe) -> int:
    """A whole number of strides, so that the patches of all the volumes lie on one grid."""
    return math.ceil(_CHUNK_FRAMES / recipe.stride[0]) * recipe.stride[0]


def chunk_length(recipe: Recipe) -> int:
    """The frames of every volume without focus, but for a clip's last. A scene is described in such parts."""
    return chunk_advance(recipe) + max(recipe.reach[0] - recipe.stride[0], 0)


def _chunks(frames: Iterator[np.ndarray], recipe: Recipe) -> Iterator[tuple[int, np.ndarray]]:
    """Runs that overlap by just enough for each patch to lie in one. A clip shorter than that is one run."""
    advance = chunk_advance(recipe)
    held = list(itertools.islice(frames, chunk_length(recipe)))
    for start in itertools.count(0, advance):
        yield start, np.stack(held)
        fresh = list(itertools.islice(frames, advance))
        held = held[advance:] + fresh
        if not fresh:
            return


def _segments(frames: Iterator[np.ndarray], length: int) -> Iterator[tuple[int, np.ndarray]]:
    """Runs of `length` frames. The last two share what is left, so that none is a stub."""
    start, held = 0, list(itertools.islice(frames, 2 * length + 1))
    while len(held) > 2 * length:
        yield start, np.stack(held[:length])
        start, held = start + length, held[length:] + list(itertools.islice(frames, length))
    if 3 * len(held) > 4 * length:
        half = len(held) // 2
        yield start, np.stack(held[:half])
        start, held = start + half, held[half:]
    yield start, np.stack(held)
