"""How the elements that a tile reads lie on chip, so that overlapping windows are loaded once.

In a convolution, an output column and a filter tap both move along the same row of the image. Axes whose
strides are multiples of each other like that are gathered into one *line*, which is loaded once however many
of them read it. The lines then nest as the axes of an ordinary array on chip.

The array and the lanes read neighbouring addresses, but a strided convolution wants every second or fourth
element. The line along the columns is therefore dealt into that many planes, called *phases*, within each of
which the elements are neighbours again. Where `B` can *skip* every second element, half as many do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from accel.compiler.tiling.transfers import Box, Dim, transposing_pitch
from accel.engine.commands import PHASE_BITS
from accel.ir.placement import ceil_div, round_up

PHASES = 1 << PHASE_BITS


@dataclass
class _Line:
    """Evenly spaced elements in memory, along which each of `members` moves by a multiple of `unit`."""

    unit: int
    members: dict[int, int]
    span: int
    chip: int = 0


@dataclass(frozen=True)
class Footprint:
    """A tile's lines. The first runs along the columns, and has `phases` planes, `plane` apart.

    Addresses count quarters of an element, the low two bits naming the plane.
    """

    lines: tuple[_Line, ...]
    phases: int
    plane: int
    skip: int = 1
    """The distance on chip between neighbouring columns."""

    @property
    def size(self) -> int:
        return self.plane * self.phases

    @property
    def phase_pitch(self) -> int:
        return self.plane * self.phases // PHASES if self.phases > 1 else 0

    def _quarters(self, line: _Line) -> int:
        return PHASES // self.phases if line is self.lines[0] else PHASES * line.chip

    def stride(self, axis: int | None) -> int:
        return sum(
            line.members.get(axis, 0) * self._quarters(line) for line in self.lines if axis is not None
        )

    def load(self, extents: Sequence[int]) -> tuple[int, Box, int]:
        """For a tile of these extents: where its box starts in memory, the box, and its first address."""
        start, first, box = 0, 0, []
        for line in self.lines:
            reaches = [multiple * (extents[axis] - 1) for axis, multiple in line.members.items()]
            behind, span = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
            start -= behind * line.unit
            first += behind * self._quarters(line)
            if line is self.lines[0]:
                box += [Dim(ceil_div(span, self.phases), line.unit * self.phases, 1)]
                box += [Dim(min(self.phases, span), line.unit, self.plane)]
            else:
                box += [Dim(span, line.unit, line.chip)]
        return start, tuple(box), first


def footprint(
    strides: Sequence[int],
    tile: Mapping[int, int],
    x: int | None,
    *,
    port_elements: int,
    phased: bool,
    flat: int | None = None,
    unrolled: bool = False,
    longest_skip: int = 1,
    gap: int = 0,
) -> Footprint:
    """Lay out the axes in `tile`. With `flat`, that axis comes straight after `x`, to run on into it.

    With `unrolled`, each step of a window along `x` gets its own copy, so that rows have no border. A line
    may take in gaps of `gap` elements that nothing reads, which makes its loads longer and fewer.
    """
    lines: list[_Line] = []
    vector = _Line(0, {}, 1)
    moving = [axis for axis, extent in tile.items() if (extent > 1 and strides[axis]) or axis == x]
    for axis in sorted(moving, key=lambda axis: (abs(strides[axis]), axis != x)):
        stride = strides[axis]
        # An axis joins a line if it steps along it, and leaves no gap. Otherwise it starts its own.
        for line in reversed(lines):
            multiple, remainder = divmod(stride, line.unit) if line.unit else (0, 1)
            if remainder or abs(multiple) > line.span + gap * (line.unit == 1):
                continue
            if unrolled and (axis == x or line is vector):
                allowed = False
            elif axis == x:
                allowed = multiple in ((1, 2, 4) if phased else (1,)) and flat not in line.members
            elif line is vector and x is not None:
                whole_row = abs(multiple) >= line.members[x] * tile[x]
                allowed = flat is None or line.members[x] == 1 or not (whole_row or axis == flat)
            else:
                allowed = axis != flat or multiple == 1
            if allowed:
                line.members[axis] = multiple
                line.span += abs(multiple) * (tile[axis] - 1)
                break
        else:
            unit = stride if axis == x else abs(stride)
            line = _Line(unit, {axis: stride // unit if unit else 1}, tile[axis])
            lines.append(line)
        if axis == x:
            vector = line

    step = vector.members[x] if x is not None else 1
    skip = min(step, longest_skip)
    phases = step // skip
    others = sorted((line for line in lines if line is not vector), key=lambda line: flat not in line.members)
    size = round_up(ceil_div(vector.span, phases), skip)
    for line in others:
        # Rows along this line are the cheapest to load, which transposes them.
        if line is lines[0] and x is not None and not unrolled:
            size = transposing_pitch(size, port_elements)
        line.chip = size
        size *= line.span
    if phases == 2:
        # The descriptor holds half the distance between two planes.
        size += size % 2
    return Footprint((vector, *others), phases, size, skip)
