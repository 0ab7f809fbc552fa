"""Tiling for contractions that are many small ones side by side, such as depthwise layers.

One group alone keeps the array busy for less time than its commands take to fetch. So a block takes several
whole groups, or as much of one as fits, and blocks of many sizes are estimated.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from accel.compiler.lanes.routine import epilogue
from accel.compiler.memory import element_bytes
from accel.compiler.tiling import candidates, costs, transfers
from accel.compiler.tiling.contraction import OUTPUT_LOOPS
from accel.compiler.tiling.footprint import footprint
from accel.compiler.tiling.grid import Side
from accel.compiler.tiling.tilings import Decisions, GroupTiling
from accel.engine.commands import (
    LANE_SPACING,
    MATRIX_LEVELS,
    WORD_BYTES,
    Unit,
    capacity,
    descriptors,
    lane_delay,
)
from accel.engine.config import MEMORY_LATENCY, EngineConfig
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import View

GROWTH = 1.4
"""How far apart the tried sizes of a block are."""
GAP_WORDS = 2
"""Rows this many port words apart or less load as one, since a further burst would cost more."""
MATRIX_WORDS = 3
"""Typical command words of a block's matrix command."""
OVERLAP_LOSS = 0.1
"""A rule of thumb: the share of the shorter of computing and moving that the longer does not hide."""


def group_tilings(config: EngineConfig, kernel: Kernel, wanted: Decisions | None) -> Iterator[GroupTiling]:
    """There are some if both factors move along some axis and a block has the whole sum."""
    reduction = kernel.reduction
    assert reduction is not None
    if (
        reduction.bits > config.accumulator_bits
        or len(reduction.extents) > MATRIX_LEVELS - OUTPUT_LOOPS
        or any(view.dynamic for view in kernel.reads)
    ):
        return
    for a, b in reduction.operand_orders:
        yield from _tilings(config, kernel, a, b)


def _tilings(config: EngineConfig, kernel: Kernel, a: View, b: View) -> Iterator[GroupTiling]:
    shape, result = kernel.shape, kernel.writes[0]
    axes = sorted(range(len(shape)), key=lambda axis: abs(result.strides[axis]))
    groups = [axis for axis in axes if a.strides[axis] and b.strides[axis]]
    across = [axis for axis in axes if b.strides[axis] and not a.strides[axis]]
    down = [axis for axis in axes if a.strides[axis] and not b.strides[axis]]
    if not groups or not across:
        return
    rows = Side(groups[0], max(down, key=shape.__getitem__, default=None))
    columns = Side(across[1] if len(across) > 1 else None, across[0])
    (count, height), (tall, wide) = rows.of(shape, 1), columns.of(shape, 1)
    routine = epilogue(kernel, config.alu, array=True)
    blocks = [(1, 1, size) for size in candidates.sizes(wide, config.columns, GROWTH)]
    blocks += [(1, size, wide) for size in candidates.sizes(tall, 1, GROWTH)[1:]]
    blocks += [(size, tall, wide) for size in candidates.sizes(count, 1, GROWTH)[1:]]
    height = candidates.balanced(height, config.rows)
    for sizes in blocks:
        chosen = dict(zip((rows.outer, *columns, rows.inner), (*sizes, height)))
        tile = (*(chosen.get(axis, 1) for axis in range(len(shape))), *kernel.extents[len(shape) :])
        footprints = [
            footprint(
                config,
                view,
                kernel.extents,
                dict(enumerate(tile)),
                vector,
                phased=view is b,
                longest_skip=config.b_stride,
                gap=GAP_WORDS * config.port_bytes // element_bytes(view.buffer),
            )
            for view, vector in ((a, rows.inner), (b, columns.inner))
        ]
        tiling = GroupTiling(
            kernel=kernel,
            routine=routine,
            rows=rows,
            columns=columns,
            tile=tile,
            subtile=(sizes[0] * sizes[1] * height, round_up(sizes[2], config.columns)),
            cycles=0,
            a=a,
            b=b,
            footprints=(footprints[0], footprints[1]),
        )
        if not _fits(config, tiling):
            return
        yield replace(tiling, cycles=_cycles(config, tiling))


def _fits(config: EngineConfig, tiling: GroupTiling) -> bool:
    """Whether each memory holds two blocks, and the commands can count one."""
    routine, (a, b) = tiling.routine, tiling.footprints
    *outer, _ = tiling.region(tiling.tile)
    longest = min(1 << descriptors(config)[unit].fields["count0"].bits for unit in (Unit.MATRIX, Unit.LANES))
    counts = (*outer, tiling.subtile[1] // config.columns, *tiling.tile[len(tiling.kernel.shape) :])
    results = tiling.layout(config, routine.stores[0], result=True).size * costs.result_slots(routine)
    needs = itertools.chain(
        [(max(counts), longest), (2 * a.size, config.a_words), (2 * b.size, config.b_words)],
        [(results, config.out_words)],
        [(max(routine.slots) * math.prod(tiling.subtile), costs.sum_capacity(config, routine.bits))],
        ((tiling.subtile[1], config.mask_words) for step in routine.steps if step.counts_saturations),
        (
            (2 * tiling.layout(config, view).size, capacity(config, memory))
            for memory, view, _ in routine.loads
        ),
    )
    return all(need <= room for need, room in needs)


def _cycles(config: EngineConfig, tiling: GroupTiling) -> float:
    routine, region = tiling.routine, tiling.region(tiling.tile)
    steps, vectors = len(routine.steps), math.prod(tiling.subtile) // config.lanes
    terms = round_up(math.prod(tiling.tile[len(tiling.kernel.shape) :]), config.packing)
    tiles = region[0] * region[1] * tiling.subtile[1] // config.columns
    # While later passes run, the array can finish one tile but no more.
    later_passes = max((steps - 1) * max(vectors, LANE_SPACING) - terms, 0)
    compute = max(tiles * terms + later_passes, steps * vectors)

    loads = sum(
        costs.load_cycles(config, view, [layout.load(tiling.tile)[0]])
        for view, layout in zip((tiling.a, tiling.b), tiling.footprints)
    )
    loads += sum(
        costs.load_cycles(config, view, tiling.layout(config, view).parts(region))
        for _, view, _ in routine.loads
    )
    stores = sum(
        transfers.cycles(config, part.box, element_bytes(view.buffer), storing=True)
        for view in routine.stores
        for part in tiling.layout(config, view, result=True).parts(region)
    )
    words = MATRIX_WORDS + steps * (costs.PASS_WORDS + costs.SWITCH_WORDS * (steps > 1))
    words += costs.TRANSFER_WORDS * len(routine.stores)
    port = loads + stores + words * WORD_BYTES / config.port_bytes
    words += costs.TRANSFER_WORDS * (len(tiling.footprints) + len(routine.loads))
    # With two slots in a memory, a block's round trip is shared with one neighbour only.
    round_trip = compute + stores + MEMORY_LATENCY + lane_delay(config)
    each = max(compute, port, words, round_trip / 2) + OVERLAP_LOSS * min(compute, port)
    blocks = [(ceil_div(extent, size), extent / size) for extent, size in zip(tiling.extents, tiling.tile)]
    # Short last blocks take less than whole ones, but more than their share.
    count = (math.prod(whole for whole, _ in blocks) + math.prod(exact for _, exact in blocks)) / 2
    return count * each + min(compute, port)
