"""Running the flow model on a device: for one step of a clip, or for every step of a stream."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from accel.algorithms.flow.model import FlowModel
from accel.algorithms.flow.temporal import TAP_FORMAT
from accel.errors import InputError
from accel.graph.ring import history
from accel.graph.variables import input
from accel.host import cache
from accel.host.devices.base import Device
from accel.host.devices.budget import load_within_budget
from accel.host.devices.compact import read_compactly
from accel.host.devices.session import Session
from accel.host.workloads.flow.hot_pixels import without_hot_pixels
from accel.ir.format import Format
from accel.ir.program import Program
from accel.quantisation.graph import Graph

LARGEST_FRAME = 4096 * 2304
LONGEST_CLIP = 1 << 40

LARGEST_RING = 1 << 25
"""Pixels in all the frames that the device keeps. Compiling a ring takes about 50 bytes for each of them, so
more stay on the host, and are sent again for every step."""

FRAME = Format(16)
"""Brightness around mid-grey. One format serves 8-bit and 16-bit clips."""


@dataclass(frozen=True)
class Flow:
    """The motion from one frame to the next.

    Args:
        vectors: [y, x, 2], in pixels (right, down).
        confidence: [y, x], from 0 to 1.
    """

    vectors: np.ndarray
    confidence: np.ndarray


def centred(frames: np.ndarray) -> np.ndarray:
    """uint8 or uint16 pixels in the format `FRAME`."""
    wide = frames * np.uint16(257) if frames.dtype == np.uint8 else frames
    return (wide ^ np.uint16(1 << 15)).view(np.int16)


def step_graph(model: FlowModel, shape: tuple[int, ...], reference: int) -> Graph:
    """The model over the input `frames`, of shape [time, y, x]."""
    return Graph(model(input("frames", shape, FRAME), reference))


def stream_graph(model: FlowModel, size: tuple[int, ...]) -> Graph:
    """The model over a ring that takes one `frame` a run. `filters` weigh the ring's frames, oldest first."""
    before, after = model.reach
    frames, updates = history("frames", input("frame", size, FRAME), before + after)
    filters = input("filters", (3, before + after), TAP_FORMAT)
    return Graph(model(frames, before - 1, filters), updates)


def _window_graph(model: FlowModel, size: tuple[int, ...]) -> Graph:
    """As `stream_graph`, with all the `frames` as an input in place of the ring."""
    before, after = model.reach
    filters = input("filters", (3, before + after), TAP_FORMAT)
    return Graph(model(input("frames", (before + after, *size), FRAME), before - 1, filters))


def _compiled(make_graph: Callable[..., Graph], model: FlowModel, *sizes: object) -> Program:
    """Compiling takes as long as hundreds of small frames do, so the program is kept on disk."""
    if type(model) is not FlowModel:
        # The key cannot cover the code of a user's own subclass.
        return make_graph(model, *sizes).compile()
    source = cache.source_digest(*cache.GRAPH_PACKAGES, "algorithms", "host/workloads/flow")
    key = cache.key_of(make_graph.__name__, model, sizes, source)
    return cache.kept_program(key, lambda: make_graph(model, *sizes).compile())


def flow_at(frames: Iterable[np.ndarray], frame: int, device: Device, model: FlowModel | None = None) -> Flow:
    """Estimate the motion from one frame of a clip to the next.

    Args:
        frames: The clip's frames [y, x], uint8 or uint16. Reading stops a few frames after the two.
        frame: The first of the two, counted from 0.
        device: Where to run.
        model: The settings. By default, least squares over 8 frames.

    Returns:
        The flow and its confidence.

    Raises:
        InputError: The clip has no such pair of frames, or its frames differ in shape, are not grey, or are
            too small or too large.

    Example:
        >>> frames = accel.flow.moving_texture(np.random.default_rng(0), (4, 48, 48), velocity=(1.5, -0.5))
        >>> vectors = accel.flow.flow_at(frames, 1, accel.open_device("numpy")).vectors
        >>> [round(float(speed), 1) for speed in vectors[24, 24]]
        [1.5, -0.5]
    """
    model = model or FlowModel()
    before, after = model.reach
    if not 0 <= frame < LONGEST_CLIP:
        raise InputError(f"there is no frame {frame}; they are counted from 0 to {LONGEST_CLIP:,}")
    near = collections.deque(enumerate(itertools.islice(_checked(frames), frame + 1 + after)), before + after)
    count = near[-1][0] + 1 if near else 0
    if count < frame + 2:
        raise InputError(_too_short(count, frame))
    window = np.stack([pixels for number, pixels in near if number > frame - before])
    program = _compiled(step_graph, model, window.shape, min(frame, before - 1))
    near.clear()
    with load_within_budget(device, program) as session:
        session.upload("frames", window)
        session.run()
        return _result(session)


def flow_stream(
    frames: Iterable[np.ndarray], device: Device, model: FlowModel | None = None
) -> Iterator[Flow]:
    """Estimate the motion from every frame of a clip to the next, in constant memory.

    Args:
        frames: The clip's frames [y, x], uint8 or uint16. They are read a few ahead of the results.
        device: Where to run.
        model: The settings. By default, least squares over 8 frames.

    Returns:
        An iterator over the steps. Each equals what `flow_at` gives.

    Raises:
        InputError: The clip has under two frames, or they differ in shape, are not grey, or are too small or
            too large.
    """
    model = model or FlowModel()
    before, after = model.reach
    stream = _checked(frames)
    opening = list(itertools.islice(stream, 2))
    if len(opening) < 2:
        raise InputError(_too_short(len(opening), 0))

    @functools.cache
    def filters(earlier: int, later: int) -> np.ndarray:
        """Frames beyond the clip's ends get no weight."""
        return np.pad(model.filters(earlier, later), [(0, 0), (before - earlier, after - later)])

    size = opening[0].shape
    has_ring = (before + after) * opening[0].size <= LARGEST_RING
    program = _compiled(stream_graph if has_ring else _window_graph, model, size)
    window = collections.deque([np.zeros(size, FRAME.dtype)] * (before + after), before + after)
    with load_within_budget(device, program) as session:
        count = 0
        # Step n needs frame n + after. Past the clip's end the last frame is repeated, with no weight.
        for run, pixels in enumerate(itertools.chain(opening, stream, [None] * (after - 1))):
            count += pixels is not None
            step = run - after
            if step >= 0:
                session.write("filters", filters(min(step + 1, before), count - 1 - step))
            if has_ring:
                if pixels is not None:
                    session.upload("frame", pixels)
                session.run()
            else:
                window.append(window[-1] if pixels is None else pixels)
                if step >= 0:
                    session.exchange({"frames": np.stack(window)}, {})
            if step >= 0:
                yield _result(session)


def _checked(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each frame, as a new array in the format `FRAME`."""
    first = None
    for number, pixels in enumerate(map(np.asarray, frames)):
        first = first or pixels.shape
        if pixels.ndim != 2 or pixels.dtype not in (np.uint8, np.uint16):
            raise InputError(
                f"flow takes frames [y, x] of uint8 or uint16, not {pixels.dtype} {pixels.shape}"
            )
        if pixels.shape != first:
            raise InputError(f"frame {number} has shape {pixels.shape}, but those before it have {first}")
        if pixels.size > LARGEST_FRAME:
            raise InputError(f"flow takes frames of up to {LARGEST_FRAME:,} pixels, not {pixels.size:,}")
        yield centred(without_hot_pixels(pixels))


def _too_short(count: int, frame: int) -> str:
    if count < 2:
        return f"flow needs at least two frames, and the clip has {count}"
    return f"the clip has {count} frames, so the last with a next one is frame {count - 2}, not {frame}"


def _result(session: Session) -> Flow:
    planes, confidence = (read_compactly(session, name) for name in ("flow", "confidence"))
    return Flow(np.stack(tuple(planes), axis=-1), confidence)
