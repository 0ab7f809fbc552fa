"""How the elements that a tile reads lie on chip, so that overlapping windows are loaded once.

In a convolution, an output column and a filter tap both move along the same row of the image. Axes whose
strides are multiples of each other like that are gathered into one *line*, which is loaded once however many
of them read it. The lines then nest as the axes of an ordinary array on chip.

The array and the lanes read neighbouring addresses, but a strided convolution wants every second or fourth
element. The line along the columns is therefore dealt into that many planes, called *phases*, within each of
which the elements are neighbours again. Where `B` can *skip* every second element, half as many do.
Each plane takes a load of its own, unless there are two and the load unit can *deal* to both at once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from accel.compiler.tiling.grid import Part
from accel.compiler.tiling.transfers import Dim, transposing_pitch
from accel.engine.commands import PHASE_BITS, plane_distance
from accel.engine.config import EngineConfig
from accel.ir.placement import ceil_div, round_up
from accel.ir.view import View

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
    dealing: int = 0
    """The pitch of the one load that fills both planes, if one does. Lines then count halves on chip."""
    spare: int = 0
    """That load starts each row at an even element, so it takes one more if some row may be odd."""

    @property
    def size(self) -> int:
        return self.plane * self.phases

    @property
    def phase_pitch(self) -> int:
        return self.plane * self.phases // PHASES if self.phases > 1 else 0

    def _quarters(self, line: _Line) -> int:
        if line is self.lines[0]:
            return PHASES // self.phases
        return PHASES * line.chip // (2 if self.dealing else 1)

    def stride(self, axis: int | None) -> int:
        return sum(
            line.members.get(axis, 0) * self._quarters(line) for line in self.lines if axis is not None
        )

    def load(self, extents: Sequence[int]) -> tuple[Part, int]:
        """For a tile of these extents: what to load, and the address of its first element."""
        start, first, box = 0, 0, []
        for line in self.lines:
            reaches = [multiple * (extents[axis] - 1) for axis, multiple in line.members.items()]
            behind, span = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
            start -= behind * line.unit
            first += behind * self._quarters(line)
            if line is self.lines[0] and self.dealing:
                box += [Dim(span + self.spare, 1, 1)]
            elif line is self.lines[0]:
                box += [Dim(ceil_div(span, self.phases), line.unit * self.phases, 1)]
                box += [Dim(min(self.phases, span), line.unit, self.plane)]
            else:
                box += [Dim(span, line.unit, line.chip)]
        return Part(tuple(box), start, dealing=self.dealing), first


def footprint(
    config: EngineConfig,
    view: View,
    extents: Sequence[int],
    tile: Mapping[int, int],
    x: int | None,
    *,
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
    strides = view.strides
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
    is_plain = view.buffer.role != "constant" and not view.dynamic and min(strides, default=0) >= 0
    if config.deals and phases == 2 and vector.unit == 1 and is_plain:
        whole = [axis for axis in vector.members if tile[axis] == extents[axis]]
        starts = [stride for axis, stride in enumerate(strides) if extents[axis] > 1 and axis not in whole]
        return _dealt(
            config, vector, others, any(each % 2 for each in (view.offset, view.buffer.size, *starts))
        )
    size = round_up(ceil_div(vector.span, phases), skip)
    for line in others:
        # Rows along this line are the cheapest to load, which transposes them.
        if line is lines[0] and x is not None and not unrolled:
            size = transposing_pitch(size, config.port_elements)
        line.chip = size
        size *= line.span
    if phases == 2:
        # The descriptor holds half the distance between two planes.
        size += size % 2
    return Footprint((vector, *others), phases, size, skip)


def _dealt(config: EngineConfig, vector: _Line, others: list[_Line], has_odd_rows: bool) -> Footprint:
    """An element goes to the plane that its address in memory says, so odd strides stay odd on chip."""
    size = vector.span + has_odd_rows
    for line in others:
        line.chip = size + (size + line.unit) % 2
        size = line.chip * line.span
    least = ceil_div(size + has_odd_rows, 2)
    pitch = round_up(max(ceil_div(least, plane_distance(config, 0)) - 1, 1), config.port_elements)
    return Footprint((vector, *others), 2, plane_distance(config, pitch), dealing=pitch, spare=has_odd_rows)
