"""Boxes of elements as load and store commands, and what they cost on the port.

A *box* is a strided block of elements. A command moves one as rows, in a nest of up to three loops. One of
the box's axes becomes the row, whichever is cheapest, and a box with more or longer axes than a command can
count becomes several commands.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from accel.engine.commands import TRANSFER_LEVELS, Descriptor, Pattern, Unit, descriptors, loop_steps
from accel.engine.config import MEMORY_BURSTS, MEMORY_LATENCY, EngineConfig
from accel.ir.placement import ceil_div

BURST_CYCLES = (MEMORY_LATENCY + 3) / MEMORY_BURSTS
"""However short a burst is, it holds one of the memory's places for its latency and a handshake."""


class Dim(NamedTuple):
    """One axis of a box, with its stride in memory, on chip and among the dynamic offsets."""

    extent: int
    memory: int
    chip: int
    dynamic: int = 0


Box = tuple[Dim, ...]


@dataclass(frozen=True)
class Transfer:
    """One command. Its offsets, in elements, are from the box's first element."""

    pattern: Pattern
    memory: int
    chip: int
    dynamic: int
    cycles: float


def transposing_pitch(pitch: int, banks: int) -> int:
    """The next pitch at which a transfer can move a row: its neighbours then fall in different banks."""
    return pitch + (1 - pitch) % banks


def elements(flat: np.ndarray, offset: int, box: Box) -> np.ndarray:
    """A box of an array that has an entry for each element of a buffer."""
    strides = [dim.memory * flat.itemsize for dim in box]
    return np.ndarray([dim.extent for dim in box], flat.dtype, flat.data, offset * flat.itemsize, strides)


def joined(dims: Iterable[Dim]) -> Box:
    """The same box with as few axes as possible."""
    result: list[Dim] = []
    for dim in sorted((dim for dim in dims if dim.extent > 1), key=lambda dim: abs(dim.chip)):
        for place, inner in enumerate(result):
            if all(outer == inner.extent * stride for outer, stride in zip(dim[1:], inner[1:])):
                result[place] = inner._replace(extent=inner.extent * dim.extent)
                break
        else:
            result.append(dim)
    return tuple(result)


def _row_cycles(config: EngineConfig, row: Dim, others: Box, size: int, storing: bool) -> float:
    """A load of bytes holds the read channel while it unpacks them. A store packs them off the port."""
    strides = [row.extent * row.memory, *(dim.memory for dim in others)]
    aligned = all(stride * size % config.port_bytes == 0 for stride in strides)
    span = (row.extent - 1) * row.memory * size
    words = span // config.port_bytes + 1 if aligned else span / config.port_bytes + 1
    held = words * 100 / config.port_percent
    # On average, a row that starts inside a word takes half a cycle more to unpack.
    unpacking = row.extent / config.port_elements + (0 if aligned else 0.5)
    beats = held if storing else max(held, unpacking)
    return max(beats, BURST_CYCLES * (1 + (words - 1) / config.max_burst))


@functools.lru_cache(maxsize=1 << 16)
def _cheapest_rows(
    config: EngineConfig, box: Box, size: int, storing: bool, dealing: int
) -> tuple[Dim, Box, float]:
    """The axis along which rows are cheapest, the other axes, and the cycles that the box takes."""
    box = joined(box)
    options = [(Dim(1, 1, 1), box)]
    for place, dim in enumerate(box):
        if storing:
            spread = dim.chip == 1 or (config.stores_transpose and dim.chip % config.lanes == 1)
        else:
            spread = dim.chip % config.port_elements == 1
        # A load can repeat one element along a row. No row can step further than a port word.
        least_stride = 1 if storing else 0
        if spread and not dim.dynamic and least_stride <= dim.memory <= config.port_bytes // size:
            options.append((dim, box[:place] + box[place + 1 :]))
    if dealing:
        options = [option for option in options if option[0][1:3] == (1, 1)][-1:]
    costs = [
        _row_cycles(config, row, others, size, storing) * math.prod(dim.extent for dim in others)
        for row, others in options
    ]
    cost = min(costs)
    return *options[costs.index(cost)], cost


def cycles(config: EngineConfig, box: Box, size: int, *, storing: bool = False, dealing: int = 0) -> float:
    return _cheapest_rows(config, box, size, storing, dealing)[2]


@functools.lru_cache(maxsize=1 << 14)
def transfers_of(
    config: EngineConfig, box: Box, size: int, storing: bool, most_cycles: float = math.inf, dealing: int = 0
) -> tuple[Transfer, ...]:
    """The commands that move a box of elements of `size` bytes, each taking about `most_cycles` at most."""
    row, others, cost = _cheapest_rows(config, box, size, storing, dealing)
    descriptor = descriptors(config)[Unit.STORE if storing else Unit.LOAD]
    longest = 1 << descriptor.fields["count0"].bits
    others = tuple(sorted(others, key=lambda dim: -dim.extent))
    dims = [
        row,
        *sorted(others[:TRANSFER_LEVELS], key=lambda dim: abs(dim.memory)),
        *others[TRANSFER_LEVELS:],
    ]
    # How many commands share each axis: the row is whole, and an axis beyond the loops goes index by index.
    parts = [1, *(ceil_div(dim.extent, longest) for dim in dims[1 : 1 + TRANSFER_LEVELS])]
    parts += [dim.extent for dim in dims[1 + TRANSFER_LEVELS :]]
    wanted = round(cost / math.prod(parts) / most_cycles)
    if wanted > 1:
        widest = max(range(1, len(dims)), key=lambda axis: dims[axis].extent, default=0)
        parts[widest] = min(parts[widest] * wanted, dims[widest].extent)
    result = []
    cuts = [even_spans(dim.extent, count) for dim, count in zip(dims, parts)]
    if dealing:
        cuts[0] = even_spans(row.extent, min(parts[0], ceil_div(row.extent, 2)), 2)
    extra = {"pitch": dealing} if dealing else {}
    for spans in itertools.product(*cuts):
        part = [dim._replace(extent=extent) for dim, (_, extent) in zip(dims, spans)]
        starts = [(start, dim) for dim, (start, _) in zip(dims, spans)]
        memory = sum(start * dim.memory for start, dim in starts)
        chip = sum(start * dim.chip for start, dim in starts)
        dynamic = sum(start * dim.dynamic for start, dim in starts)
        share = math.prod(dim.extent for dim in part) / math.prod(dim.extent for dim in dims)
        pattern = descriptor.pack(_fields(part[0], part[1 : 1 + TRANSFER_LEVELS], size, descriptor) | extra)
        result.append(Transfer(pattern, memory, chip, dynamic, cost * share))
    return tuple(result)


def _fields(row: Dim, levels: list[Dim], size: int, descriptor: Descriptor) -> dict[str, int]:
    stride = row.memory * size
    fields = {"length": row.extent - 1, "stride": stride, "span": (row.extent - 1) * stride, "wide": size - 1}
    if "pitch" in descriptor.fields:
        fields["pitch"] = row.chip
    strides = {"address": [dim.memory * size for dim in levels], "chip": [dim.chip for dim in levels]}
    strides["index"] = [dim.dynamic for dim in levels]
    if not any(strides["index"]):
        del strides["index"]
    return fields | nest_fields(TRANSFER_LEVELS, [dim.extent for dim in levels], strides)


def nest_fields(levels: int, counts: list[int], strides: dict[str, list[int]]) -> dict[str, int]:
    """A loop nest's fields, innermost loop first. Steps that are never taken are left open."""
    fields = {f"count{level}": count - 1 for level, count in enumerate(counts + [1] * (levels - len(counts)))}
    for name, each in strides.items():
        steps = enumerate(loop_steps(counts, each))
        fields |= {f"{name}_step{level}": step for level, step in steps if counts[level] > 1}
    return fields


def even_spans(extent: int, count: int, unit: int = 1) -> list[tuple[int, int]]:
    """`count` spans of (start, length) that start at multiples of `unit` and are as equal as can be."""
    units = ceil_div(extent, unit)
    edges = [min(ceil_div(units * part, count) * unit, extent) for part in range(count + 1)]
    return [(start, end - start) for start, end in itertools.pairwise(edges)]


def spans(extent: int, length: int) -> list[tuple[int, int]]:
    """Spans of `length`, and a shorter last one."""
    return [(start, min(length, extent - start)) for start in range(0, extent, length)]
