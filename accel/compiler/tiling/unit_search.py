"""Tiling for kernels whose reduction a user's unit computes.

A part of the kernel is as large as the unit's queue of results and the lanes' memories allow, since the unit
starts afresh for each. Its feeds are cut into loads that fit a slot of `X`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from accel.compiler.lanes.routine import epilogue
from accel.compiler.memory import element_bytes
from accel.compiler.tiling import candidates, costs, transfers
from accel.compiler.tiling.grid import Part, Side, Span
from accel.compiler.tiling.tilings import Decisions, UnitTiling
from accel.compiler.tiling.transfers import Dim, spans
from accel.engine.commands import LANE_SPACING, Unit, descriptors, lane_delay
from accel.engine.config import MEMORY_LATENCY, EngineConfig
from accel.engine.units import CustomUnit, Feed
from accel.errors import InputError
from accel.ir.axes import sliced
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View, span

SLOTS = 4
"""Of `X`, so that loads run well ahead of the unit."""
LONGEST_FEED = 128
"""Vectors in one command. The first of a kernel must be loaded whole before the unit can start."""


class Portion(NamedTuple):
    """What one command feeds: `vectors` of them, which are the `part` of a view. It may end a feed."""

    view: View
    part: Part
    vectors: int
    setting: int
    is_last: bool


def slot_vectors(config: EngineConfig) -> int:
    longest_loop = 1 << descriptors(config)[Unit.LANES].fields["count0"].bits
    return max(min(config.x_words // SLOTS // config.lanes, LONGEST_FEED, longest_loop), 1)


def part_of(kernel: Kernel, origin: Sequence[int], extents: Sequence[int]) -> Kernel:
    for axis, (start, count) in enumerate(zip(origin, extents)):
        if count < kernel.shape[axis]:
            kernel = sliced(kernel, axis, start, count)
    return kernel


def portions(
    config: EngineConfig, unit: CustomUnit, kernel: Kernel, origin: Sequence[int], extents: Sequence[int]
) -> Iterator[Portion]:
    """The commands that feed a unit the part of a kernel with these extents."""
    part = part_of(kernel, origin, extents)
    feeds = list(unit.feeds(part, config.lanes))
    if not feeds:
        raise InputError(
            f"the unit '{unit.name}' takes the kernel '{kernel.name}', but is fed nothing for it"
        )
    for feed in feeds:
        view, dims = feed_operand(unit, config.lanes, part, feed)
        yield from _cut(config, view, dims, feed.setting)


def feed_operand(unit: CustomUnit, lanes: int, kernel: Kernel, feed: Feed) -> tuple[View, list[Dim]]:
    """A feed as a view, and the axes on which that moves."""
    source, what = feed.source, f"the unit '{unit.name}' is fed"
    if not 0 <= feed.setting < 1 << unit.setting_bits:
        raise InputError(f"{what} the setting {feed.setting}, but has {unit.setting_bits} `setting_bits`")
    if isinstance(source, View):
        if source.dynamic or source.buffer.low < -(1 << 15) or source.buffer.high >= 1 << 15:
            raise InputError(f"{what} '{source.buffer.name}', which is gathered or has over 16 bits")
        first, last = span(source, kernel.extents)
        if source.buffer not in kernel.buffers or first < 0 or last >= source.buffer.size:
            raise InputError(f"{what} a view that is not within the operands of '{kernel.name}'")
        axes = zip(kernel.extents, source.strides)
        return source, [Dim(n, stride, 0) for n, stride in axes if stride and n > 1] or [Dim(1, 1, 0)]
    words = np.ravel(source)
    if words.dtype.kind not in "iu" or not words.size or words.min() < -(1 << 15) or words.max() >= 1 << 16:
        raise InputError(f"{what} an array that is empty, or does not hold words of 16 bits")
    words = np.pad(words.astype(np.int16), (0, -words.size % lanes))
    return View(Buffer.constant(unit.name, words), 0, ()), [Dim(words.size, 1, 0)]


def _cut(config: EngineConfig, view: View, dims: list[Dim], setting: int) -> Iterator[Portion]:
    """Boxes that follow each other in the order of the elements, and each fit a slot."""
    room, vectors = slot_vectors(config), 1
    cuts: list[list[tuple[int, int]]] = []
    for dim in reversed(dims):
        each = 1 if cuts else config.lanes
        size = room // vectors * each if all(len(cut) == 1 for cut in cuts) else 1
        cuts.insert(0, spans(dim.extent, size))
        vectors *= ceil_div(min(size, dim.extent), each)
    count = math.prod(map(len, cuts))
    for number, box in enumerate(itertools.product(*cuts), 1):
        offset = sum(start * dim.memory for (start, _), dim in zip(box, dims))
        words, placed = 1, []
        for (_, extent), dim in zip(reversed(box), reversed(dims)):
            placed.append(Dim(extent, dim.memory, words))
            words = round_up(words * extent, config.lanes)
        moved = View(view.buffer, view.offset + offset, view.strides)
        yield Portion(moved, Part(tuple(placed)), words // config.lanes, setting, number == count)


def unit_tilings(config: EngineConfig, kernel: Kernel, wanted: Decisions | None) -> Iterator[UnitTiling]:
    for unit in config.units:
        if unit.suits(kernel, config.lanes) and (tiling := _tiling(config, unit, kernel)):
            yield tiling


def _tiling(config: EngineConfig, unit: CustomUnit, kernel: Kernel) -> UnitTiling | None:
    rank, lanes = len(kernel.shape), config.lanes
    rows, columns = (Side(None, axis if axis >= 0 else None) for axis in (rank - 2, rank - 1))
    height, width = rows.of(kernel.shape, 1)[1], columns.of(kernel.shape, 1)[1]
    routine = epilogue(kernel, config.alu, array=False)
    sums = costs.sum_capacity(config, routine.bits) // max(*routine.slots, 1)
    longest_loop = 1 << descriptors(config)[Unit.LANES].fields["count0"].bits
    room = min(unit.result_vectors(lanes), sums // lanes, longest_loop) * lanes
    options = [(1, across) for across in candidates.sizes(width, lanes)]
    options += [(down, width) for down in candidates.sizes(height, 1)]
    fitting = [
        (down, across)
        for down, across in options
        if down * round_up(across, lanes) <= room
        and costs.subtile_fits(config, routine, rows, columns, (down, round_up(across, lanes)), 2)
    ]
    if not fitting:
        return None
    down, across = fitting[-1]
    subtile = down, round_up(across, lanes)
    own = tuple({rows.inner: down, columns.inner: across}.get(axis, 1) for axis in range(rank))

    regions = Span(0, down, down, down, down), Span(0, subtile[1], subtile[1], across, across)
    busy, port = costs.subtile_cycles(config, routine, (rows, regions[0]), (columns, regions[1]))
    busy += math.prod(subtile) // lanes + unit.latency + 2 * lane_delay(config)
    for portion in portions(config, unit, kernel, (0,) * rank, own):
        busy += max(unit.busy_cycles(portion.vectors, portion.setting), LANE_SPACING)
        port += transfers.cycles(config, portion.part.box, element_bytes(portion.view.buffer))
    return UnitTiling(
        kernel=kernel,
        routine=routine,
        rows=rows,
        columns=columns,
        tile=own + kernel.extents[rank:],
        subtile=subtile,
        cycles=max(busy, port) * math.prod(map(ceil_div, kernel.shape, own)) + 2 * MEMORY_LATENCY,
        unit=unit,
    )
